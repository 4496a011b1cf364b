"""Reading an ONNX file from another tool, and fixing what it leaves open."""

from __future__ import annotations

import tempfile
from pathlib import Path

import onnx
from onnx import TensorProto, external_data_helper

from runtime.backends.cpu import import_onnxruntime
from runtime.errors import InputError

_MAX_BYTES = 1_500_000_000  # a graph must fit in one 2 GB protobuf, with what is added to it


def read_graph(path: Path) -> onnx.ModelProto:
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {_MAX_BYTES / 1e9:g} GB")
    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
    except Exception as error:  # protobuf's own
        raise InputError(f"{path}: not an ONNX file ({error})") from error
    if not model.graph.node:
        raise InputError(f"{path}: not an ONNX file, or empty")
    outside = [one for one in model.graph.initializer if external_data_helper.uses_external_data(one)]
    for data in {path.parent / external_data_helper.ExternalDataInfo(one).location for one in outside}:
        if data.resolve().parent != path.parent.resolve() or not data.is_file():
            raise InputError(f"{path}: keeps its weights in {data}, which must be a file beside it")
        if data.stat().st_size > _MAX_BYTES:
            raise InputError(f"{data}: larger than the limit of {_MAX_BYTES / 1e9:g} GB")
    try:
        external_data_helper.load_external_data_for_model(model, str(path.parent))
    except (onnx.checker.ValidationError, ValueError) as error:
        raise InputError(f"{path}: its weights cannot be read ({error})") from error
    return model


def fix_input(model: onnx.ModelProto, size: tuple[int, int] | None) -> tuple[int, int, int, bool]:
    """Give every side of the input a value. Returns its channels, height and width, and whether it is NHWC."""
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [one for one in model.graph.input if one.name not in weights]
    tensor = inputs[0].type.tensor_type if len(inputs) == 1 else None
    if tensor is None or len(tensor.shape.dim) != 4 or tensor.elem_type != TensorProto.FLOAT:
        raise InputError("the network must have one input, a batch of FP32 pictures; export it in FP32")
    batch, *sides = (max(side.dim_value, 0) for side in tensor.shape.dim)
    if batch > 1:
        raise InputError(f"the network takes {batch} pictures at once; export it with a batch of 1, or a dynamic one")
    channels_last = sides[2] in (1, 3) and sides[0] not in (1, 3)
    channels, height, width = (sides[2], *sides[:2]) if channels_last else sides
    if size and any(fixed not in (0, wanted) for fixed, wanted in zip((width, height), size, strict=True)):
        raise InputError(f"the network takes only {width}x{height}; leave out --size, or export it at that size")
    width, height = size or (width, height)
    if not (width and height):
        raise InputError("the network takes any size; give the one that it was trained at, such as --size 512x288")
    if (channels := channels or 3) not in (1, 3):
        raise InputError(f"the network takes {channels} channels, and a camera gives 1 or 3")
    fixed_sides = (1, height, width, channels) if channels_last else (1, channels, height, width)
    for side, value in zip(tensor.shape.dim, fixed_sides, strict=True):
        side.dim_value = value
    kept = inputs[0].SerializeToString()
    del model.graph.input[:], model.graph.value_info[:], model.graph.output[1:]
    model.graph.input.add().ParseFromString(kept)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return channels, height, width, channels_last


def fold_constants(model: onnx.ModelProto) -> onnx.ModelProto:
    """ONNX Runtime's basic level uses only standard operators. It also folds batch normalisation."""
    ort = import_onnxruntime()
    options = ort.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC, 3
    with tempfile.TemporaryDirectory() as scratch:
        options.optimized_model_filepath = str(Path(scratch, "folded.onnx"))
        ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)
