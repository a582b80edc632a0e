"""From a user's long table to a model of their family of curves, and an honest report on it."""

import hashlib
import time
from pathlib import Path

import numpy as np
import torch

from cnpserve.core.catalog import Catalog
from cnpserve.errors import InvalidError
from cnpserve.parsing.points import FilePoints
from cnpserve_training.evaluation.family import compare
from cnpserve_training.export import eager_model, export
from cnpserve_training.loop import Trainer
from cnpserve_training.recipes.family import Curve, Family
from cnpserve_training.runs import model_name, next_manifest

FEWEST_CURVES = 8
MOST_OUTPUTS = 8
_STEPS = 3000


def curves_of(points: FilePoints) -> list[Curve]:
    """In order of id, so that the order of rows makes no difference."""
    if len(points.x_names) > 2 or len(points.y_names) > MOST_OUTPUTS:
        raise InvalidError(f"A model takes one or two --x, and up to {MOST_OUTPUTS} --y.")
    _, index = np.unique(points.ids, return_inverse=True)
    order = np.lexsort([*points.y.T, *points.x.T[::-1], index])
    parts = np.split(order, np.flatnonzero(np.diff(index[order])) + 1)
    curves = [Curve(points.x[part], points.y[part]) for part in parts if len(part) > 1]
    if len(curves) < FEWEST_CURVES:
        raise InvalidError(
            f"--id gives {len(curves)} curves of two points or more, and training needs "
            f"{FEWEST_CURVES}. For a single curve, use `cnp predict`."
        )
    if np.median([np.ptp(curve.x[:, 0]) for curve in curves]) < np.ptp(points.x[:, 0]) / 6:
        raise InvalidError(
            f"Each curve covers its own stretch of {points.x_names[0]!r}, so they have nothing in "
            "common to learn. Measure x from each curve's start, such as the hour of the day."
        )
    return curves


def train_family(points: FilePoints, output: Path, minutes: float, seed: int) -> tuple[Path, str]:
    """The new version's folder, and the report.

    A first run stops when its validation curves stop gaining, and is scored on other curves
    again. A second learns from all curves, for as long as the first found to be good.
    """
    if (name := model_name(output)) in {model.manifest.name for model in Catalog().latest()}:
        raise InvalidError(f"{name} is a built-in model. Give --output another last part.")
    deadline, names = time.monotonic() + 60 * minutes, [points.x_names, points.y_names]
    curves = curves_of(points)
    curves = [curves[index] for index in np.random.default_rng(seed).permutation(len(curves))]
    share = max(2, len(curves) // 5)
    test, validation, training = curves[:share], curves[share : 2 * share], curves[2 * share :]
    content = b"".join(curve.x.tobytes() + curve.y.tobytes() for curve in curves)
    stem = hashlib.sha256(content).hexdigest()[:12]
    checkpoints = [output / f"{stem}-{stage}.checkpoint" for stage in ("trial", "final")]
    torch.set_num_threads(1)

    torch.manual_seed(seed)
    trial = Family(training, validation, names)
    run = Trainer(trial, checkpoints[0], seed).train(0.45 * minutes, _STEPS)
    manifest = next_manifest(trial, run, output, {})
    report = compare(eager_model(trial.network, manifest), training + validation, test)

    torch.manual_seed(seed)
    final = Family(curves, validation, names)
    final.patience, final.validations = None, 2
    left = max((deadline - time.monotonic()) / 60, 0.2 * minutes)
    run = Trainer(final, checkpoints[1], seed).train(left, run.kept_step)
    text = "\n\n".join(report.tables)
    manifest = next_manifest(final, run, output, {"recipe": "family", "seed": seed, "report": text})
    manifest.quality = report.quality
    export(final.network, manifest, output / manifest.version)
    for checkpoint in checkpoints:
        checkpoint.unlink()
    return output / manifest.version, text
