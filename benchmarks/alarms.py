"""Put sensor faults into streams, and count how many the status reports.

    python -m benchmarks.alarms FOLDER    # CSV files of time and y, read more often than daily
    python -m benchmarks.alarms           # the made-up sensors of benchmarks/sensors.py

At evenly spaced moments in a stream's second half, the next 48 readings are altered. A fault is
caught if the status is an alarm after the last of them. Its unit is the standard deviation of the
stream's change over 24 hours. `false` is the share of looks at the unaltered stream that find an
alarm, so it counts any real incidents too.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas

from benchmarks.sensors import DAY, SENSORS
from cnpserve.core.arrays import Floats
from cnpserve.core.status import ALARMS, assess
from cnpserve.markdown import table

LENGTH = 48
FAULTS: dict[str, Callable[[Floats, float, float], Floats]] = {
    "spike": lambda y, unit, _: np.append(y[:-1], y[-1] + 3 * unit),
    "shift": lambda y, unit, _: y + 3 * unit,
    "drift": lambda y, unit, _: y + np.linspace(0, 5 * unit, LENGTH),
    "stuck": lambda y, _, before: np.full_like(y, before),
}
"""From the true readings, a unit of either sign and the reading before them."""


def rates(x: Floats, y: Floats, moments: int) -> list[float]:
    """The share of false alarms, and of each fault that is caught."""
    daily_change = y - np.interp(x - DAY, x, y)
    found, baseline = np.zeros((moments, 1 + len(FAULTS))), None
    for turn, start in enumerate(np.linspace(len(x) // 2, len(x) - LENGTH, moments).astype(int)):
        end, looks = start + LENGTH, []
        for count in range(start + 4, end + 1, 4):
            status, baseline = assess(x[:count], y[:count], earlier=baseline)
            looks.append(status.state in ALARMS)
        found[turn, 0] = np.mean(looks)
        unit = (-1) ** turn * float(daily_change[max(start - 2000, 0) : start].std())
        for column, fault in enumerate(FAULTS.values(), 1):
            sent = np.append(y[:start], fault(y[start:end], unit, y[start - 1]))
            status, baseline = assess(x[:end], sent, earlier=baseline)
            found[turn, column] = status.state in ALARMS
    return list(found.mean(0))


def _streams(folder: Path | None) -> Iterator[tuple[str, Floats, Floats]]:
    if folder is None:
        for name, sensor in SENSORS.items():
            yield name, *sensor(8000, np.random.default_rng(0))
        return
    for path in sorted(folder.glob("*.csv")):
        rows = pandas.read_csv(path, parse_dates=[0])
        x = rows.iloc[:, 0].to_numpy("datetime64[s]").astype(float)
        yield path.stem, x, rows.iloc[:, 1].to_numpy(float)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--moments", type=int, default=100)
    args = parser.parse_args()
    found = {
        name: rates(x, y, args.moments)
        for name, x, y in _streams(args.folder)
        if np.median(np.diff(x)) < DAY
    }
    found["all"] = list(np.mean(list(found.values()), axis=0))
    rows = [[name, *(f"{rate:.3f}" for rate in each)] for name, each in found.items()]
    print(table(["stream", "false", *FAULTS], rows))


if __name__ == "__main__":
    main()
