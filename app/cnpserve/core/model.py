"""A model: its manifest and its graphs."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from cnpserve.core.arrays import Floats
from cnpserve.core.manifest import Manifest
from cnpserve.errors import InvalidError

Graph = Callable[..., list[Floats]]

_TYPES: dict[str, type] = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(int64)": np.int64,
}
_SLOWING = ["TransposeOptimizer", "TransposeOptimizer_CPUExecutionProvider", "SkipLayerNormFusion"]
"""The first two undo the grid decoders' layout, which puts targets last to keep inner loops long.
The third's fused operation is slower than its parts."""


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
        inputs = [(node.name, _TYPES[node.type]) for node in session.get_inputs()]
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
    others: dict[str, Graph] = field(default_factory=dict)
    """Any further graphs, by the names of their files."""

    @property
    def reference(self) -> str:
        return f"{self.manifest.name}@{self.manifest.version}"

    def graph(self, name: str) -> Graph:
        return {"encoder": self.encoder, "decoder": self.decoder, **self.others}[name]

    def preload(self) -> None:
        """Spare the first request the wait for the graphs to load."""
        for graph in (self.encoder, self.decoder, *self.others.values()):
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
        names = {"encoder", "decoder", *(file.stem for file in folder.glob("*.onnx"))}
        graphs: dict[str, Graph] = {name: OnnxGraph(folder / f"{name}.onnx") for name in names}
        return cls(manifest, graphs.pop("encoder"), graphs.pop("decoder"), folder, graphs)
