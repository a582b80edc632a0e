"""Write the example files again. Needs statsmodels."""

import json
from pathlib import Path

import numpy as np
import pandas
from statsmodels.datasets import co2

here, rng = Path(__file__).parent, np.random.default_rng(0)

record = co2.load_pandas().data["co2"].rename("ppm").rename_axis("date")
record.to_csv(here / "co2.csv")
known = record.dropna()
pandas.Series({"x": list(known.index.strftime("%Y-%m-%d")), "y": list(known)}).to_json(
    here / "co2.json"
)

east, north = rng.uniform(0, [800, 600], (70, 2)).T.round()
plume = np.exp(-(((east - 520 + 0.6 * (north - 300)) / 130) ** 2) - ((north - 300) / 260) ** 2)
lead = np.exp(3 + 2.2 * plume + 0.3 * np.sin(east / 90) + rng.normal(0, 0.12, 70)).round(1)
pandas.DataFrame({"east": east, "north": north, "lead": lead}).to_csv(
    here / "survey.csv", index=False
)

# The site has a bay in its western side, and a pond.
fence = [(-10, -10), (770, -10), (810, 200), (810, 610), (100, 610), (-10, 540), (-10, 380)]
fence += [(60, 320), (170, 310), (180, 240), (80, 200), (-10, 120), (-10, -10)]
pond = [(270, 310), (270, 370), (340, 400), (410, 360), (390, 300), (320, 285), (270, 310)]
site = {
    "type": "FeatureCollection",
    "crs": {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::27700"}},
    "features": [
        {
            "type": "Feature",
            "properties": {},
            "geometry": {"type": "Polygon", "coordinates": [fence, pond]},
        }
    ],
}
(here / "site.geojson").write_text(json.dumps(site) + "\n")

rows = []
for batch in range(1, 41):
    hours, vigour = np.arange(0, rng.integers(60, 73), 3), rng.normal()
    used = 1 / (1 + np.exp(-(hours - 30 + 5 * vigour) / (7 + rng.normal(0, 0.7))))
    sugar = rng.normal(120, 8) * (1 - (0.85 + 0.03 * vigour) * used) + rng.normal(
        0, 1.5, len(hours)
    )
    rows.append(pandas.DataFrame({"batch": f"B{batch}", "hour": hours, "sugar": sugar.round(1)}))
pandas.concat(rows).to_csv(here / "batches.csv", index=False)
