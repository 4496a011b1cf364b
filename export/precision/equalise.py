"""Evening out channels before INT8, without changing what the graph computes.

One scale serves a whole tensor, so a channel that runs twenty times higher than the rest leaves them a few levels
each. Dividing a channel in the convolution that writes it, and multiplying it in those that read it, mends that.
"""

from __future__ import annotations

import copy
from collections import Counter

import numpy as np
import onnx
from onnx import helper

from export.graph.familiarity import PREFIX as SCENE
from export.graph.probe import activations, rebuilt
from export.graph.rules import attribute, constants_of

# Scaling a channel before one of these scales it alike after.
_PASS_SCALE = ("Relu", "Add", "Resize", "MaxPool", "AveragePool", "GlobalAveragePool")
_STRENGTH = 0.6  # at 1, all of the unevenness would move into the readers' weights
_MOST_GAIN = 4


def equalise(model: onnx.ModelProto, frames: np.ndarray) -> onnx.ModelProto:
    model = copy.deepcopy(model)
    constants, peaks = constants_of(model), {}  # type: ignore[var-annotated]
    for tensors in activations(model, frames):
        for name, value in tensors.items():
            if value.ndim == 4:
                peaks[name] = np.maximum(peaks.get(name, 0), np.abs(value).max((0, 2, 3)))
    nodes = list(model.graph.node)
    for group in _scalable_groups(model, set(peaks)):
        if len({len(peaks[name]) for name in group}) > 1:  # joined by broadcasting
            continue
        peak = np.max([peaks[name] for name in group], axis=0)
        scale = np.maximum(peak / (np.median(peak) or 1), 1 / _MOST_GAIN) ** _STRENGTH
        for node in (node for node in model.graph.node if node.op_type == "Conv"):
            if node.output[0] in group:
                for name in node.input[1:]:
                    constants[name] = (constants[name].T / scale).T
            if node.input[0] in group:
                weight, groups = constants[node.input[1]], attribute(node, "group", 1)
                by_group = weight.reshape(groups, -1, *weight.shape[1:]) * scale.reshape(groups, 1, -1, 1, 1)
                constants[node.input[1]] = by_group.reshape(weight.shape)
        for name in sorted(name for name in group if name.startswith(SCENE)):
            constants[f"{name}/scale"] = scale.reshape(1, -1, 1, 1)
            _undo_scale(nodes, name)
    return rebuilt(model, nodes, constants)


def _undo_scale(nodes: list[onnx.NodeProto], name: str) -> None:
    """The averages that tell the scene have no convolution after them, so they get a multiplication."""
    place = next(place for place, node in enumerate(nodes) if node.output[0] == name)
    nodes[place].output[0] = f"{name}/scaled"
    nodes.insert(place + 1, helper.make_node("Mul", [f"{name}/scaled", f"{name}/scale"], [name], f"{name}/undo"))


def _scalable_groups(model: onnx.ModelProto, tensors: set[str]) -> list[set[str]]:
    """Sets of tensors that must share a scale, and that only convolutions write and read."""
    groups = {name: {name} for name in tensors}
    fixed = {output.name for output in model.graph.output}
    readers = Counter(name for node in model.graph.node for name in node.input)
    for node in model.graph.node:
        linked = [*node.input[: 2 if node.op_type == "Add" else 1], node.output[0]]
        if node.op_type in _PASS_SCALE and tensors.issuperset(linked):
            joined = set().union(*(groups[name] for name in linked))
            groups |= dict.fromkeys(joined, joined)
        elif node.name.startswith(SCENE):
            fixed.update(node.output)
        elif node.op_type != "Conv" or any(readers[name] > 1 for name in node.input[1:]):
            fixed.update(node.input, node.output)
    distinct = {min(group): group for group in groups.values() if not group & fixed}
    return [distinct[name] for name in sorted(distinct)]
