"""Find models on disk, and run their graphs."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from cnpserve.core.arrays import Floats
from cnpserve.core.manifest import Manifest
from cnpserve.errors import ConflictError, InvalidError, NotFoundError

Graph = Callable[..., list[Floats]]

_SLOWING = ["TransposeOptimizer", "TransposeOptimizer_CPUExecutionProvider"]
"""These undo the grid decoders' layout, which puts targets last to keep inner loops long."""


class OnnxGraph:
    """Loaded on first use, so that a worker pays only for the models that it serves."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def loaded(self) -> tuple[Any, list[tuple[str, type]], list[str]]:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(
            self.path, options, ["CPUExecutionProvider"], disabled_optimizers=_SLOWING
        )
        inputs: list[tuple[str, type]] = [
            (node.name, np.float64 if "double" in node.type else np.float32)
            for node in session.get_inputs()
        ]
        return session, inputs, [node.name for node in session.get_outputs()]

    def __call__(self, *arrays: Floats) -> list[Floats]:
        session, inputs, outputs = self.loaded
        feed: dict[str, Floats] = {
            name: np.ascontiguousarray(array, dtype)
            for (name, dtype), array in zip(inputs, arrays, strict=True)
        }
        results: list[Floats] = session.run(outputs, feed)
        return results


@dataclass(frozen=True, eq=False)
class Model:
    manifest: Manifest
    encoder: Graph
    decoder: Graph
    folder: Path | None = None

    def preload(self) -> None:
        """Spare the first request the wait for the graphs to load."""
        for graph in (self.encoder, self.decoder):
            if isinstance(graph, OnnxGraph):
                graph.loaded  # noqa: B018

    @classmethod
    def load(cls, folder: Path) -> "Model":
        try:
            manifest = Manifest.model_validate_json((folder / "manifest.json").read_bytes())
        except ValidationError as error:
            first = error.errors()[0]
            raise InvalidError(
                f"{folder / 'manifest.json'} is damaged or from a newer cnpserve "
                f"({'.'.join(map(str, first['loc']))}: {first['msg']}). Export the model again."
            ) from None
        encoder, decoder = (OnnxGraph(folder / f"{part}.onnx") for part in ("encoder", "decoder"))
        return cls(manifest, encoder, decoder, folder)


class Catalog:
    """The built-in models and those of one more folder, laid out as NAME/VERSION/."""

    def __init__(self, folder: Path | None = None) -> None:
        built_in = Path(str(resources.files("cnpserve_models")))
        self._versions = _by_name(built_in.glob("*/*/manifest.json"))
        if folder is not None:
            if not folder.is_dir():
                raise InvalidError(f"The models folder {folder} does not exist.")
            own = _by_name(folder.glob("*/*/manifest.json"))
            if not own and any(folder.glob("*/manifest.json")):
                raise InvalidError(f"{folder} is one model. Give the folder above it.")
            if clash := own.keys() & self._versions.keys():
                raise InvalidError(
                    f"{folder / min(clash)} has the name of a built-in model. Train it again "
                    "under another name."
                )
            self._versions |= own

    def latest(self) -> list[Model]:
        return [versions[0] for _, versions in sorted(self._versions.items())]

    def _matching(self, reference: str) -> list[Model]:
        name, pinned, version = reference.partition("@")
        versions = self._versions.get(name, [])
        return [model for model in versions if not pinned or model.manifest.version == version]

    def find(self, reference: str) -> Model:
        """The model `name@version`, or the newest version of `name`."""
        if found := self._matching(reference):
            return found[0]
        known = ", ".join(f"{m.manifest.name}@{m.manifest.version}" for m in self.latest())
        raise NotFoundError(
            f"There is no model {reference[:80]!r}. Choose from: {known}.", "model_not_found"
        )

    def compatible(self, reference: str, encoder: str) -> Model:
        """The newest model under `reference` that can read the sums made by `encoder`."""
        for model in self._matching(reference):
            if model.manifest.encoder == encoder:
                return model
        raise ConflictError(
            f"The session was made with a version of {reference!r} (encoder {encoder}) that is "
            "not installed. Install it again; the session has not been touched.",
            "model_unavailable",
        )


def _by_name(manifests: Iterable[Path]) -> dict[str, list[Model]]:
    """Models by name, newest first."""
    found: dict[str, list[Model]] = {}
    models = [Model.load(path.parent) for path in manifests]
    for model in sorted(models, key=lambda model: -int(model.manifest.version)):
        found.setdefault(model.manifest.name, []).append(model)
    return found
