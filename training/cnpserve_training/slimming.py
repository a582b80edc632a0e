"""Make an exported ONNX file small, without changing what it computes."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

LEAST_HALVED = 1024
"""Smaller arrays of weights are not worth storing in half precision."""


def _halve_weights(graph: onnx.GraphProto) -> None:
    """Store weights in half precision where that loses nothing. They are cast back on loading."""
    for tensor in graph.initializer:
        weights, name = numpy_helper.to_array(tensor), tensor.name
        if weights.dtype != np.float32 or weights.size < LEAST_HALVED:
            continue
        with np.errstate(over="ignore"):
            halved = weights.astype(np.float16)
        if np.array_equal(halved, weights):
            tensor.CopyFrom(numpy_helper.from_array(halved, f"{name}.half"))
            cast = helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, cast)


def _merge_repeats(graph: onnx.GraphProto) -> None:
    """Keep one of each repeated operation or constant, and number the values between them.

    The exporter's names and notes are dropped: they are long, and can hold paths.
    """
    names = {value.name: value.name for value in (*graph.input, *graph.initializer, *graph.output)}
    results, names[""] = {value.name for value in graph.output}, ""
    seen: dict[bytes, list[str]] = {}
    kept: list[onnx.NodeProto] = []
    for node in graph.node:
        short = helper.make_node(node.op_type, [names[name] for name in node.input], [])
        short.attribute.extend(node.attribute)
        key = short.SerializeToString() + bytes(len(node.output))
        if key not in seen or results & set(node.output):
            seen[key] = [names.get(name, f"{len(kept)}.{i}") for i, name in enumerate(node.output)]
            short.output.extend(seen[key])
            kept.append(short)
        names.update(zip(node.output, seen[key], strict=True))
    del graph.node[:], graph.value_info[:]
    graph.node.extend(kept)


def slimmed(model: onnx.ModelProto) -> onnx.ModelProto:
    _halve_weights(model.graph)
    attributes = (attribute for node in model.graph.node for attribute in node.attribute)
    if any(attribute.type == onnx.AttributeProto.GRAPH for attribute in attributes):
        # A branch refers to the values around it by name, so the names must stay.
        for node in model.graph.node:
            node.doc_string = ""
            del node.metadata_props[:]
    else:
        _merge_repeats(model.graph)
    return model
