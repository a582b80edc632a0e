"""Models trained on families of curves, and their cross-validated reports."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas
import typer

from cnpserve.core.options import DataOptions
from cnpserve.parsing.dialect import Dialect
from cnpserve.parsing.points import read_points
from cnpserve_training.own import train_family

_SERIES = {"elnino_sst": ("%Y", "month"), "beijing_hourly_temp": ("%Y-%j", "hour")}
"""For each series, what names a curve, and the part of the time that is its x."""


def _moving_peaks() -> pandas.DataFrame:
    """300 curves of 40 points: a bell of sd 0.05 and height 0.7 to 1.3, with noise of 0.02."""
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 40)
    height, place = rng.uniform([0.7, 0.15], [1.3, 0.85], (300, 2)).T[..., None]
    y = height * np.exp(-0.5 * ((x - place) / 0.05) ** 2) + rng.normal(0, 0.02, (300, len(x)))
    curve, point = np.indices(y.shape).reshape(2, -1)
    return pandas.DataFrame({"id": curve, "x": x[point], "y": y.ravel()})


def _families(data: Path) -> Iterator[tuple[str, pandas.DataFrame, DataOptions]]:
    for name, (label, part) in _SERIES.items():
        series = pandas.read_csv(data / "series" / f"{name}.csv", index_col=0, parse_dates=True)
        ids, x, y = series.index.strftime(label), getattr(series.index, part), series.iloc[:, 0]
        yield name, pandas.DataFrame({"id": ids, "x": x, "y": y}), DataOptions()
    drug = pandas.read_csv(data / "families/theophylline.csv", header=0, names=["id", "x", "y"])
    yield "theophylline", drug, DataOptions(y_min=0)
    yield "theophylline_log", drug, DataOptions(transform="log")
    yield "moving_peaks", _moving_peaks(), DataOptions()


def main(data: Path, minutes: float = 3, output: Path | None = None) -> None:
    """DATA holds series/ and families/. The models are kept only if --output is given."""
    with tempfile.TemporaryDirectory() as folder:
        for name, rows, options in _families(data):
            rows.to_csv(path := f"{folder}/table.csv", index=False)
            points = read_points(path, ["x"], ["y"], Dialect(), id="id")
            _, report = train_family(points, Path(output or folder, name), minutes, 0, options)
            print(report, end="\n\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
