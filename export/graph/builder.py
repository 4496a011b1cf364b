"""Adding nodes before and after a graph."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import TensorProto, helper

from export.graph.probe import rebuilt
from export.graph.rules import constants_of, tensor_shapes


class GraphBuilder:
    """An array among a node's inputs becomes a constant."""

    def __init__(self, inner: onnx.ModelProto) -> None:
        self._inner, self._constants = inner, constants_of(inner)
        self.nodes: list[onnx.NodeProto] = []

    def add(self, kind: str, *inputs: str | np.ndarray, output: str = "", **attributes: object) -> str:
        name = f"{kind}_{len(self.nodes)}"
        names = [one if isinstance(one, str) else f"{name}/{place}" for place, one in enumerate(inputs)]
        self._constants |= {key: one for key, one in zip(names, inputs, strict=True) if not isinstance(one, str)}
        self.nodes.append(helper.make_node(kind, names, [output or name], name, **attributes))  # type: ignore[arg-type]
        return output or name

    def model(self, frame_shape: tuple[int, int, int]) -> onnx.ModelProto:
        """Without the nodes that lead to neither output, such as those of an auxiliary head."""
        needed, nodes = {"mask", "logits"}, []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        model = rebuilt(self._inner, nodes[::-1], self._constants)
        del model.graph.input[:], model.graph.output[:]
        model.graph.input.append(helper.make_tensor_value_info("frame", TensorProto.UINT8, (1, *frame_shape)))
        shapes = tensor_shapes(model)
        for name, kind in (("mask", TensorProto.UINT8), ("logits", TensorProto.FLOAT)):
            model.graph.output.append(helper.make_tensor_value_info(name, kind, shapes[name]))
        return model
