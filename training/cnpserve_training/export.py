"""Write a network as ONNX and TorchScript, and prove that both agree with eager torch."""

import copy
import inspect
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from cnpserve.core.arrays import Floats
from cnpserve.core.context import Context
from cnpserve.core.engine import Engine
from cnpserve.core.manifest import Manifest
from cnpserve.core.model import Graph, Model, OnnxGraph
from cnpserve.core.options import Options
from cnpserve.core.state import State
from cnpserve.core.summary import EMPTY
from cnpserve.errors import CnpError
from cnpserve_training import weights
from cnpserve_training.networks.base import Network
from cnpserve_training.slimming import slimmed

TOLERANCE = 1e-3
"""The largest difference from eager torch, as a share of the range of that output."""
_SIZES = [(7, 12), (1, 1), (2, 5), (45, 3), (300, 200)]
"""Numbers of points and targets on which the graphs are compared. The first is traced."""

Call = tuple[tuple[Floats, ...], list[Floats]]


class ExportError(CnpError):
    code = "export_failed"


def _tensor(array: Floats, dtype: torch.dtype) -> Tensor:
    """Indices stay whole numbers."""
    return torch.tensor(array, dtype=torch.int64 if array.dtype.kind == "i" else dtype)


def torch_graph(module: Callable[..., Tensor | tuple[Tensor, ...]], dtype: torch.dtype) -> Graph:
    def graph(*arrays: Floats) -> list[Floats]:
        with torch.no_grad():
            outputs = module(*(_tensor(array, dtype) for array in arrays))
        return [out.numpy() for out in (outputs if isinstance(outputs, tuple) else [outputs])]

    return graph


def _served_parts(network: Network, manifest: Manifest) -> dict[str, tuple[nn.Module, torch.dtype]]:
    """Encoders run in float64 where they can, so that a code is the same in any batch."""
    if network.casts_inputs:
        return {part: (getattr(network, part).eval(), network.dtype) for part in network.graphs}
    convolutional = manifest.inputs.kind == "drawings"
    types = {"encoder": torch.float32 if convolutional else torch.float64, "decoder": network.dtype}
    types = {
        part: getattr(getattr(network, part), "dtype", types.get(part, network.dtype))
        for part in network.graphs
    }
    return {
        part: (copy.deepcopy(getattr(network, part)).to(dtype).eval(), dtype)
        if dtype == torch.float64
        else (getattr(network, part).eval(), dtype)
        for part, dtype in types.items()
    }


def eager_model(network: Network, manifest: Manifest) -> Model:
    """A model that the serving code can run before it is exported."""
    parts = _served_parts(network, manifest)
    return _model(manifest, {name: torch_graph(*part) for name, part in parts.items()})


def _model(manifest: Manifest, graphs: dict[str, Graph]) -> Model:
    return Model(manifest, graphs.pop("encoder"), graphs.pop("decoder"), None, graphs)


def _random_points(manifest: Manifest, count: int, rng: np.random.Generator) -> Context:
    inputs, outputs = manifest.inputs, manifest.outputs
    if inputs.kind == "drawings":
        labels = [str(index % (manifest.limits.labels or 1)) for index in range(count)]
        drawings = (rng.random((count, inputs.size, inputs.size)) < 0.1).astype(float)
        return Context(drawings, np.zeros((count, 0)), labels)
    share = rng.random((count, inputs.size))
    value = 0.5 + 0.1 * np.sin(6 * share[:, :1]) + rng.normal(0, 0.02, (count, outputs.size))
    (x_low, x_high), (y_low, y_high) = (np.array(s.range or [(0, 1)]).T for s in (inputs, outputs))
    return Context(x_low + share * (x_high - x_low), y_low + value * (y_high - y_low))


def _recorded_calls(model: Model, exercise: Callable[[Model], None]) -> dict[str, list[Call]]:
    """What the service asks of each graph, and what eager torch answers, at several sizes."""
    calls: dict[str, list[Call]] = {part: [] for part in ("encoder", "decoder", *model.others)}

    def recording(part: str) -> Graph:
        def graph(*arrays: Floats) -> list[Floats]:
            calls[part].append((arrays, model.graph(part)(*arrays)))
            return calls[part][-1][1]

        return graph

    exercise(_model(model.manifest, {part: recording(part) for part in calls}))
    return calls


def exercise_at_random(model: Model) -> None:
    """Have the serving code call a model's graphs at several sizes."""
    engine, rng = Engine(model, Options()), np.random.default_rng(0)
    for points, targets in _SIZES:
        state = State(engine, engine.family.encode(_random_points(model.manifest, points, rng)))
        x = _random_points(model.manifest, targets, rng).x
        state.prediction(x)
        if model.manifest.family == "latent":
            state.samples(x, points, 0)
    if model.manifest.family == "pooled":
        # A trace keeps one side of an `if`, and an empty session is the likeliest other side.
        State(engine, EMPTY).prediction(x)


def _write_graphs(module: nn.Module, dtype: torch.dtype, calls: list[Call], stem: Path) -> None:
    example = tuple(_tensor(array, dtype) for array in calls[0][0])
    inputs = list(inspect.signature(module.forward).parameters)
    outputs = list(
        getattr(module, "output_names", ["mean", "sd"] if len(calls[0][1]) == 2 else ["output"])
    )
    shapes = [[array.shape for array in (*given, *found)] for given, found in calls]
    varying = {
        name: {
            axis: f"{name}_{axis}"
            for axis, sizes in enumerate(zip(*seen, strict=True))
            if len(set(sizes)) > 1
        }
        for name, seen in zip(inputs + outputs, zip(*shapes, strict=True), strict=True)
    }
    path = stem.with_suffix(".onnx")
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.jit.trace(module, example, check_trace=False).save(stem.with_suffix(".pt"))
        torch.onnx.export(
            module,
            example,
            path,
            input_names=inputs,
            output_names=outputs,
            dynamic_axes=varying,
            opset_version=20,
            # Folding would store half-precision weights at four times the size.
            do_constant_folding=False,
            dynamo=False,
        )
    onnx.save(slimmed(onnx.load(path)), path)


def require_agreement(graph: Graph, calls: list[Call], name: str, span: float = np.inf) -> None:
    """`span` is that of y, if it is known. The allowance for rounding stays far below it."""
    found = [graph(*given) for given, _ in calls]
    for index in range(len(found[0])):
        expected = np.concatenate([outputs[index].ravel() for _, outputs in calls])
        actual = np.concatenate([outputs[index].ravel() for outputs in found])
        error = np.abs(actual - expected).max() if actual.shape == expected.shape else np.inf
        rounding = min(1e-6 * np.abs(expected).max(), TOLERANCE * span)
        if not error <= TOLERANCE * np.ptp(expected) + rounding:
            raise ExportError(
                f"{name} differs from eager torch by {error:.3g}. Nothing was saved. If it has an "
                "`if` on a tensor's values or size, use torch.where."
            )


@contextmanager
def _exporting(part: str) -> Iterator[None]:
    """Names the part that fails. Attention's fused kernels have no ONNX form, so they are off."""
    fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    except (ExportError, OSError):
        raise
    except Exception as error:
        # ONNX Runtime's errors have no common class, and torch's may go on to list a whole graph.
        cause = str(error).strip().partition("\n")[0][:500]
        raise ExportError(
            f"The {part} cannot be exported, so nothing was saved: {cause}"
        ) from error
    finally:
        torch.backends.mha.set_fastpath_enabled(fused)


def _export_part(
    module: nn.Module, dtype: torch.dtype, calls: list[Call], stem: Path, span: float
) -> None:
    _write_graphs(module, dtype, calls, stem)
    with warnings.catch_warnings(action="ignore"):
        script = torch_graph(torch.jit.load(stem.with_suffix(".pt")), dtype)
    with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
        require_agreement(script, calls, f"The TorchScript {stem.name}", span)
    require_agreement(OnnxGraph(stem.with_suffix(".onnx")), calls, f"The ONNX {stem.name}", span)


def export(network: Network, manifest: Manifest, folder: Path) -> None:
    """Fill a version's folder. A server never sees it half written.

    A network whose graphs random points would not reach has a method `exercise(model)` that does.
    """
    exercise = getattr(network, "exercise", exercise_at_random)
    calls = _recorded_calls(eager_model(network, manifest), exercise)
    spans = {}
    if network.casts_inputs and manifest.outputs.range:
        # This decoder answers in a user's units, which may have a large offset.
        spans["decoder"] = np.ptp(manifest.outputs.range, axis=1).max() or np.inf
    with tempfile.TemporaryDirectory() as temporary:
        staged = Path(temporary)
        for part, (module, dtype) in _served_parts(network, manifest).items():
            with _exporting(part):
                _export_part(module, dtype, calls[part], staged / part, spans.get(part, np.inf))
        weights.write(network, manifest, staged)
        folder.mkdir(parents=True, exist_ok=True)
        for file in staged.iterdir():
            shutil.copyfile(file, folder / "file.partial").replace(folder / file.name)
    manifest.write(folder)
