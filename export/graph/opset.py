"""Bringing a graph from another tool to the opset that every supported TensorRT reads."""

from __future__ import annotations

import math

import numpy as np
import onnx
from onnx import helper, version_converter

from export.graph.probe import rebuilt
from export.graph.rules import IR_VERSION, OPSET, constants_of
from runtime.errors import InputError

# Attributes that later opsets added, with the value at which they change nothing.
_NEUTRAL = {"antialias": 0, "keep_aspect_ratio_policy": b"stretch", "saturate": 1, "round_mode": b"up"}


def opset_of(model: onnx.ModelProto) -> int:
    return next(opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx"))


def to_supported_opset(model: onnx.ModelProto) -> onnx.ModelProto:
    """Its constants must have been folded. ONNX's own converter goes only upwards for most operators."""
    if opset_of(model) < OPSET:
        model = version_converter.convert_version(model, OPSET)
    constants = constants_of(model)
    result = rebuilt(model, [older for node in model.graph.node for older in _as_older(node, constants)], constants)
    del result.opset_import[:]
    result.opset_import.append(helper.make_opsetid("", OPSET))
    result.ir_version = IR_VERSION
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = IR_VERSION, {"": OPSET}
    for node in result.graph.node:
        try:
            onnx.checker.check_node(node, context)
        except onnx.checker.ValidationError as error:
            cause = str(error).splitlines()[0]
            raise InputError(
                f"TensorRT 8.6 would refuse {node.op_type} {node.name} ({cause}); export the network at opset {OPSET}"
            ) from error
    return result


def _as_older(node: onnx.NodeProto, constants: dict[str, np.ndarray]) -> list[onnx.NodeProto]:
    attributes = {one.name: helper.get_attribute_value(one) for one in node.attribute}
    attributes = {name: value for name, value in attributes.items() if name not in _NEUTRAL or value != _NEUTRAL[name]}
    inputs = list(node.input)
    if node.op_type.startswith("Reduce") and node.op_type != "ReduceSum":
        attributes.pop("noop_with_empty_axes", None)
        if inputs[1:] and inputs[1] in constants:
            attributes["axes"] = constants[inputs.pop()].ravel().tolist()
    elif node.op_type == "Split":
        attributes.pop("num_outputs", None)
    elif node.op_type == "AveragePool" and set(attributes.get("dilations", ())) == {1}:
        del attributes["dilations"]
    elif node.op_type == "Gelu" and attributes.get("approximate", b"none") == b"none":
        return _gelu(node, constants)
    return [helper.make_node(node.op_type, inputs, node.output, node.name, domain=node.domain or None, **attributes)]


def _gelu(node: onnx.NodeProto, constants: dict[str, np.ndarray]) -> list[onnx.NodeProto]:
    constants |= {
        f"gelu/{name}": np.array(value, np.float32)
        for name, value in (("root", math.sqrt(2)), ("one", 1), ("half", 0.5))
    }
    x, y = node.input[0], node.output[0]
    steps = [
        ("Div", [x, "gelu/root"], f"{y}/scaled"),
        ("Erf", [f"{y}/scaled"], f"{y}/erf"),
        ("Add", [f"{y}/erf", "gelu/one"], f"{y}/gate"),
        ("Mul", [x, f"{y}/gate"], f"{y}/twice"),
        ("Mul", [f"{y}/twice", "gelu/half"], y),
    ]
    return [helper.make_node(kind, inputs, [output], f"{output}/{kind}") for kind, inputs, output in steps]
