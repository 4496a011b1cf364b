"""What a graph must keep to so that TensorRT 8.6, 10, 11 and TensorRT-RTX all build it, on x86 and on Jetson."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from runtime.errors import CheckError

OPSET = 17
IR_VERSION = 8
# Standard operators that TensorRT 8.6's parser has no layer for.
_UNSUPPORTED = re.compile(
    r"Bernoulli|BitShift|Compress|.*Integer|DFT|Det|DynamicQuantizeLinear|Max(RoiPool|Unpool)|Multinomial|Optional.*"
    r"|QLinear.*|.*Sequence(?<!ReverseSequence).*|STFT|StringNormalizer|TfIdfVectorizer|Unique"
)
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16)


def tensor_types(model: onnx.ModelProto) -> dict[str, int]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = (*graph.input, *graph.value_info, *graph.output)
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    return types | {tensor.name: tensor.data_type for tensor in graph.initializer}


def tensor_shapes(model: onnx.ModelProto) -> dict[str, tuple[int, ...]]:
    """A side that is not fixed is 0."""
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    values = (*graph.input, *graph.value_info, *graph.output)
    return {value.name: tuple(side.dim_value for side in value.type.tensor_type.shape.dim) for value in values}


def constants_of(model: onnx.ModelProto) -> dict[str, np.ndarray]:
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def attribute(node: onnx.NodeProto, name: str, default: int = 0) -> int:
    return next((attribute.i for attribute in node.attribute if attribute.name == name), default)


def is_grouped_conv(node: onnx.NodeProto) -> bool:
    return node.op_type == "Conv" and attribute(node, "group", 1) > 1


def readers_after_relu(model: onnx.ModelProto, layer: onnx.NodeProto) -> list[onnx.NodeProto]:
    """The nodes that read a layer's output, looking past a ReLU, which TensorRT fuses into the layer."""
    readers = [node for node in model.graph.node if layer.output[0] in node.input]
    return readers_after_relu(model, readers[0]) if [node.op_type for node in readers] == ["Relu"] else readers


def name_nodes(model: onnx.ModelProto) -> onnx.ModelProto:
    """In place. The FP16 and INT8 passes tell nodes by name, and look for weights among the initialisers."""
    seen = {""}
    for number, node in enumerate(list(model.graph.node)):
        node.name = f"{node.op_type}_{number}" if node.name in seen else node.name
        seen.add(node.name)
        if node.op_type == "Constant":
            model.graph.initializer.append(node.attribute[0].t)
            model.graph.initializer[-1].name = node.output[0]
            model.graph.node.remove(node)
    return model


def count_flops(model: onnx.ModelProto) -> int:
    """Of the convolutions and matrix products, with a multiplication and an addition counted as two."""
    shapes = tensor_shapes(model) | {tensor.name: tuple(tensor.dims) for tensor in model.graph.initializer}
    total = 0
    for node in model.graph.node:
        if node.op_type == "Conv":
            total += math.prod(shapes[node.output[0]]) * math.prod(shapes[node.input[1]][1:])
        elif node.op_type in ("MatMul", "Gemm"):
            total += math.prod(shapes[node.output[0]]) * shapes[node.input[0]][-1]
    return 2 * total


def check_operators(model: onnx.ModelProto) -> None:
    for node in model.graph.node:
        if _UNSUPPORTED.fullmatch(node.op_type):
            raise CheckError(f"TensorRT would refuse the graph: {node.op_type} {node.name} has no TensorRT layer")


def check_rules(model: onnx.ModelProto) -> None:
    if broken := list(violations(model)):
        raise CheckError(f"TensorRT would refuse or miscompile the graph: {'; '.join(broken[:5])}")


def violations(model: onnx.ModelProto) -> Iterator[str]:
    if model.ir_version > IR_VERSION:
        yield f"IR version {model.ir_version} is above {IR_VERSION}"
    for opset in model.opset_import:
        if opset.domain in ("", "ai.onnx") and opset.version > OPSET:
            yield f"opset {opset.version} is above {OPSET}"
    types = tensor_types(model)
    constants = constants_of(model)
    dequantised = {node.output[0] for node in model.graph.node if node.op_type == "DequantizeLinear"}
    for node in model.graph.node:
        inputs = [types.get(name) for name in node.input]
        rules = {
            "is not a standard ONNX operator": node.domain not in ("", "ai.onnx"),
            "works on uint8, which may only be cast": TensorProto.UINT8 in inputs and node.op_type != "Cast",
            "casts an integer to uint8": (
                node.op_type == "Cast" and attribute(node, "to") == TensorProto.UINT8 and inputs[0] not in _FLOATS
            ),
            "resizes with antialiasing": node.op_type == "Resize" and attribute(node, "antialias"),
            "mixes FP16 and FP32 inputs": node.op_type != "Resize" and set(_FLOATS) <= set(inputs),
            "is a depthwise INT8 convolution with a float output, which TensorRT 8.6 cannot build": (
                is_grouped_conv(node)
                and node.input[0] in dequantised
                and any(reader.op_type != "QuantizeLinear" for reader in readers_after_relu(model, node))
            ),
        }
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            rules |= _quantisation_rules(model, node, inputs, constants)
        yield from (f"{node.op_type} {node.name} {rule}" for rule, broken in rules.items() if broken)


def _quantisation_rules(
    model: onnx.ModelProto, node: onnx.NodeProto, inputs: list[int | None], constants: dict[str, np.ndarray]
) -> dict[str, bool]:
    rules = {
        "has a zero point other than 0": any(np.any(constants[name]) for name in node.input[2:]),
        "dequantises an INT32 bias": inputs[0] == TensorProto.INT32,
        "is FP16, which needs opset 19": TensorProto.FLOAT16 in inputs,
    }
    if node.op_type == "QuantizeLinear":
        per_channel, weight = constants[node.input[1]].size > 1, constants.get(node.input[0])
        readers = [other for other in model.graph.node if node.output[0] in other.input] if per_channel else []
        layers = [other for reader in readers for other in model.graph.node if reader.output[0] in other.input]
        output_axis = int(any(layer.op_type == "ConvTranspose" for layer in layers))
        rules |= {
            "scales an activation by channel": per_channel and weight is None,
            "scales weights off their output axis": (
                per_channel and weight is not None and attribute(node, "axis", 1) != output_axis
            ),
            "quantises a scalar constant": weight is not None and weight.size == 1,
        }
    return rules
