import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from commands import report, run
from runtime import UNKNOWN, Classifier
from runtime.folder import CALIBRATION, GATE, ModelFolder
from runtime.media.generated import encode_generated
from runtime.media.images import read_image, write_image
from train.classification.elm import FILTERS, REACH, ElmLrf, otsu
from train.classification.trainer import ridge

KINDS = {"=upright": (2, 9), "层状 bedded": (9, 2), "plain": (4, 4)}


def grain(kind, rng):
    noise = cv2.blur(rng.standard_normal((96, 96)), KINDS[kind])
    return (rng.uniform(0.5, 1.2) * (110 + 25 * noise / noise.std())).clip(0, 255).astype(np.uint8)[..., None]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("kinds"), np.random.default_rng(0)
    for split, count in (("train", 20), ("test", 8)):
        for kind in KINDS:
            for number in range(count):
                write_image(folder / split / kind / f"{number}.png", grain(kind, rng))
    return folder


@pytest.fixture(scope="module", params=["default", "paper"])
def classifier(data, tmp_path_factory, request):
    path = tmp_path_factory.mktemp("models") / request.param
    run("coal-train", "classifier", data, "-o", path, "--preset", request.param)
    return path


@given(st.integers(0, 1000))
def test_otsu_agrees_with_opencv(seed):
    rng = np.random.default_rng(seed)
    picture = rng.normal(rng.uniform(30, 220, 2)[rng.integers(2, size=(32, 32))], 9).clip(0, 255).astype(np.uint8)
    ours = otsu(torch.from_numpy(picture)[None, None].float())[0, 0].numpy()
    assert np.mean(ours == cv2.threshold(picture, 0, 1, cv2.THRESH_OTSU)[1]) > 0.999


def test_the_papers_filters_and_pooling():
    network, frame = ElmLrf((12, 12, 1), 2, None, False), torch.randint(256, (1, 12, 12, 1), dtype=torch.uint8)
    filters = network.filters.weight.flatten(1)
    assert torch.allclose(filters.T @ filters, torch.eye(16), atol=1e-5)
    maps = network.filters(frame.permute(0, 3, 1, 2) / 255)[0]
    corner = maps[:, : REACH + 1, : REACH + 1].square().sum((1, 2)).sqrt()
    assert torch.allclose(network.features(frame).view(9, 9, FILTERS)[0, 0], corner, atol=1e-4)


@pytest.mark.parametrize("shape", [(30, 8), (8, 30)])
def test_both_closed_forms_agree_with_scikit_learn(shape):
    features, labels = torch.randn(shape, generator=torch.Generator().manual_seed(0)), torch.arange(shape[0]) % 3
    expected = Ridge(1 / 0.2, fit_intercept=False).fit(features, np.eye(3)[labels]).coef_.T
    assert np.allclose(ridge(features, labels, 3, 0.2), expected, atol=1e-4)


def test_from_python(classifier, data):
    with Classifier(classifier) as model:
        result = model(read_image(data / "train" / "plain" / "0.png"))
        assert (result.status, result.label, model.classes[result.index]) == ("ok", "plain", "plain")
        assert result.scores.sum() == pytest.approx(1)
        dark = model(np.zeros((480, 640, 3), np.uint8))
        assert (dark.status, dark.label, dark.index, dark.scores.any()) == ("dark", None, UNKNOWN, False)


def test_through_the_commands(classifier, data, tmp_path):
    figures = report("coal-run", "evaluate", classifier, data, "-o", tmp_path / "report")
    assert figures["pictures"] == 24
    assert figures["accuracy"] > (0.9 if classifier.name == "default" else 0.3)
    run("coal-run", "predict", classifier, data / "train" / "层状 bedded", "-o", tmp_path / "out")
    assert json.loads((tmp_path / "out" / "results.jsonl").read_bytes().splitlines()[0])["label"] == "层状 bedded"
    assert report("coal-run", "conformance", classifier, "--seconds", 0.3, "--budget-ms", 1000)["passed"]


@pytest.mark.parametrize("target", ["cpu", "tensorrt-rtx"])
@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_builds(classifier, tmp_path, precision, target):
    if target != "cpu":
        pytest.importorskip("tensorrt_rtx")
    model, card = shutil.copytree(classifier, tmp_path / "model"), () if target == "cpu" else ("--sm", 86)
    built = report("coal-export", "build", model, "--precision", precision, "--target", target, *card)
    assert built["gate"]["score_drift"] < 0.05


def test_generated_pictures_teach_but_never_check(data, tmp_path):
    mixed, rng = shutil.copytree(data, tmp_path / "mixed"), np.random.default_rng(1)
    for number in range(20):
        (mixed / ("train", "test")[number % 2] / "plain" / f"0{number}.png").write_bytes(
            encode_generated(grain("plain", rng))
        )
    for name, source in (("with", mixed), ("without", data)):
        run("coal-train", "classifier", source, "-o", tmp_path / name)
    with_them, without = (ModelFolder(tmp_path / name) for name in ("with", "without"))
    assert with_them.manifest.training["pictures"] == 70
    for name in (CALIBRATION, GATE):
        assert np.array_equal(with_them.samples(name)["frames"], without.samples(name)["frames"])
    assert report("coal-run", "evaluate", tmp_path / "with", mixed)["pictures"] == 24


def test_one_class_is_too_few(data, tmp_path):
    assert "2 or more" in run("coal-train", "classifier", data / "train" / "plain", "-o", tmp_path / "m", code=2).stderr
