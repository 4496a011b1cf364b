"""Explicit INT8 through ONNX Runtime's quantiser, with the layers that suffer most left in float."""

from __future__ import annotations

import copy
import logging
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QDQQuantizer, QuantType, create_calibrator

from export.graph.rules import IR_VERSION, is_grouped_conv, readers_after_relu
from export.precision.equalise import equalise
from export.precision.fp16 import open_simulation
from runtime.backends.cpu import CpuBackend
from runtime.build_checks import run_frames
from runtime.folder import Manifest
from runtime.models import checks_for

# Q/DQ only before each Conv lets TensorRT fuse Conv + Add + ReLU; the residual input shares the block's first pair.
_ENGINE_OPERATORS = ["Conv"]
_ENGINE_OPTIONS = {
    "WeightSymmetric": True,
    "ActivationSymmetric": True,
    "QuantizeBias": False,
    "AddQDQPairToWeight": True,
    "OpTypesToExcludeOutputQuantization": ["Conv"],
}
# ONNX Runtime leaves INT8 at every node that is not wrapped, so the CPU's form wraps more.
_CPU_OPERATORS = [
    "Conv",
    "Relu",
    "Add",
    "Mul",
    "Concat",
    "Resize",
    "MaxPool",
    "AveragePool",
    "GlobalAveragePool",
    "Sigmoid",
]
_PROBE_FRAMES = 4
_FLOAT_COUNTS = (0, 1, 2, 3, 5, 8, 12, 18, 27, 40)


class _Frames(CalibrationDataReader):
    def __init__(self, frames: np.ndarray) -> None:
        self._feeds = ({"frame": frame[None]} for frame in frames)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


@contextmanager
def _quiet() -> Iterator[None]:
    """The quantiser advises on the root logger about things that do not apply here."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


class Quantiser:
    """Calibrates once; then writes the graph with any choice of layers in INT8."""

    def __init__(self, model: onnx.ModelProto, frames: np.ndarray, for_engine: bool) -> None:
        self._model, self._for_engine = onnx.shape_inference.infer_shapes(model), for_engine
        self._operators = _ENGINE_OPERATORS if for_engine else _CPU_OPERATORS
        self.layers = _quantisable(self._model, self._operators)
        with tempfile.TemporaryDirectory() as scratch, _quiet():
            onnx.save(self._model, Path(scratch, "float.onnx"))
            calibrator = create_calibrator(Path(scratch, "float.onnx"), None, str(Path(scratch, "probed.onnx")))
            calibrator.collect_data(_Frames(frames))
            self._ranges = calibrator.compute_data()

    def graph(self, layers: Collection[str], buildable: bool = True) -> onnx.ModelProto:
        """A graph that only measures one layer's error need not be `buildable`."""
        if self._for_engine and buildable:
            layers = self._without_float_depthwise_outputs(layers)
        with _quiet():
            quantiser = QDQQuantizer(
                copy.deepcopy(self._model),
                per_channel=True,
                # AVX2 sums two u8 x s8 products in 16 bits, so the CPU's weights keep to 7 bits.
                reduce_range=not self._for_engine,
                weight_qType=QuantType.QInt8,
                activation_qType=QuantType.QInt8 if self._for_engine else QuantType.QUInt8,
                tensors_range=copy.deepcopy(self._ranges),
                nodes_to_quantize=[],
                nodes_to_exclude=[node.name for node in self._model.graph.node if node.name not in layers],
                op_types_to_quantize=self._operators,
                extra_options=_ENGINE_OPTIONS if self._for_engine else {"WeightSymmetric": True},
            )
            quantiser.quantize_model()
            quantiser.model.topological_sort()
        model = quantiser.model.model
        model.ir_version = IR_VERSION
        return model

    def _without_float_depthwise_outputs(self, layers: Collection[str]) -> set[str]:
        """TensorRT 8.6 has depthwise INT8 kernels only for an INT8 output, so any other such layer stays float."""
        kept = set(layers)
        for node in filter(is_grouped_conv, reversed(self.layers)):
            if any(reader.name not in kept for reader in readers_after_relu(self._model, node)):
                kept.discard(node.name)
        return kept


def _quantisable(model: onnx.ModelProto, operators: list[str]) -> list[onnx.NodeProto]:
    """The nodes from the first Conv to the last. Normalisation before them and the decision after stay float."""
    constants = {tensor.name for tensor in model.graph.initializer}
    after_conv: set[str] = set()
    before_conv: set[str] = set()
    for node in model.graph.node:
        if node.op_type == "Conv" or after_conv.intersection(node.input):
            after_conv.update(node.output)
    for node in reversed(model.graph.node):
        if node.op_type == "Conv" or before_conv.intersection(node.output):
            before_conv.update(node.input)
    return [
        node
        for node in model.graph.node
        if node.op_type in operators
        and (node.op_type == "Conv" or node.output[0] in after_conv & before_conv)
        and not (node.op_type in ("Add", "Mul") and constants.intersection(node.input))
    ]


def to_int8(
    model: onnx.ModelProto, manifest: Manifest, frames: np.ndarray, for_engine: bool
) -> tuple[onnx.ModelProto, list[str]]:
    """The INT8 graph, and the layers left in float: the fewest that bring its decisions close to the FP32 graph's."""
    quantiser = Quantiser(equalise(model, frames), frames, for_engine)
    expected = run_frames(CpuBackend(model.SerializeToString()), frames)
    probes = np.arange(len(frames))[:: max(1, len(frames) // _PROBE_FRAMES)]
    checks = checks_for(manifest)
    field = checks.dense_output

    def run(graph: onnx.ModelProto, frames: np.ndarray) -> dict[str, np.ndarray]:
        return run_frames(open_simulation(graph) if for_engine else CpuBackend(graph.SerializeToString()), frames)

    def with_activation(conv: onnx.NodeProto) -> set[str]:
        relus = (node.name for node in quantiser.layers if node.op_type == "Relu" and node.input[0] == conv.output[0])
        return {conv.name, *relus}

    def harm(conv: onnx.NodeProto) -> float:
        got = run(quantiser.graph(with_activation(conv), buildable=False), frames[probes])
        return float(np.mean(np.square(got[field] - expected[field][probes])))

    worst_first = sorted((node for node in quantiser.layers if node.op_type == "Conv"), key=harm, reverse=True)
    attempts = []
    # Past half of the layers it would no longer be an INT8 build.
    for count in (count for count in _FLOAT_COUNTS if count <= len(worst_first) // 2):
        spared = {name for conv in worst_first[:count] for name in with_activation(conv)}
        graph = quantiser.graph({node.name for node in quantiser.layers} - spared)
        attempts.append((checks.decision_error(expected, run(graph, frames)), count, graph))
        if attempts[-1][0] <= checks.int8_aim:
            break
    *_, graph = min(attempts, key=lambda attempt: attempt[:2])
    dequantised = {node.output[0] for node in graph.graph.node if node.op_type == "DequantizeLinear"}
    return graph, [
        node.name for node in graph.graph.node if node.op_type == "Conv" and node.input[1] not in dequantised
    ]
