"""The general models beside what users fit today, on the real files of a data folder."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas
import typer

from benchmarks import rivals
from cnpserve.analysis import baselines
from cnpserve.core.catalog import Catalog
from cnpserve.markdown import table
from cnpserve_training.evaluation import held_out, surfaces
from cnpserve_training.evaluation.base import Served
from cnpserve_training.evaluation.held_out import Method, Problem, geometric_mean, scored

_FOLDERS = {"curve": "series", "field": "fields", "surface": "tables"}
_INTERPOLATION = rivals.with_spread(lambda _: baselines.interpolation)
_SEASONAL = rivals.with_spread(
    lambda task: partial(baselines.seasonal_naive, period=rivals.PERIODS[task.source])
)


def _process_scores(folder: Path, tasks: list[Problem], refit: bool) -> pandas.DataFrame:
    """Fitting takes many minutes, so a gp-scores.json beside the files is used if there is one."""
    if refit or not (kept := folder / "gp-scores.json").exists():
        return scored(rivals.gaussian_process, tasks)
    scores = {tuple(name.split("/")): row for name, row in json.loads(kept.read_text()).items()}
    return pandas.DataFrame(scores).T.rename_axis(["source", "kind"])


def _against_the_process(scores: dict[str, pandas.DataFrame], process: pandas.DataFrame) -> str:
    ours = next(iter(scores.values()))
    ratios = pandas.DataFrame({n: s["crps"] / process["crps"] for n, s in scores.items()})
    groups = [*ratios.groupby("source"), *ratios.groupby("kind"), ("all", ratios)]
    groups += [("all with a season", ratios.dropna())] * bool(ratios.isna().any(axis=None))
    rows = [
        [
            label,
            # A method that was run on only some of a group's files has no figure for it.
            *("" if part[n].isna().any() else f"{geometric_mean(part[n]):.3f}" for n in scores),
            *(f"{s['coverage'].loc[part.index].mean():.3f}" for s in (ours, process)),
        ]
        for label, part in groups
        if len(part)
    ]
    return table(["CRPS / GP", *scores, "90% coverage", "that of the GP"], rows)


def _whole_series(tables: dict[str, np.ndarray], served: Served) -> str:
    """Hide a stretch of 24 rows in the whole of each long series, at twenty places."""
    rows = []
    for name, whole in ((n, t[t[:, 0].argsort()]) for n, t in tables.items() if len(t) > 1000):
        tasks = []
        for start in np.linspace(len(whole) // 2, len(whole) - 48, 20).astype(int):
            hidden = whole[start : start + 24]
            tasks.append(
                held_out.split(name, "gap", np.delete(whole, range(start, start + 24), 0), hidden)
            )
            tasks.append(held_out.split(name, "forecast", whole[:start], hidden))

        ours = scored(lambda task: served(task.x, task.y, task.targets), tasks)
        plain = scored(_INTERPOLATION, tasks)["error"]
        figures = (*(ours["error"] / plain), ours["coverage"].mean())
        rows.append([name, f"{len(whole):,}", *(f"{value:.2f}" for value in figures)])
    header = ["absolute error / interpolation's", "points", "forecast", "gap", "90% coverage"]
    return table(header, rows)


def _compare(model: str, folder: Path, refit: bool, alone: bool) -> None:
    served = Served(Catalog().find(model))
    axes = served.engine.manifest.inputs.size
    tables = held_out.tables_in(folder, axes) if axes <= 2 else surfaces.tables_in(folder)
    tasks = list(held_out.problems(tables))
    seasonal = [task for task in tasks if task.source in rivals.PERIODS]
    methods: dict[str, tuple[Method, list[Problem]]] = {
        model: (lambda task: served(task.x, task.y, task.targets), tasks)
    }
    if axes == 1:
        methods["interpolation"] = (_INTERPOLATION, tasks)
        methods["seasonal naive"] = (_SEASONAL, seasonal)
        methods["GP told the period"] = (rivals.periodic_process, [] if alone else seasonal)
    elif axes == 2:
        methods["PyKrige"] = (rivals.ordinary_kriging, [] if alone else tasks)
    scores = {name: scored(method, some) for name, (method, some) in methods.items() if some}
    print(_against_the_process(scores, _process_scores(folder, tasks, refit)), end="\n\n")
    if axes == 1:
        print(_whole_series(tables, served), end="\n\n", flush=True)


def main(
    data: Path, model: list[str] | None = None, refit: bool = False, alone: bool = False
) -> None:
    """DATA holds series/, fields/ and tables/.

    --model scores only that model, --refit fits the GP afresh, and --alone omits slow rivals.
    """
    for name in model or _FOLDERS:
        _compare(name, data / _FOLDERS[name.partition("@")[0]], refit, alone)


if __name__ == "__main__":
    typer.run(main)
