"""One suite for every architecture: train, export, run, and build real engines."""

import shutil

import onnx
import pytest
import torch

from commands import report, run
from export.engine import build_engine
from export.graph.rules import violations
from export.precision.fp16 import risky_layers, to_half
from export.precision.int8 import Quantiser
from runtime import Segmenter
from runtime.folder import CALIBRATION, GRAPH, ModelFolder, graph_name
from runtime.models import open_model
from train.segmentation.graph import SegmenterGraph, create_segmenter, likeliest
from train.settings import INSPECTORS, SEGMENTERS


@pytest.fixture(scope="module")
def train(faces, tmp_path_factory):
    folder = tmp_path_factory.mktemp("architectures")

    def train(task, arch):
        if not (model := folder / f"{task}-{arch}").exists():
            data = faces if task == "segmenter" else faces / "train" / "images"
            options = ["--epochs", 6 if task == "segmenter" else 1, "--encoder-weights", "none", "--arch", arch]
            options += [] if "paper" in arch else ["--size", "75x53"]
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr("train.inspection.ganomaly.paper_training._BATCH", 8)
                patch.setattr("train.inspection.ganomaly.paper_training._PAPER_FRAMES", 80)
                run("coal-train", task, data, "-o", model, *options)
        return model

    return train


@pytest.fixture(params=[("segmenter", a) for a in SEGMENTERS] + [("inspector", a) for a in INSPECTORS], ids="-".join)
def trained(request, train):
    return train(*request.param)


def test_it_runs_folded(trained, face):
    with open_model(trained, backend="cpu") as model:
        result = model(face[0])
    assert result.status == "ok"
    assert (result.mask if isinstance(model, Segmenter) else result.heatmap).shape == face[1].shape
    assert "BatchNormalization" not in {node.op_type for node in onnx.load(trained / GRAPH).graph.node}


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_tensorrt_rtx_builds_a_real_engine(trained, precision):
    pytest.importorskip("tensorrt_rtx")
    model, frames = onnx.load(trained / GRAPH), ModelFolder(trained).samples(CALIBRATION)["frames"][:4]
    if precision == "fp16":
        model = to_half(model, risky_layers(model, frames))
    else:
        quantiser = Quantiser(model, frames, for_engine=True)
        model = quantiser.graph({node.name for node in quantiser.layers})
    assert not list(violations(model))
    engine, _ = build_engine(model.SerializeToString(), "tensorrt-rtx", precision, sm=86)
    assert len(engine) > 10_000


@pytest.mark.parametrize("arch", SEGMENTERS)
@pytest.mark.parametrize("size", [(212, 320), (32, 32)])
def test_any_input_size(arch, size):
    mask, _ = SegmenterGraph(create_segmenter(arch, 1, 12)).eval()(torch.zeros(1, *size, 1, dtype=torch.uint8))
    assert mask.shape == (1, *size)


@pytest.mark.parametrize("classes", [2, 3, 4, 5, 6])
def test_the_decision_is_the_argmax(classes):
    logits = torch.randn(2, classes, 9, 7, generator=torch.manual_seed(0), dtype=torch.float64)
    enlarged = torch.nn.functional.interpolate(logits, (30, 20), mode="bilinear")
    assert torch.equal(likeliest(logits, enlarged.shape[2:]).long(), enlarged.argmax(1))


def test_pruning_removes_layers_and_the_newest_level_runs(train, tmp_path):
    model = shutil.copytree(train("segmenter", "r2unetpp"), tmp_path / "model")
    graphs = [onnx.load(model / graph_name(level)).graph for level in (1, 2, 3, None)]
    # A stem, a head, and four convolutions in each node of the level's triangle.
    assert [sum(node.op_type == "Conv" for node in graph.node) for graph in graphs] == [14, 26, 42, 62]
    command = "coal-export", "build", model, "--precision", "fp32", "--target", "cpu"
    for level, expected in ((1, 1), (3, 3), (1, 1), (4, None)):
        run(*command, "--level", level)
        assert Segmenter(model, "cpu").build.level == expected
    best = max(made.gate["miou"] for made in ModelFolder(model).builds())
    assert report(*command, "--budget-ms", 1000)["gate"]["miou"] >= best
    assert "no build fits" in run(*command, "--budget-ms", 1e-4, code=1).stderr


def test_only_nested_networks_have_levels(model):
    assert "has no level 1" in run("coal-export", "build", model, "--level", 1, code=2).stderr
