"""Write made-up hourly temperatures of twelve rooms, ending at this hour.

history.csv has thirty days, with a few faults in them, and history.lp has the same as InfluxDB's
line protocol. today.lp has the 24 hours that follow. From the 13th of those on, room 3 reads 6
degrees high, room 7 is not heard from, and room 11 is kept 5 degrees cooler.
"""

from pathlib import Path

import numpy as np
import pandas

rng = np.random.default_rng(0)
hours = pandas.date_range(end=pandas.Timestamp.now("UTC").floor("h"), periods=31 * 24, freq="h")
day = np.sin(2 * np.pi * np.arange(len(hours)) / 24)
rooms = pandas.DataFrame(
    {
        f"r{n:02}": rng.uniform(18, 22) + rng.uniform(1, 3) * day + rng.uniform(-0.3, 0.3, len(day))
        for n in range(1, 13)
    },
    hours.rename("time"),
).round(2)
rooms.iloc[400, 1] = 85
rooms.iloc[500:560, 4] += 4
rooms.iloc[600:640, 8] = rooms.iloc[599, 8]
rooms.iloc[-12:, [2, 6, 10]] += [6, np.nan, -5]

history, today = (
    part.rename_axis(columns="sensor").stack().dropna().rename("celsius")
    for part in (rooms[:-24], rooms[-24:])
)
history.to_csv("history.csv", date_format="%Y-%m-%dT%H:%MZ")
for name, readings in {"history.lp": history, "today.lp": today}.items():
    lines = (
        f"room,sensor={sensor} celsius={celsius:.2f} {time.timestamp():.0f}\n"
        for (time, sensor), celsius in readings.items()
    )
    Path(name).write_text("".join(lines))
