"""From a user's long table to a model of their family of curves, and an honest report on it."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.console import Console
from rich.progress import track

from cnpserve.core.options import DataOptions
from cnpserve.parsing.points import FilePoints
from cnpserve_training.evaluation.family import answers_on, report_on
from cnpserve_training.export import eager_model, export
from cnpserve_training.loop import Run, load_checkpoint, save_checkpoint, warn_cut_short
from cnpserve_training.networks.mixture import MixtureNetwork
from cnpserve_training.own import fitting
from cnpserve_training.own.calibration import calibrate
from cnpserve_training.own.curves import Curve, curves_of, spaces_of
from cnpserve_training.own.terms import Terms
from cnpserve_training.runs import checkpoint_for, next_manifest, own_name

__all__ = ["curves_of", "train_family"]

_FOLDS = 5
_MOST_REPORTED = 500
"""So many curves, at most, calibrate the spread and make the report."""
_SHARE_FOR_FITTING = 0.75
"""Of the time allowed. The rest is for the report and the export."""


def _card(points: FilePoints, curves: list[Curve], terms: Terms) -> dict[str, Any]:
    """`curves` are in the model's terms."""

    return spaces_of(curves, points.x_names, points.y_names) | {
        "family": "pooled",
        "description": f"Curves of {', '.join(points.y_names)} over {', '.join(points.x_names)}.",
        "training_data": f"{len(curves):,} curves from its owner's table.",
        "licence": "That of the owner's data.",
        "limits": {"trained_points": max(len(curve.x) for curve in curves)},
        "options": terms.options,
        "log_offset": terms.log_offset,
    }


def _restored(arguments: dict[str, Any], weights: dict[str, torch.Tensor]) -> MixtureNetwork:
    network = MixtureNetwork(**arguments)
    network.load_state_dict(weights)
    return network.eval()


def _fit_each(
    tables: list[list[Curve]], minutes: float, rng: np.random.Generator, checkpoint: Path
) -> tuple[list[MixtureNetwork], Run]:
    """A network for each list of curves, in equal shares of the time. Each is saved when done.

    The run has the fewest steps that any took, and the time of all.
    """
    networks, run = [], Run(fitting.STEPS)
    if checkpoint.exists():
        saved = load_checkpoint(checkpoint)
        networks, run = [_restored(*each) for each in saved["networks"]], Run(**saved["run"])
        rng.bit_generator.state = saved["rng"]
    for curves in track(tables[len(networks) :], "training", console=Console(stderr=True)):
        started, cpu_started = time.monotonic(), time.process_time()
        share = (60 * minutes - run.seconds) / (len(tables) - len(networks))
        fit = fitting.Fit(curves, rng)
        run.steps = min(run.steps, fit.train(started + share))
        run.seconds += time.monotonic() - started
        run.cpu_seconds += time.process_time() - cpu_started
        networks.append(fit.network)
        fitted = [(network.arguments, network.state_dict()) for network in networks]
        state = {"networks": fitted, "run": asdict(run), "rng": rng.bit_generator.state}
        save_checkpoint(state, checkpoint)
    return networks, run


def train_family(
    points: FilePoints, output: Path, minutes: float, seed: int, options: DataOptions | None = None
) -> tuple[Path, str]:
    """The new version's folder, and the report. `options` are those that the model is to keep.

    The saved network learns from all the curves. Five more each learn without a fifth of them,
    and what those get wrong on that fifth sets the saved one's spread and makes the report.
    """
    name = own_name(output)
    torch.set_num_threads(1)
    rng, curves = np.random.default_rng(seed), curves_of(points)
    terms = Terms.of(points, options or DataOptions())
    curves = [curves[index].thinned(rng) for index in rng.permutation(len(curves))]
    modelled = [Curve(curve.x, terms.modelled(curve.y)) for curve in curves]

    def outside(fold: int, chosen: list[Curve]) -> list[Curve]:
        return [curve for index, curve in enumerate(chosen) if index % _FOLDS != fold]

    tables = [outside(fold, modelled) for fold in range(_FOLDS)]
    data = [array for curve in modelled for array in (curve.x, curve.y)]
    checkpoint, allowed = checkpoint_for(output, data, seed), _SHARE_FOR_FITTING * minutes
    (*trials, network), run = _fit_each([*tables, modelled], allowed, rng, checkpoint)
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
        warn_cut_short(f"time allowed {run.steps} of {fitting.STEPS} steps. Give more --minutes.")
    text = "\n\n".join([*report.tables, *notes])
    training = {"recipe": "family", "seed": seed, "report": text}
    manifest = next_manifest(network, _card(points, modelled, terms), run, output, training)
    manifest.quality = report.quality
    export(network, manifest, output / manifest.version)
    checkpoint.unlink()
    return output / manifest.version, text
