"""`curve` with drivers and holidays: beside Chronos-2, beside itself without them, and with noise.

Each CSV file is time, y and then its drivers. An options.json beside the files gives any further
options of each, and a peer-scores.json has Chronos-2's scores with the same drivers.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import typer

from benchmarks.forecasting import Forecaster, Moment, print_ratios, read, scores
from cnpserve import Session
from cnpserve.core.arrays import Floats
from cnpserve_training.evaluation.base import DECILES

NOISE_DRIVERS = 3


def streamed(model: str, drivers: dict[str, Floats], options: dict[str, Any]) -> Forecaster:
    session = Session(model, drivers=list(drivers) or None, **options)

    def at(rows: slice) -> dict[str, Floats] | None:
        return {name: values[rows] for name, values in drivers.items()} or None

    def forecast(x: Floats, y: Floats, moment: Moment) -> tuple[Floats, Floats]:
        new, later = slice(session.info().count, moment.known), slice(moment.known, moment.stop)
        session.observe(x[new], y[new], drivers=at(new))
        found = session.predict(x[later], quantiles=DECILES.tolist(), drivers=at(later))
        return np.asarray(found.quantiles), np.asarray(found.mean)

    return forecast


def main(folder: Path, model: str = "curve", controls: bool = True) -> None:
    options = json.loads((folder / "options.json").read_text())
    peers = {"chronos-2": json.loads((folder / "peer-scores.json").read_text())["chronos-2"]}
    ours, rng = {}, np.random.default_rng(0)
    for path in sorted(folder.glob("*.csv")):
        (x, y), own = read(path), options.get(path.stem, {})
        columns = pandas.read_csv(path).iloc[:, 2:]
        drivers = {name: column.to_numpy(float) for name, column in columns.items()}
        ours[path.stem] = scores(x, y, streamed(model, drivers, own))
        if controls:
            noise = {f"noise {n}": rng.normal(size=len(x)) for n in range(NOISE_DRIVERS)}
            without, noisy = streamed(model, {}, {}), streamed(model, drivers | noise, own)
            peers.setdefault("without", {})[path.stem] = scores(x, y, without)
            peers.setdefault("with noise", {})[path.stem] = scores(x, y, noisy)
    print_ratios(ours, peers)


if __name__ == "__main__":
    typer.run(main)
