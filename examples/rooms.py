"""Write made-up hourly temperatures of twelve rooms, ending at this hour.

history.csv has thirty days, with a few faults in them. today.csv has the 24 hours that follow.
"""

import numpy as np
import pandas

rng = np.random.default_rng(0)
hours = pandas.date_range(end=pandas.Timestamp.now("UTC").floor("h"), periods=31 * 24, freq="h")
day = np.sin(2 * np.pi * np.arange(len(hours)) / 24)
rooms = pandas.DataFrame(
    {
        f"room-{n:02}": rng.uniform(18, 22)
        + rng.uniform(1, 3) * day
        + rng.uniform(-0.3, 0.3, len(day))
        for n in range(1, 13)
    },
    hours.strftime("%Y-%m-%dT%H:%MZ").rename("time"),
).round(2)
rooms.iloc[400, 1] = 85
rooms.iloc[500:560, 4] += 4
rooms.iloc[600:640, 8] = rooms.iloc[599, 8]

for name, part in {"history.csv": rooms[:-24], "today.csv": rooms[-24:]}.items():
    part.rename_axis(columns="sensor").stack().rename("celsius").to_csv(name)
