"""From a user's long table to a model of their family of curves, and an honest report on it."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.console import Console
from rich.progress import track

from cnpserve.core.catalog import Catalog
from cnpserve.core.options import DataOptions
from cnpserve.errors import InvalidError
from cnpserve.parsing.points import FilePoints
from cnpserve_training.evaluation.family import answers_on, report_on
from cnpserve_training.export import eager_model, export
from cnpserve_training.loop import Run
from cnpserve_training.networks.mixture import MixtureNetwork
from cnpserve_training.own import fitting
from cnpserve_training.own.calibration import calibrate
from cnpserve_training.own.curves import Curve, curves_of
from cnpserve_training.own.terms import Terms
from cnpserve_training.runs import model_name, next_manifest

__all__ = ["curves_of", "train_family"]

_FOLDS = 5
_MOST_REPORTED = 500
"""So many curves, at most, calibrate the spread and make the report."""
_SHARE_FOR_FITTING = 0.75
"""Of the time allowed. The rest is for the report and the export."""


def _card(points: FilePoints, curves: list[Curve], terms: Terms) -> dict[str, Any]:
    """`curves` are in the model's terms."""

    def space(kind: str, names: list[str], parts: list[Any]) -> dict[str, Any]:
        values = np.concatenate(parts)
        extent = np.stack([values.min(0), values.max(0)], 1).tolist()
        return {"kind": kind, "size": len(names), "names": names, "range": extent}

    return {
        "family": "pooled",
        "description": f"Curves of {', '.join(points.y_names)} over {', '.join(points.x_names)}.",
        "training_data": f"{len(curves):,} curves from its owner's table.",
        "licence": "That of the owner's data.",
        "inputs": space("coordinates", points.x_names, [curve.x for curve in curves]),
        "outputs": space("values", points.y_names, [curve.y for curve in curves]),
        "limits": {"trained_points": max(len(curve.x) for curve in curves)},
        "options": terms.options,
        "log_offset": terms.log_offset,
    }


def _fit_each(
    tables: list[list[Curve]], minutes: float, rng: np.random.Generator
) -> tuple[list[MixtureNetwork], Run]:
    """A network for each list of curves, in equal shares of the time.

    The run has the last one's steps, and the CPU time of all.
    """
    deadline, cpu_started, networks = time.monotonic() + 60 * minutes, time.process_time(), []
    for index, curves in enumerate(track(tables, "training", console=Console(stderr=True))):
        started = time.monotonic()
        fit = fitting.Fit(curves, rng)
        steps = fit.train(started + (deadline - started) / (len(tables) - index))
        networks.append(fit.network)
    return networks, Run(steps, cpu_seconds=time.process_time() - cpu_started)


def train_family(
    points: FilePoints, output: Path, minutes: float, seed: int, options: DataOptions | None = None
) -> tuple[Path, str]:
    """The new version's folder, and the report. `options` are those that the model is to keep.

    The saved network learns from all the curves. Five more each learn without a fifth of them,
    and what those get wrong on that fifth sets the saved one's spread and makes the report.
    """
    if (name := model_name(output)) in {model.manifest.name for model in Catalog().latest()}:
        raise InvalidError(f"{name} is a built-in model. Give --output another last part.")
    torch.set_num_threads(1)
    rng, curves = np.random.default_rng(seed), curves_of(points)
    terms = Terms.of(points, options or DataOptions())
    curves = [curves[index].thinned(rng) for index in rng.permutation(len(curves))]
    modelled = [Curve(curve.x, terms.modelled(curve.y)) for curve in curves]

    def outside(fold: int, chosen: list[Curve]) -> list[Curve]:
        return [curve for index, curve in enumerate(chosen) if index % _FOLDS != fold]

    tables = [outside(fold, modelled) for fold in range(_FOLDS)]
    (*trials, network), run = _fit_each([*tables, modelled], _SHARE_FOR_FITTING * minutes, rng)
    held_out = [modelled[fold:_MOST_REPORTED:_FOLDS] for fold in range(_FOLDS)]
    calibrate(network, trials, held_out, terms.limits(), rng)

    answers = []
    for fold, trial in enumerate(trials):
        manifest = next_manifest(trial, _card(points, tables[fold], terms), run, output, {})
        test = curves[fold:_MOST_REPORTED:_FOLDS]
        answers += answers_on(eager_model(trial, manifest), outside(fold, curves), test)
    report = report_on(answers, name, points.y_names)
    notes = terms.notes(points)
    if run.steps < fitting.STEPS:
        notes.append(f"Time allowed {run.steps} of {fitting.STEPS} steps. More --minutes may help.")
    text = "\n\n".join([*report.tables, *notes])
    training = {"recipe": "family", "seed": seed, "report": text}
    manifest = next_manifest(network, _card(points, modelled, terms), run, output, training)
    manifest.quality = report.quality
    export(network, manifest, output / manifest.version)
    return output / manifest.version, text
