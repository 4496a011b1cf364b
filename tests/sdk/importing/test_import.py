import subprocess
import sys

import numpy as np
import onnx
import pytest
import segmentation_models_pytorch as smp
import torch
import torchvision
from torch import nn

from commands import report, run
from export.graph.foreign import IMAGENET_MEAN, IMAGENET_STD
from runtime import Segmenter
from runtime.folder import ModelFolder
from runtime.frames import prepare
from runtime.media.images import find_files, read_image
from sdk.importing import import_network
from train.segmentation.graph import load_graph

CLASSES = "--classes", "coal,rock,shadow"
OURS = "--mean", 114, "--std", 58, "--range", 255, "--bgr"
pytestmark = pytest.mark.filterwarnings("ignore")


def export(network, path, size=(96, 64), **options):
    torch.onnx.export(network.eval(), (torch.zeros(1, 3, *size[::-1]),), path, **({"dynamo": False} | options))
    return path


class Ending(nn.Module):
    def __init__(self, network, end=lambda logits: logits):
        super().__init__()
        self.network, self.end = network, end

    def forward(self, x):
        return self.end(self.network(x)[0])


@pytest.fixture(scope="module")
def network(segmenter):
    return load_graph(ModelFolder(segmenter)).network


@pytest.fixture(scope="module")
def file(network, tmp_path_factory):
    return export(Ending(network), tmp_path_factory.mktemp("onnx") / "net.onnx")


def lively(network, photos):
    """With random weights and default statistics, every pixel would get the same class."""
    x = torch.stack([as_input(read_image(path)) for path in photos[:8]])
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        network.train()(x)
    return network.eval()


def as_input(frame):
    rgb = prepare(frame, np.empty((64, 96, 3), np.uint8))[..., ::-1] / 255
    return torch.from_numpy((rgb - IMAGENET_MEAN) / IMAGENET_STD).float().permute(2, 0, 1)


LIBRARIES = {
    "smp": lambda: smp.DeepLabV3Plus("mobilenet_v2", encoder_weights=None, classes=3),
    "torchvision": lambda: torchvision.models.segmentation.lraspp_mobilenet_v3_large(
        weights_backbone=None, num_classes=3
    ),
}


@pytest.mark.parametrize(
    ("library", "how"), [("smp", "module"), ("smp", "dynamic, opset 13"), ("torchvision", "dynamo")]
)
def test_real_libraries_networks_give_their_own_masks(faces, tmp_path, library, how):
    torch.manual_seed(0)
    photos = faces / "train" / "images"
    network = lively(LIBRARIES[library](), find_files(photos))
    if how == "module":
        import_network(network, photos, ["a", "b", "c"], tmp_path / "model", size=(96, 64))
    else:
        dynamic = {"opset_version": 13, "input_names": ["x"], "dynamic_axes": {"x": {0: "n", 2: "h", 3: "w"}}}
        path = export(network, tmp_path / "net.onnx", **({"dynamo": True} if how == "dynamo" else dynamic))
        run("coal-export", "import", path, "--data", photos, *CLASSES, "--size", "96x64", "-o", tmp_path / "model")
    model = Segmenter(tmp_path / "model", "cpu")
    frames = [prepare(read_image(path), np.empty((64, 96, 3), np.uint8)) for path in find_files(photos)[:10]]
    with torch.no_grad():
        logits = network(torch.stack([as_input(frame) for frame in frames]))
    expected = (logits["out"] if library == "torchvision" else logits).argmax(1).numpy()
    assert np.bincount(expected.ravel()).max() < 0.9 * expected.size
    assert np.mean([model(frame).mask for frame in frames] == expected) > 0.999
    assert "BatchNormalization" not in {
        node.op_type for node in onnx.load(tmp_path / "model" / "model.onnx").graph.node
    }


def test_an_import_is_an_ordinary_model_and_needs_no_torch(file, faces, segmenter, tmp_path):
    words = ["import", file, "--data", faces, *CLASSES, *OURS, "-o", model := tmp_path / "model"]
    script = "import sys; sys.modules['torch'] = None; from sdk.commands.coal_export import main; main()"
    assert "miou" in subprocess.check_output([sys.executable, "-c", script, *map(str, words)], text=True)
    own, imported = (report("coal-run", "evaluate", one, faces)["miou"] for one in (segmenter, model))
    assert imported == pytest.approx(own, abs=0.002)
    for precision in ("fp16", "int8"):
        run("coal-export", "build", model, "--precision", precision, "--target", "tensorrt-rtx", "--sm", 86)
    run("coal-run", "conformance", model, "--backend", "cpu", "--seconds", 1, "--fps", 2, "--budget-ms", 5000)
    assert "--teacher" in run("coal-train", "segmenter", faces, "--from", model, "-o", tmp_path / "m", code=2).stderr


def enlarged(logits):
    return nn.functional.interpolate(logits, scale_factor=4, mode="bilinear")


@pytest.mark.parametrize(
    "end",
    [
        lambda logits: enlarged(logits).softmax(1),
        lambda logits: enlarged(logits).argmax(1).to(torch.uint8),
        lambda logits: enlarged(logits).argmax(1, keepdim=True).clamp(max=2),
        lambda logits: logits.permute(0, 2, 3, 1),
    ],
    ids=["probabilities", "argmax", "indices", "channels last"],
)
def test_each_kind_of_output(network, faces, segmenter, tmp_path, end):
    path = export(Ending(network, end), tmp_path / "net.onnx")
    run("coal-export", "import", path, "--data", faces, *CLASSES, *OURS, "-o", tmp_path / "model")
    frame = read_image(faces / "val" / "images" / "000.jpg")
    own, imported = (Segmenter(one, "cpu")(frame) for one in (segmenter, tmp_path / "model"))
    assert np.mean(own.mask == imported.mask) > 0.999
    assert 0.8 < imported.confidence.mean() <= 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--classes", "rock,coal,shadow", *OURS), "--classes coal,rock,shadow"),
        ((*CLASSES, "--range", 255, "--mean", 0, "--std", 1), "scaling"),
    ],
)
def test_a_score_near_chance_names_the_likely_cause(file, faces, tmp_path, options, cause):
    assert cause in run("coal-export", "import", file, "--data", faces, *options, "-o", tmp_path / "m", code=1).stderr
    assert not (tmp_path / "m").exists()


def test_what_cannot_be_imported_is_named(file, faces, tmp_path):
    def refusal(path, *options, code=2):
        return run(
            "coal-export", "import", path, "--data", faces, *(options or CLASSES), "-o", tmp_path / "m", code=code
        ).stderr

    assert "2 classes are named" in refusal(file, "--classes", "coal,rock")
    assert "takes only 96x64" in refusal(file, *CLASSES, "--size", "64x64")
    assert "not an ONNX file" in refusal(faces / "classes.txt")
    graph = """<ir_version: 8, opset_import: ["" : 17]> g (float[1,3,8,8] x) => (float[1,3,8,8] y) {
        [pool] small, places = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
        [widen] y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(small, places) }"""
    onnx.save(onnx.parser.parse_model(graph), tmp_path / "unpool.onnx")
    assert "widen has no TensorRT layer" in refusal(tmp_path / "unpool.onnx", code=1)
    onnx.save(onnx.load(file), tmp_path / "outer.onnx", save_as_external_data=True, location="weights.bin")
    model = onnx.load(tmp_path / "outer.onnx", load_external_data=False)
    for tensor in (tensor for tensor in model.graph.initializer if tensor.external_data):
        tensor.external_data[0].value = "../weights.bin"
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "net.onnx").write_bytes(model.SerializeToString())
    assert "beside it" in refusal(tmp_path / "inner" / "net.onnx")


def test_classes_are_renamed_and_builds_stay(model):
    key = report("coal-export", "build", model, "--target", "cpu")["key"]
    assert "3 different names" in run("coal-export", "rename", model, "--classes", "a,A,b", code=2).stderr
    run("coal-export", "rename", model, "--classes", "煤,岩,阴影")
    renamed = Segmenter(model, "cpu", "fp16")
    assert (renamed.classes, renamed.build.key) == (["煤", "岩", "阴影"], key)
