"""`pytest -m gpu`: the commands train and sample on the GPU, in mixed precision, and what they write runs on a CPU."""

import numpy as np
import pytest
import torch

from commands import report, run
from runtime import Inspector
from runtime.folder import ModelFolder
from runtime.media.images import find_files, read_image, write_image
from train.settings import GENERATORS, INSPECTORS, SEGMENTERS

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="torch has no GPU")]


def train(*arguments):
    assert "Training runs on the GPU" in run("coal-train", *arguments).output


@pytest.mark.parametrize("arch", SEGMENTERS)
def test_a_segmenter_learns(faces, tmp_path, arch):
    model = tmp_path / "model"
    train("segmenter", faces, "-o", model, "--arch", arch, "--size", "96x64", "--epochs", 60)
    assert report("coal-run", "evaluate", model, faces, "--backend", "cpu")["miou"] > 0.7


@pytest.mark.parametrize("arch", INSPECTORS)
def test_an_inspector_scores_on_a_cpu_as_it_did_on_the_gpu(faces, tmp_path, arch):
    model, photos = tmp_path / "model", faces / "train" / "images"
    train("inspector", photos, "-o", model, "--arch", arch, "--epochs", 3)
    with Inspector(model, "cpu") as inspector:
        scores = [inspector(read_image(path)).score for path in find_files(photos)]
    assert min(scores) <= ModelFolder(model).manifest.thresholds["typical"] <= max(scores)


@pytest.mark.parametrize("arch", GENERATORS)
def test_a_generator_samples_the_same_picture_from_the_same_seed(tmp_path, arch):
    rng, by_folder = np.random.default_rng(0), arch in ("gmm-dcgan", "dcgan", "gan")
    for name, level in (("coal", 50), ("rock", 170)):
        for file in (f"{name}/{number}.png" for number in range(8)) if by_folder else [f"{name}.png"]:
            write_image(tmp_path / "photos" / file, rng.normal(level, 12, (48, 64, 1)).astype(np.uint8))
    options = "--arch", arch, "--iterations", 20, "--no-binarise"
    train("generator", tmp_path / "photos", "-o", tmp_path / "model", *options)
    drawn = []
    for out in (tmp_path / "first", tmp_path / "again"):
        run("coal-train", "sample", tmp_path / "model", "-o", out, "--count", 4)
        drawn.append([read_image(path) for name in ("coal", "rock") for path in find_files(out / name)])
    assert len(drawn[0]) == 4
    assert not np.array_equal(drawn[0][0], drawn[0][-1])
    np.testing.assert_array_equal(*drawn)
