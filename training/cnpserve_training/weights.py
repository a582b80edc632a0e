"""A trained model as one file: its weights, with its manifest in the file's metadata."""

import hashlib
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from cnpserve.core.catalog import Catalog
from cnpserve.core.manifest import Manifest
from cnpserve.errors import InvalidError
from cnpserve_training.networks.base import Network
from cnpserve_training.networks.classifiers import ClassifierNetwork, PaperClassifierNetwork
from cnpserve_training.networks.curve import ScreenedCurveNetwork
from cnpserve_training.networks.family import FamilyNetwork
from cnpserve_training.networks.frozen.curve import CurveNetwork
from cnpserve_training.networks.images import CompletionNetwork, LatentNetwork
from cnpserve_training.networks.kriging import KrigingNetwork
from cnpserve_training.networks.mixture import MixtureNetwork
from cnpserve_training.networks.modular import ModularNetwork
from cnpserve_training.networks.pooled import PooledNetwork
from cnpserve_training.networks.surface import ShapingNetwork, SurfaceNetwork
from cnpserve_training.slimming import LEAST_HALVED

FILE = "weights.safetensors"
_NETWORKS: dict[str, Any] = {
    network.__name__: network
    for network in (
        ClassifierNetwork,
        CompletionNetwork,
        CurveNetwork,
        FamilyNetwork,
        KrigingNetwork,
        LatentNetwork,
        MixtureNetwork,
        ModularNetwork,
        PaperClassifierNetwork,
        PooledNetwork,
        ScreenedCurveNetwork,
        ShapingNetwork,
        SurfaceNetwork,
    )
}


def _stored(weights: Tensor) -> Tensor:
    """In half precision where that loses nothing."""
    halved = weights.dtype == torch.float32 and weights.numel() >= LEAST_HALVED
    if halved and torch.equal(weights.half().float(), weights):
        weights = weights.half()
    return weights.contiguous().clone()


def _file_bytes(module: Any, metadata: dict[str, str] | None = None) -> bytes:
    return save({key: _stored(value) for key, value in module.state_dict().items()}, metadata)


def described(network: Network, fields: dict[str, Any]) -> Manifest:
    """The manifest of a network, from all the fields that do not follow from the network itself."""
    built = {"class": type(network).__name__, "arguments": network.arguments}
    manifest = Manifest(**fields, encoder="", network=built)
    # Everything that decides what a session's sums mean, and nothing that only the decoder sees.
    placement = (manifest.limits.cells, manifest.inputs.size, manifest.inputs.range)
    meaning = _file_bytes(network.encoder) + repr((placement, manifest.outputs.size)).encode()
    manifest.encoder = hashlib.sha256(meaning).hexdigest()[:16]
    return manifest


def write(network: Network, manifest: Manifest, folder: Path) -> None:
    metadata = {"manifest": manifest.model_dump_json(exclude={"quality"})}
    (folder / FILE).write_bytes(_file_bytes(network, metadata))


def _located(source: str) -> Path:
    path = Path(source)
    if path.is_file():
        return path
    if not path.exists() and len(path.parts) == 1 and not source.endswith(".safetensors"):
        return Path(str(Catalog().find(source).folder)) / FILE
    versions = sorted(path.glob(f"[1-9]*/{FILE}"), key=lambda file: (len(str(file)), file))
    if found := [*versions, *path.glob(FILE)]:
        return found[-1]
    raise InvalidError(f"There is no {FILE} at {source}. Give that file, its folder or a name.")


def _with_modules(
    path: Path, manifest: Manifest, encoder: nn.Module | None, decoder: nn.Module | None
) -> ModularNetwork:
    """The file holds weights and no code, so a user's own modules must be given again."""
    arguments = dict(manifest.network["arguments"])
    if not (names := " and ".join(arguments.pop("modules", []))):
        raise InvalidError(f"{path} has our own network. Leave the encoder and decoder out.")
    if encoder is None or decoder is None:
        raise InvalidError(
            f"{path} was trained with your own {names}. Give them as `encoder` and `decoder` to "
            "cnpserve_training's `export_model` or `train`."
        )
    network = ModularNetwork(**arguments, encoder=encoder, decoder=decoder)
    other = f"These are not the {names} with which {path} was trained"
    try:
        network.load_state_dict(load_file(path))
    except RuntimeError as error:
        raise InvalidError(f"{other}. {error}") from None
    if not network.is_as_sealed():
        raise InvalidError(f"{other}: they take its weights, but compute something else.")
    return network


def _built(
    path: Path, manifest: Manifest, encoder: nn.Module | None, decoder: nn.Module | None
) -> Network:
    arguments = manifest.network["arguments"]
    if "modules" in arguments or encoder is not None or decoder is not None:
        return _with_modules(path, manifest, encoder, decoder)
    network: Network = _NETWORKS[manifest.network["class"]](**arguments)
    network.load_state_dict(load_file(path))
    return network


def read(
    source: str, encoder: nn.Module | None = None, decoder: nn.Module | None = None
) -> tuple[Network, Manifest]:
    """`source` is a weights file, a model's folder, or the name of a built-in model."""
    path = _located(source)
    try:
        with safe_open(path, "pt") as file:
            manifest = Manifest.model_validate_json(file.metadata()["manifest"])
        network = _built(path, manifest, encoder, decoder)
    except InvalidError:
        raise
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise InvalidError(f"{path} does not hold weights that `cnp train` wrote.") from None
    if (beside := path.with_name("manifest.json")).exists():
        manifest.quality = Manifest.model_validate_json(beside.read_bytes()).quality
    return network.eval(), manifest
