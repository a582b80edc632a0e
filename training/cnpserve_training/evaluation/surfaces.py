"""`surface` beside inverse distance weighting, on real tables or on fresh synthetic tasks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas

from cnpserve.analysis import baselines
from cnpserve.core.arrays import Floats
from cnpserve.core.model import Model
from cnpserve.errors import InvalidError
from cnpserve.markdown import table
from cnpserve_training.evaluation import held_out
from cnpserve_training.evaluation.base import SEED, Report, Served, Setup
from cnpserve_training.evaluation.held_out import Problem
from cnpserve_training.tasks import surfaces


def tables_in(folder: Path) -> dict[str, Floats]:
    """By name, the CSV files of the folder or its tables/: numbers only, with y last."""
    paths = sorted((folder / "tables" if (folder / "tables").is_dir() else folder).glob("*.csv"))
    if not paths:
        raise InvalidError(f"{folder} holds no CSV file of inputs and a y.")
    return {path.stem: pandas.read_csv(path).to_numpy(float) for path in paths}


def _synthetic(count: int) -> Iterator[Problem]:
    rng = np.random.default_rng(SEED)
    while count:
        axes = int(rng.integers(1, 9))
        task = surfaces.draw_task(rng, int(rng.choice([10, 30, 100])), axes)
        if (task.share == 1).all():
            source, kind = f"synthetic, {len(task.y)} points", str(count := count - 1)
            yield Problem(source, kind, task.x, task.y, task.target_x, task.target_y)


def _inverse_distance(task: Problem) -> tuple[Floats, Floats]:
    spread = np.where(np.ptp(task.x, axis=0) > 0, task.x.std(0), 1)
    mean = baselines.inverse_distance(task.x / spread, task.y, task.targets / spread)
    return mean, np.zeros(len(mean))


def evaluate(model: Model, setup: Setup) -> Report:
    if setup.data:
        tasks = list(held_out.problems(tables_in(setup.data)))[: setup.tasks]
    else:
        tasks = list(_synthetic(setup.tasks or 500))
    served = Served(model)
    ours = held_out.scored(lambda task: served(task.x, task.y, task.targets), tasks)
    theirs = held_out.scored(_inverse_distance, tasks)
    ours["ratio"] = (ours["error"] + 1e-12) / (theirs["error"] + 1e-12)
    rows = [
        [name, f"{held_out.geometric_mean(part['ratio']):.3f}", f"{part['coverage'].mean():.3f}"]
        for name, part in [*ours.groupby("source"), ("all", ours)]
    ]
    kind = "real" if setup.data else "synthetic"
    quality = {
        f"{kind}_error_over_inverse_distance": held_out.geometric_mean(ours["ratio"]),
        f"{kind}_coverage_90": float(ours["coverage"].mean()),
    }
    header = ["data", "absolute error / that of inverse distance", "90% coverage"]
    return Report([table(header, rows)], quality)
