"""Looking at the values inside a graph."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from export.graph.rules import tensor_types
from runtime.backends.cpu import CpuBackend


def activations(model: onnx.ModelProto, frames: Iterable[np.ndarray | int]) -> Iterator[dict[str, np.ndarray]]:
    """Every FP32 tensor that the graph computes, for one frame after another."""
    probe, types = copy.deepcopy(model), tensor_types(model)
    del probe.graph.output[:]
    names = [name for node in model.graph.node for name in node.output if types.get(name) == TensorProto.FLOAT]
    probe.graph.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names)
    backend = CpuBackend(probe.SerializeToString(), optimise=False)
    for frame in frames:
        backend.input[0] = frame
        yield backend.run()


def rebuilt(
    model: onnx.ModelProto, nodes: Iterable[onnx.NodeProto], constants: dict[str, np.ndarray]
) -> onnx.ModelProto:
    """`model` with other nodes and weights."""
    nodes = list(nodes)
    read = {name for node in nodes for name in node.input}
    tensors = [numpy_helper.from_array(value, name) for name, value in constants.items() if name in read]
    graph = helper.make_graph(nodes, model.graph.name, model.graph.input, model.graph.output, tensors)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
