"""From a user's simulator, and perhaps their own modules, to a model and a report on it."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from cnpserve.errors import InvalidError
from cnpserve_training import weights
from cnpserve_training.evaluation.base import SEED
from cnpserve_training.evaluation.family import report_on, simulated_answers
from cnpserve_training.export import eager_model, export
from cnpserve_training.loop import Budget, Run, Trainer
from cnpserve_training.networks import gated
from cnpserve_training.networks.modular import ModularNetwork
from cnpserve_training.own.curves import Curve
from cnpserve_training.runs import checkpoint_for, next_manifest, own_name
from cnpserve_training.simulated.checking import checked_width, require_both, require_form
from cnpserve_training.simulated.draws import Draws, Simulator
from cnpserve_training.simulated.recipe import Simulation

_FIRST = 256
"""Functions that set the units."""
_REPORTED = 150


def _new_network(
    first: list[Curve], encoder: nn.Module | None, decoder: nn.Module | None
) -> ModularNetwork:
    x, y = np.concatenate([c.x for c in first]), np.concatenate([c.y for c in first])
    sizes, width = (x.shape[1], y.shape[1]), gated.WIDTH
    if encoder is not None and decoder is not None:
        width = checked_width(encoder, decoder, *sizes)
    network = ModularNetwork(*sizes, width, max(len(c.x) for c in first) - 1, encoder, decoder)
    network.encoder.x.fit(torch.tensor(x))
    network.encoder.y.fit(torch.tensor(y))
    return network


def _continued(
    start: str, first: Curve, encoder: nn.Module | None, decoder: nn.Module | None
) -> tuple[ModularNetwork, dict[str, Any]]:
    """The earlier network, which keeps its units, and the record of its training."""
    network, manifest = weights.read(start, encoder, decoder)
    if not isinstance(network, ModularNetwork):
        raise InvalidError(f"{start} was not trained on a simulator. Leave `start` out.")
    held, drawn = (
        (manifest.inputs.size, manifest.outputs.size),
        (first.x.shape[1], first.y.shape[1]),
    )
    if held != drawn:
        raise InvalidError(f"{start} has {held} inputs and outputs, and the simulator {drawn}.")
    return network, {key: v for key, v in manifest.training.items() if key != "report"}


def _try_export(recipe: Simulation, output: Path) -> None:
    if not any(parameter.requires_grad for parameter in recipe.network.parameters()):
        raise InvalidError("Neither the encoder nor the decoder has a parameter to train.")
    with tempfile.TemporaryDirectory() as folder:
        manifest = next_manifest(recipe.network, recipe.card(), Run(), output, {})
        export(recipe.network, manifest, Path(folder))


def train_simulated(
    simulator: Simulator,
    output: Path,
    encoder: nn.Module | None,
    decoder: nn.Module | None,
    budget: Budget,
    seed: int,
    start: str | None,
) -> tuple[Path, str]:
    """The new version's folder, and the report."""
    name, draws = own_name(output), Draws(simulator)
    require_both(encoder, decoder)
    if not 0 <= seed < 2**31:
        raise InvalidError(f"seed is {seed}, and must be from 0 to {2**31 - 1}.")
    torch.manual_seed(seed)
    first = draws(np.random.default_rng([seed, 1]), _FIRST)
    if all(np.array_equal(curve.y, first[0].y) for curve in first):
        raise InvalidError(
            "The simulator gave the same y every time. Draw from the `rng` that it is given, and "
            "set no seed inside it."
        )
    history: dict[str, Any] = {"recipe": "simulator", "seed": seed}
    if start is None:
        network = _new_network(first, encoder, decoder)
    else:
        network, history["continues"] = _continued(start, first[0], encoder, decoder)
    recipe = Simulation(network, draws, first)
    _try_export(recipe, output)

    drawn = [array for curve in first for array in (curve.x, curve.y)]
    shapes = [parameter.shape for parameter in network.parameters()]
    checkpoint = checkpoint_for(output, drawn, [repr(network), shapes, history])
    run = Trainer(recipe, checkpoint, seed).spend(budget)
    if not np.isfinite(run.validation_loss):
        checkpoint.unlink()
        raise InvalidError(
            "Training led to NaN or infinity, so nothing was saved. Check the modules."
        )
    if encoder is not None and decoder is not None:
        require_form(encoder, decoder, first[0].x.shape[1], first[0].y.shape[1])
    recipe.finish()

    manifest = next_manifest(network, recipe.card(), run, output, history)
    held_out = draws(np.random.default_rng(SEED), _REPORTED)
    outputs = manifest.outputs.size
    names = ["y"] if outputs == 1 else [f"y{column}" for column in range(outputs)]
    report = report_on(simulated_answers(eager_model(network, manifest), held_out), name, names)
    manifest.quality, manifest.training["report"] = report.quality, "\n\n".join(report.tables)
    export(network, manifest, output / manifest.version)
    checkpoint.unlink()
    return output / manifest.version, manifest.training["report"]
