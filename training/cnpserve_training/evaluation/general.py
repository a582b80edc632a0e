"""`curve` and `field` beside a plain method, on real files or on fresh synthetic tasks."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from cnpserve.analysis import baselines
from cnpserve.analysis.plots import BLUE, INK, ORANGE
from cnpserve.core.model import Model
from cnpserve.markdown import table
from cnpserve_training.evaluation import held_out
from cnpserve_training.evaluation.base import SEED, Z90, Report, Served, Setup
from cnpserve_training.evaluation.held_out import Problem
from cnpserve_training.tasks import curves, fields


def _synthetic(axes: int, count: int) -> Iterator[Problem]:
    rng = np.random.default_rng(SEED)
    while count:
        task = (curves if axes == 1 else fields).draw_task(rng)
        cells = task.cells
        if cells.count.max() == 1 and np.ptp(cells.mean) > 0 and np.ptp(task.y) > 0:
            size = f"synthetic, under {10 ** len(str(len(cells.mean))):,} points"
            yield Problem(size, str(count := count - 1), cells.x, cells.mean, task.x, task.y)


def _draw(served: Served, setup: Setup, tasks: list[Problem]) -> None:
    gaps = {task.source: task for task in tasks if task.kind == "gap"}
    shown = list(gaps.values())[:18] or tasks[:9]
    figure = Figure((13, 2.1 * -(-len(shown) // 3)), layout="constrained")
    for index, task in enumerate(shown):
        axes = figure.add_subplot(-(-len(shown) // 3), 3, index + 1)
        if task.x.shape[1] == 1:
            everywhere = np.concatenate([task.x, task.targets])
            at = np.linspace(everywhere.min(), everywhere.max(), 500)
            mean, sd = served(task.x, task.y, at[:, None])
            axes.fill_between(at, mean - Z90 * sd, mean + Z90 * sd, color=BLUE, alpha=0.25, lw=0)
            axes.plot(at, mean, color=BLUE, linewidth=0.8)
            axes.plot(task.x, task.y, ".", color=INK, markersize=1.5)
            axes.plot(task.targets, task.truth, ".", color=ORANGE, markersize=3)
        else:
            mean, sd = served(task.x, task.y, task.targets)
            axes.errorbar(task.truth, mean, Z90 * sd, fmt=".", color=BLUE, elinewidth=0.5)
            axes.axline((task.truth[0],) * 2, slope=1, color=INK, linewidth=0.8)
        axes.set(xticks=[], yticks=[])
        axes.set_title(task.source, fontsize="medium")
    setup.save(figure, "held-out")


def evaluate(model: Model, setup: Setup) -> Report:
    axes, served = model.manifest.inputs.size, Served(model)
    plain = baselines.interpolation if axes == 1 else baselines.inverse_distance
    if setup.data:
        tasks = list(held_out.problems(held_out.tables_in(setup.data, axes)))[: setup.tasks]
    else:
        tasks = list(_synthetic(axes, setup.tasks or 1000))
    ours = held_out.scored(lambda task: served(task.x, task.y, task.targets), tasks)
    theirs = held_out.scored(lambda t: (plain(t.x, t.y, t.targets), 0 * t.truth), tasks)
    ours["ratio"] = (ours["error"] + 1e-12) / (theirs["error"] + 1e-12)
    rows = [
        [name, f"{held_out.geometric_mean(part['ratio']):.3f}", f"{part['coverage'].mean():.3f}"]
        for name, part in [*ours.groupby("source"), ("all", ours)]
    ]
    _draw(served, setup, tasks)
    header = [
        "data",
        f"absolute error / that of {plain.__name__.replace('_', ' ')}",
        "90% coverage",
    ]
    kind = "real" if setup.data else "synthetic"
    quality = {
        f"{kind}_error_over_{plain.__name__}": held_out.geometric_mean(ours["ratio"]),
        f"{kind}_coverage_90": float(ours["coverage"].mean()),
    }
    return Report([table(header, rows)], quality)
