"""What the weights of `surface` and `field` are worth: the CRPS over that with untrained ones.

Untrained networks leave the Gaussian process as it is, with its warp of y and its limits.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import pandas
import torch
import typer

from cnpserve.core.arrays import Floats
from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.families.surface.skewing import NO_LIMIT
from cnpserve.core.model import Model
from cnpserve.core.options import Options
from cnpserve.core.state import State
from cnpserve.markdown import table
from cnpserve_training import export
from cnpserve_training.evaluation import held_out, surfaces
from cnpserve_training.evaluation.base import SEED, crps, pinball
from cnpserve_training.evaluation.held_out import Problem
from cnpserve_training.recipes.surfaces import Surface
from cnpserve_training.tasks.surfaces import draw_task

_LEVELS = (np.arange(50) + 0.5) / 50

Limits = list[float | None]


def _fresh(is_map: bool, count: int, sizes: Sequence[int]) -> Iterator[tuple[Problem, Limits]]:
    rng = np.random.default_rng(SEED)
    while count:
        axes = 2 if is_map else int(rng.integers(1, 9))
        task = draw_task(rng, int(rng.choice(sizes)), axes, is_map)
        if (task.share == 1).all():
            x, targets = (each * np.exp(task.aspect) for each in (task.x, task.target_x))
            limits = [None if abs(end) == NO_LIMIT else float(end) for end in task.limits]
            source, kind = "without limits" if limits == [None, None] else "with limits", str(count)
            yield Problem(source, kind, x, task.y, targets, task.target_y), limits
            count -= 1


class Scores(NamedTuple):
    crps: float
    """Twice the mean pinball loss."""
    coverage: float
    """Of 90% intervals."""
    as_normal: float
    """The CRPS of a normal distribution with the same mean and variance."""


def scores(model: Model, task: Problem, limits: Sequence[float | None] = (None, None)) -> Scores:
    engine = Engine(model, Options(y_min=limits[0], y_max=limits[1])).fitting(task.x)
    state = State.of(engine, engine.context(task.x, task.y))
    found = state.prediction(task.targets, 0.9, _LEVELS.tolist())
    misses: Floats = task.truth[:, None] - found["quantiles"]
    return Scores(
        2 * pinball(misses, _LEVELS).mean(),
        float(np.mean((found["lower"] <= task.truth) & (task.truth <= found["upper"]))),
        crps(found["mean"], np.sqrt(found["variance"]), task.truth).mean(),
    )


def compared(
    model: Model, count: int, sizes: Sequence[int] = (10, 30, 100), data: Path | None = None
) -> pandas.DataFrame:
    """A row for each kind of task: on `count` fresh draws from the prior, or on real files."""
    torch.manual_seed(0)
    untrained = export.eager_model(Surface().network.eval(), model.manifest)
    is_map = model.manifest.inputs.size == 2
    tasks = _fresh(is_map, count, sizes)
    if data:
        tables = held_out.tables_in(data, 2) if is_map else surfaces.tables_in(data)
        tasks = ((task, [None, None]) for task in held_out.problems(tables))
    rows = [
        (task.source, task.kind, *scores(model, task, ends), scores(untrained, task, ends).crps)
        for task, ends in tasks
    ]
    frame = pandas.DataFrame(rows, columns=["source", "kind", *Scores._fields, "untrained"])
    frame = frame.groupby(["source", "kind"]).mean()
    if not data:
        # Errors far below y's spread, as on exact functions, would swamp a mean of logarithms.
        frame[["crps", "untrained"]] += 0.01
    return frame.assign(log_ratio=np.log(frame["crps"] / frame["untrained"]))


def main(
    model: str,
    data: Annotated[Path | None, typer.Option(help="Real files, in place of the prior.")] = None,
    tasks: int = 600,
) -> None:
    found = compared(Catalog().find(model), tasks, data=data)
    rows = [
        [
            name,
            f"{np.exp(part['log_ratio'].mean()):.3f} ± {part['log_ratio'].sem():.3f}",
            f"{part['coverage'].mean():.3f}",
        ]
        for name, part in [*found.groupby("source"), ("all", found)]
    ]
    print(table(["", "CRPS over the untrained", "90% covers"], rows))


if __name__ == "__main__":
    typer.run(main)
