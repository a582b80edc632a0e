"""`curve` and `field` beside what users fit today, on the real files of a data folder."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas
import typer

from benchmarks import rivals
from cnpserve.analysis import baselines
from cnpserve.analysis.answering import Answerer
from cnpserve.core.catalog import Catalog
from cnpserve.markdown import table
from cnpserve_training.evaluation import held_out
from cnpserve_training.evaluation.base import Served
from cnpserve_training.evaluation.held_out import Method, Problem, geometric_mean, scored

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

        def from_file(task: Problem) -> tuple[np.ndarray, np.ndarray]:
            reply = Answerer(served.engine, task.x, task.y[:, None]).predict(task.targets, 0.9)
            return reply["mean"], np.sqrt(reply["variance"])

        ours = scored(lambda task: served(task.x, task.y, task.targets), tasks)
        plain = scored(_INTERPOLATION, tasks)["error"]
        ratios = [
            *(ours["error"] / plain),
            geometric_mean(scored(from_file, tasks)["error"] / plain),
        ]
        rows.append(
            [name, f"{len(whole):,}", *(f"{v:.2f}" for v in (*ratios, ours["coverage"].mean()))]
        )
    header = [
        "absolute error / interpolation's",
        "points",
        "forecast",
        "gap",
        "both, `cnp predict`",
    ]
    return table([*header, "90% coverage"], rows)


def main(data: Path, refit: bool = False, alone: bool = False) -> None:
    """DATA holds series/ and fields/. --refit fits the GP afresh; --alone omits slow rivals."""
    for axes, model, folder in ((1, "curve", data / "series"), (2, "field", data / "fields")):
        tables, served = held_out.tables_in(folder, axes), Served(Catalog().find(model))
        tasks = list(held_out.problems(tables))
        seasonal = [task for task in tasks if task.source in rivals.PERIODS]
        methods: dict[str, tuple[Method, list[Problem]]] = {
            model: (lambda t, served=served: served(t.x, t.y, t.targets), tasks)  # type: ignore[misc]
        }
        if axes == 1:
            methods["interpolation"] = (_INTERPOLATION, tasks)
            methods["seasonal naive"] = (_SEASONAL, seasonal)
            methods["GP told the period"] = (rivals.periodic_process, [] if alone else seasonal)
        else:
            methods["PyKrige"] = (rivals.ordinary_kriging, [] if alone else tasks)
        scores = {name: scored(method, some) for name, (method, some) in methods.items() if some}
        print(_against_the_process(scores, _process_scores(folder, tasks, refit)), end="\n\n")
        if axes == 1:
            print(_whole_series(tables, served), end="\n\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
