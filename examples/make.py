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

# A made-up town's load: it heats below 15 degrees, and rests at weekends and on Madrid's holidays.
# The last day, a cold one, has a weather forecast and no load.
rng = np.random.default_rng(1)
times = pandas.date_range("2024-10-07", "2024-12-12 23:00", freq="h", tz="Europe/Madrid")
hour, day = times.hour.to_numpy(), np.arange(len(times)) / 24
spells = np.r_[rng.normal(0, 3.5, 32), 2, -5, -5]
weather = np.interp(day, np.linspace(0, day[-1], len(spells)), spells)
celsius = 15 - day / 10 + weather - 4 * np.cos((hour - 4) * np.pi / 12)
celsius += rng.normal(0, 0.4, len(times))
rests = (times.day_of_week > 4) | times.strftime("%m-%d").isin(["10-12", "11-01", "12-06"])
busy = np.exp(-(((hour - 11) / 4) ** 2)) + 0.9 * np.exp(-(((hour - 19) / 3) ** 2))
load = 300 + np.where(rests, 70, 160) * busy + 9 * (15 - celsius).clip(0)
load = (load + rng.normal(0, 5, len(times))).round()
load[-24:] = np.nan
demand = {"time": times.strftime("%Y-%m-%dT%H:%M"), "celsius": celsius.round(1), "mw": load}
pandas.DataFrame(demand).astype({"mw": "Int64"}).to_csv(here / "demand.csv", index=False)
