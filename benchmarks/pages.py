"""What pages, and what should not: healthy streams, and a sensor beside its neighbours.

    python -m benchmarks.pages healthy [FILE ...]   # CSV files of time and y, or made-up streams
    python -m benchmarks.pages fleet FILE           # a CSV file of id, time and y
    python -m benchmarks.pages neighbours           # made-up airports

A look pages if it finds `shift` or `stuck`.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas

from benchmarks.sensors import HABITS, airports
from cnpserve import Session
from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.status import assess
from cnpserve.markdown import table

PAGING = ("shift", "stuck")
WEEK_OF_HOURS = 168
DRIFT = np.linspace(0, 10, 48)
"""Ten degrees over two days."""


def pages(x: Floats, y: Floats, counts: range) -> Mask:
    """Whether a look pages after each of these counts of readings."""
    found, baseline = [], None
    for count in counts:
        status, baseline = assess(x[:count], y[:count], earlier=baseline)
        found.append(status.state in PAGING)
    return np.array(found)


def _columns(rows: pandas.DataFrame) -> tuple[Floats, Floats]:
    times = pandas.to_datetime(rows.iloc[:, -2]).to_numpy("datetime64[s]")
    return times.astype(float), rows.iloc[:, -1].to_numpy(float)


def healthy(files: list[Path], seed: int) -> Iterator[list[str]]:
    streams = {path.stem: [_columns(pandas.read_csv(path))] for path in files}
    rng = np.random.default_rng(seed)
    made_up = {name: [sensor(1500, rng) for _ in range(4)] for name, sensor in HABITS.items()}
    yield ["Stream", "Looks that page, first half", "Second half"]
    for name, draws in (streams or made_up).items():
        looks = np.array([pages(x, y, range(1, len(x), 1 if files else 7)) for x, y in draws])
        yield [name, *(f"{half.mean():.3f}" for half in np.array_split(looks, 2, axis=1))]


def fleet(file: Path) -> Iterator[list[str]]:
    """Over the last week of every second series, with a look at every third reading."""
    series = [_columns(rows) for _, rows in pandas.read_csv(file).groupby("id", sort=False)][::2]
    looks = np.array([pages(x, y, range(len(x) - WEEK_OF_HOURS, len(x), 3)) for x, y in series])
    starts = np.diff(looks.astype(int), prepend=0) > 0
    yield ["Series", "That page", "Pages"]
    yield [str(each) for each in (len(series), looks.any(1).sum(), starts.sum())]


def state_at(x: Floats, stations: Floats, own: int, with_drivers: bool = True) -> str:
    """The last status of one of the stations [n, stations]."""
    others = {str(index): y for index, y in enumerate(stations.T) if index != own and with_drivers}
    session = Session(drivers=list(others))
    session.observe(x, stations[:, own], drivers=others or None)
    return session.status().state


def neighbours(seed: int, tries: int = 30) -> Iterator[list[str]]:
    rng, found = np.random.default_rng(seed), np.zeros((2, 3), int)
    for turn in range(tries):
        x, clean = airports(int(rng.integers(1000, 4000)), rng)
        drifted = clean.copy()
        drifted[-len(DRIFT) :, 0] += (-1) ** turn * DRIFT
        for row, driven in zip(found, (False, True), strict=True):
            row[0] += state_at(x, drifted, 0, driven) in PAGING
            row[1] += sum(state_at(x, drifted, own, driven) in PAGING for own in (1, 2))
            row[2] += sum(state_at(x, clean, own, driven) in PAGING for own in range(3))
    yield ["", f"Drifts found of {tries}", f"Neighbours of {2 * tries}", f"No fault of {3 * tries}"]
    for name, row in zip(("Alone", "With drivers"), found, strict=True):
        yield [name, *map(str, row)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["healthy", "fleet", "neighbours"])
    parser.add_argument("files", type=Path, nargs="*")
    parser.add_argument("--seed", type=int, default=100)
    args = parser.parse_args()
    if args.what == "healthy":
        header, *rows = healthy(args.files, args.seed)
    else:
        header, *rows = fleet(*args.files) if args.what == "fleet" else neighbours(args.seed)
    print(table(header, rows))


if __name__ == "__main__":
    main()
