"""Models trained on real families of curves, scored on curves that training never saw."""

import tempfile
from pathlib import Path

import pandas
import typer

from cnpserve.core.model import Model
from cnpserve.parsing.dialect import Dialect
from cnpserve.parsing.points import read_points
from cnpserve_training.evaluation.family import compare
from cnpserve_training.own import curves_of, train_family

_FAMILIES = {"elnino_sst": ("%Y", "month"), "beijing_hourly_temp": ("%Y-%j", "hour")}
"""For each series, what names a curve, and the part of the time that is its x."""


def main(data: Path, minutes: float = 3, folds: int = 3) -> None:
    """DATA holds series/. Each curve is held out once."""
    for name, (label, part) in _FAMILIES.items():
        series = pandas.read_csv(data / "series" / f"{name}.csv", index_col=0, parse_dates=True)
        ids, x, y = series.index.strftime(label), getattr(series.index, part), series.iloc[:, 0]
        rows, fold = pandas.DataFrame({"id": ids, "x": x, "y": y}), ids.factorize()[0] % folds
        for held_out in range(folds):
            with tempfile.TemporaryDirectory() as folder:
                parts = []
                for chosen in (fold != held_out, fold == held_out):
                    rows[chosen].to_csv(path := f"{folder}/part.csv", index=False)
                    parts.append(read_points(path, ["x"], ["y"], Dialect(), id="id"))
                trained, _ = train_family(parts[0], Path(folder, "own"), minutes, 0)
                report = compare(Model.load(trained), *map(curves_of, parts))
                print(f"{name}, fold {held_out + 1}", *report.tables[:2], sep="\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
