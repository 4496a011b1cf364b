import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from export.graph.rules import is_grouped_conv, readers_after_relu, violations
from export.precision.equalise import equalise
from export.precision.fp16 import open_simulation, risky_layers, to_half
from export.precision.int8 import Quantiser
from runtime.build_checks import run_frames
from runtime.folder import CALIBRATION, GRAPH, ModelFolder

FRAMES = np.full((1, 1, 2, 1), 1, np.uint8)


def graph(body, output="float", opset=17, ir=8):
    header = f'<ir_version: {ir}, opset_import: ["" : {opset}]> g (uint8[1,1,2,1] frame) => ({output}[1,1,2,1] y)'
    model = onnx.parser.parse_model(f"{header} {body}")
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def test_the_simulation_rounds_after_every_layer():
    model = graph("<float big = {2048}> { x = Cast<to=1>(frame)\n a = Add(x, big)\n y = Sub(a, big) }")
    assert run_frames(open_simulation(model), FRAMES)["y"].max() == 1
    assert run_frames(open_simulation(to_half(model)), FRAMES)["y"].max() == 0  # FP16 has no 2049


def test_layers_that_overflow_only_on_a_saturated_frame_stay_fp32():
    model = graph("<float k = {400}> { x = Cast<to=1>(frame)\n r = Relu(x)\n a = Mul(r, k)\n y = Div(a, k) }")
    risky, white = risky_layers(model, FRAMES), FRAMES * 255
    assert risky == ["a", "y"]
    assert np.isinf(run_frames(open_simulation(to_half(model)), white)["y"]).all()
    assert (run_frames(open_simulation(to_half(model, risky)), white)["y"] == 255).all()
    assert not list(violations(to_half(model, risky)))


QUANTISE = "{ x = Cast<to=1>(frame)\n q = QuantizeLinear(x, s, z)\n y = DequantizeLinear(q, s, z) }"


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (graph("{ y = Cast<to=1>(frame) }", opset=19), "opset 19"),
        (graph("{ y = Cast<to=1>(frame) }", ir=10), "IR version"),
        (graph("{ t = Identity(frame)\n y = Cast<to=1>(t) }"), "works on uint8"),
        (graph("{ i = Cast<to=6>(frame)\n y = Cast<to=2>(i) }", "uint8"), "integer to uint8"),
        (graph("{ a = Cast<to=1>(frame)\n b = Cast<to=10>(frame)\n y = Add(a, b) }"), "mixes FP16 and FP32"),
        (graph("<float[4] s = {1,1,1,1}> { x = Cast<to=1>(frame)\n y = Resize<antialias=1>(x, , s) }"), "antialias"),
        (graph("<float s = {1}, int8 z = {3}> " + QUANTISE), "zero point"),
        (graph("<float s = {1}, uint8 z = {0}> " + QUANTISE), "works on uint8"),
        (graph("<float[2] s = {1,2}, int8[2] z = {0,0}> " + QUANTISE), "activation by channel"),
    ],
)
def test_each_graph_rule(model, cause):
    assert cause in " ".join(violations(model))


@pytest.fixture(scope="module")
def quantise(segmenter):
    def quantise(for_engine):
        quantiser = Quantiser(
            onnx.load(segmenter / GRAPH), ModelFolder(segmenter).samples(CALIBRATION)["frames"], for_engine
        )
        return quantiser.graph({node.name for node in quantiser.layers})

    return quantise


@pytest.mark.parametrize("fixture", ["segmenter", "inspector"])
def test_equalising_changes_the_weights_and_not_the_outputs(request, fixture):
    folder = ModelFolder(request.getfixturevalue(fixture))
    model, frames = onnx.load(folder.path / GRAPH), folder.samples(CALIBRATION)["frames"][:4]
    even = equalise(model, frames)
    assert sum(a != b for a, b in zip(model.graph.initializer, even.graph.initializer, strict=False)) > 40
    before, after = (run_frames(open_simulation(graph), frames) for graph in (model, even))
    for name in before.keys() - {"mask"}:
        np.testing.assert_allclose(after[name], before[name], atol=1e-3)


def test_an_engines_int8_leaves_conv_add_and_relu_together(quantise):
    model = quantise(for_engine=True)
    producers = {node.output[0]: node.op_type for node in model.graph.node}
    assert not list(violations(model))
    for node in model.graph.node:
        sources = [producers.get(name) for name in node.input]
        if node.op_type == "Conv":
            assert sources == ["DequantizeLinear", "DequantizeLinear", None][: len(sources)]
        assert node.op_type != "Relu" or sources != ["DequantizeLinear"]
    adds = [{producers.get(name) for name in node.input} for node in model.graph.node if node.op_type == "Add"]
    assert {"Conv", "DequantizeLinear"} in adds


def test_the_cpus_int8_cannot_saturate_on_avx2_and_is_not_for_tensorrt(quantise):
    model = quantise(for_engine=False)
    weights = [numpy_helper.to_array(t) for t in model.graph.initializer if t.data_type == TensorProto.INT8]
    assert 2 * 255 * max(int(np.abs(weight).max()) for weight in weights) <= 2**15 - 1
    assert "INT32 bias" in " ".join(violations(model))


def test_an_inspectors_frame_mean_is_summed_in_fp32(inspector):
    model, frames = onnx.load(inspector / GRAPH), ModelFolder(inspector).samples(CALIBRATION)["frames"][:2]
    frame_mean = next(node.name for node in model.graph.node if node.op_type == "ReduceMean")
    assert frame_mean in risky_layers(model, frames)


def test_a_depthwise_layer_before_a_float_one_stays_float_in_an_engine(segmenter):
    model = onnx.load(segmenter / GRAPH)
    quantiser = Quantiser(model, ModelFolder(segmenter).samples(CALIBRATION)["frames"][:2], for_engine=True)
    (after_depthwise,) = readers_after_relu(model, next(filter(is_grouped_conv, model.graph.node)))
    layers = {node.name for node in quantiser.layers} - {after_depthwise.name}
    assert "depthwise INT8" in " ".join(violations(quantiser.graph(layers, buildable=False)))
    assert not list(violations(quantiser.graph(layers)))
