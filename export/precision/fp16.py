"""FP16 written into the graph, and a way to run such a graph with real half-precision rounding."""

from __future__ import annotations

import copy
import math
from collections.abc import Collection

import numpy as np
import onnx
from onnx import TensorProto, helper

from export.graph.probe import activations, rebuilt
from export.graph.rules import attribute, constants_of, tensor_types
from runtime.backends.cpu import CpuBackend

FLOAT, HALF = TensorProto.FLOAT, TensorProto.FLOAT16
# Frames that were never seen may drive a layer harder than any that were.
SAFE_PEAK = float(np.finfo(np.float16).max) / 8
# A layer whose weights are all below this has most of them in FP16's coarse subnormal range.
_FAINT = 1e-3
_AVERAGES = ("ReduceMean", "AveragePool", "GlobalAveragePool")


def risky_layers(model: onnx.ModelProto, frames: np.ndarray) -> list[str]:
    """The nodes that read or write a value near FP16's limits on `frames`, or on black, white or static ones."""
    static = 255 * np.random.default_rng(0).integers(2, size=frames[0].shape)
    risky = {name for name, value in constants_of(model).items() if value.dtype == np.float32 and _is_risky(value)}
    risky |= {name for name, value in constants_of(model).items() if value.ndim > 1 and 0 < abs(value).max() < _FAINT}
    averages, large_sums = [node for node in model.graph.node if node.op_type in _AVERAGES], set()
    # A normalisation sums squares, which overflow long before any value that a transformer shows.
    large_sums |= {node.name for node in model.graph.node if node.op_type == "LayerNormalization"}
    for tensors in activations(model, (*frames, 0, 255, static)):
        risky |= {name for name, value in tensors.items() if _is_risky(value)}
        large_sums |= {node.name for node in averages if _is_risky(_sum_behind(node, tensors))}
    return [node.name for node in model.graph.node if node.name in large_sums or risky & {*node.input, *node.output}]


def _sum_behind(average: onnx.NodeProto, tensors: dict[str, np.ndarray]) -> np.ndarray:
    """What an averaging node adds up before it divides. A GPU may hold that sum in FP16, where no output shows it."""
    values, means = tensors[average.input[0]], tensors[average.output[0]]
    window = next((attribute.ints for attribute in average.attribute if attribute.name == "kernel_shape"), None)
    return means * (math.prod(window) if window else values.size // means.size)


def _is_risky(value: np.ndarray) -> bool:
    return value.size > 0 and not max(value.max(), -value.min()) < SAFE_PEAK


def to_half(model: onnx.ModelProto, float_layers: Collection[str] = ()) -> onnx.ModelProto:
    """Every node computes in FP16 but `float_layers`. The graph's inputs and outputs keep their types."""
    types = tensor_types(model)
    constants = constants_of(model)
    nodes: list[onnx.NodeProto] = []
    written: set[tuple[str, int]] = {(name, FLOAT) for name in constants}

    def named(name: str, kind: int) -> str:
        return name if kind == FLOAT else f"{name}_half"

    def fetch(name: str, kind: int) -> str:
        if (name, kind) not in written:
            written.add((name, kind))
            if name in constants:
                constants[named(name, kind)] = constants[name].astype(np.float16)
            else:
                source = named(name, HALF if kind == FLOAT else FLOAT)
                nodes.append(helper.make_node("Cast", [source], [named(name, kind)], f"{name}_to_{kind}", to=kind))
        return named(name, kind)

    for node in map(copy.deepcopy, model.graph.node):
        kind = FLOAT if node.name in float_layers or node.op_type == "Cast" else HALF
        for index, name in enumerate(node.input):
            if types.get(name) == FLOAT and not (node.op_type == "Resize" and index):  # its scales are always FP32
                node.input[index] = fetch(name, kind)
        for index, name in enumerate(node.output):
            if types.get(name) == FLOAT:
                written.add((name, kind))
                node.output[index] = named(name, kind)
        nodes.append(node)
    for output in model.graph.output:
        if types[output.name] == FLOAT:
            fetch(output.name, FLOAT)
    return rebuilt(model, nodes, constants)


def with_real_rounding(model: onnx.ModelProto) -> onnx.ModelProto:
    """An FP32 twin of an FP16 graph that rounds after each layer, as a GPU does and CPU runtimes may not."""
    types, nodes = tensor_types(model), []
    constants = constants_of(model)
    constants |= {name: value.astype(np.float32) for name, value in constants.items() if value.dtype == np.float16}
    for node in map(copy.deepcopy, model.graph.node):
        if node.op_type == "Cast" and attribute(node, "to") == HALF:
            node = helper.make_node("Cast", node.input, node.output, to=FLOAT)
        nodes.append(node)
        for index, name in enumerate(node.output):
            if types.get(name) == HALF:
                node.output[index] = f"{name}_exact"
                nodes.append(helper.make_node("Cast", [f"{name}_exact"], [f"{name}_rounded"], to=HALF))
                nodes.append(helper.make_node("Cast", [f"{name}_rounded"], [name], to=FLOAT))
    return rebuilt(model, nodes, constants)


def open_simulation(model: onnx.ModelProto) -> CpuBackend:
    """Runs a graph with the rounding that it spells out, which the CPU's own optimisations would skip or change."""
    return CpuBackend(with_real_rounding(model).SerializeToString(), optimise=False)
