"""From a recipe, or from saved weights, to a model folder that the service can load."""

import copy
import hashlib
import re
from pathlib import Path
from typing import Any

import torch
from torch import nn

from cnpserve.core.arrays import Floats
from cnpserve.core.catalog import Catalog
from cnpserve.core.manifest import NAME_PATTERN, Manifest
from cnpserve.core.model import Model
from cnpserve.errors import InvalidError
from cnpserve_training import weights
from cnpserve_training.export import export
from cnpserve_training.loop import Budget, Run, Trainer
from cnpserve_training.networks.base import Network
from cnpserve_training.recipes import RECIPES, WITH_DATA
from cnpserve_training.recipes.base import Recipe


def model_name(output: Path) -> str:
    if not re.match(NAME_PATTERN, name := output.resolve().name):
        raise InvalidError(
            f"The model takes its name from --output, and {name!r} will not do. Use up to 64 "
            "letters, digits, dots, dashes and underscores, starting with a letter or digit."
        )
    if name.isdecimal() and any(output.resolve().parent.glob("*/manifest.json")):
        raise InvalidError(f"{output} is a version's folder. Give the model's: {output.parent}.")
    return name


def own_name(output: Path) -> str:
    """The name of a user's own model, which a service will not take if it is a built-in one's."""
    if (name := model_name(output)) in {model.manifest.name for model in Catalog().latest()}:
        raise InvalidError(f"{name} is a built-in model. Give the output another last part.")
    return name


def checkpoint_for(output: Path, data: list[Floats], settings: object) -> Path:
    """A file that only a run with the same data and settings will take up."""
    digest = hashlib.sha256(repr(settings).encode())
    for array in data:
        digest.update(array.tobytes())
    return output / f"{digest.hexdigest()[:12]}.checkpoint"


def next_manifest(
    network: Network, card: dict[str, Any], run: Run, output: Path, training: dict[str, Any]
) -> Manifest:
    """Describes a network as a version after all those in `output`."""
    versions = [int(path.name) for path in output.glob("*") if path.name.isdecimal()]
    spent: dict[str, Any] = {"steps": run.steps, "cpu_minutes": round(run.cpu_seconds / 60, 1)}
    if run.gpu:
        spent = {"steps": run.steps, "gpu_minutes": round(run.seconds / 60, 1), "gpu": run.gpu}
    identity = {"name": model_name(output), "version": str(max(versions, default=0) + 1)}
    fields = card | identity | {"training": training | spent}
    return weights.described(network, fields)


def _average_if_better(recipe: Recipe, start: Network, run: Run) -> bool:
    """Two runs end with different accidents of their last batches, which their mean cancels."""
    end, before = copy.deepcopy(recipe.network.state_dict()), start.state_dict()
    recipe.network.load_state_dict({key: (end[key] + before[key]) / 2 for key in end})
    if not (better := recipe.validate() < run.validation_loss):
        recipe.network.load_state_dict(end)
    recipe.network.eval()
    return better


def require_recipe(name: str) -> None:
    if name not in RECIPES:
        raise InvalidError(f"{name} is neither a file nor a recipe. Recipes: {', '.join(RECIPES)}.")


def train_recipe(
    name: str,
    output: Path,
    *,
    data: Path | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    start: str | None = None,
    compiled: bool = False,
) -> Path:
    """Train and export, and return the new version's folder. An interrupted run is taken up."""
    require_recipe(name)
    if data and name not in WITH_DATA:
        raise InvalidError(
            f"The recipe {name} draws its own data, and cannot use --data. To fine-tune on your "
            "streams, give their table: cnp train FILE --from curve --id COLUMN."
        )
    model_name(output)
    torch.manual_seed(seed)
    recipe = RECIPES[name](data)
    history: dict[str, Any] = {"recipe": name, "seed": seed}
    if start:
        network, earlier = weights.read(start)
        history["continues"] = earlier.training
        try:
            recipe.network.load_state_dict(network.state_dict())
        except RuntimeError:
            raise InvalidError(f"{start} has another network than the recipe {name}.") from None
    if compiled:
        recipe.compile()
    checkpoint = output / f"{name}-{seed}.checkpoint"
    run = Trainer(recipe, checkpoint, seed).spend(Budget(minutes, steps))
    if start:
        history["averaged"] = _average_if_better(recipe, network, run)
    recipe.finish()
    manifest = next_manifest(recipe.network, recipe.card(), run, output, history)
    export(recipe.network, manifest, output / manifest.version)
    checkpoint.unlink()
    return output / manifest.version


def export_weights(
    source: str, output: Path, encoder: nn.Module | None = None, decoder: nn.Module | None = None
) -> Path:
    network, manifest = weights.read(source, encoder, decoder)
    manifest.name = model_name(output)
    folder = output / manifest.version
    if (folder / "manifest.json").exists() and Model.load(
        folder
    ).manifest.encoder != manifest.encoder:
        raise InvalidError(f"{folder} holds another model, which sessions may need. Not replaced.")
    export(network, manifest, folder)
    return folder
