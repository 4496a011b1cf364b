"""From real photos to a signed-off engine. Only the driver and the running of the engine are stand-ins."""

import shutil
import sys
from contextlib import closing

import cv2
import numpy as np
import pytest

import doubles
from commands import report
from runtime import Segmenter
from runtime.media.images import as_bgr, find_files, read_image
from runtime.media.video import VideoWriter


@pytest.fixture(scope="module")
def trained(public_data, train, tmp_path_factory):
    return train(public_data / "coal-gangue", tmp_path_factory.mktemp("job") / "model", "--epochs", 4)


def test_photos_to_a_signed_off_engine(trained, public_data, engines, binding, driver, monkeypatch, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", doubles.tensorrt_rtx(engines))
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    model = shutil.copytree(trained, tmp_path / "model")
    build = report("coal-export", "build", model, "--precision", "fp16")
    assert (build["target"], build["gate"]["judged"]) == ("tensorrt-rtx", "the engine")

    photos = [read_image(path) for path in find_files(public_data / "coal-gangue" / "val" / "images")]
    with Segmenter(model) as engine, Segmenter(model, "cpu", "fp32") as network:
        assert (engine.backend, engine.precision, driver.held > 0) == ("tensorrt-rtx", "fp16", True)
        masks, expected = ([one(photo).mask for photo in photos] for one in (engine, network))
    assert min(np.mean(mask == own) for mask, own in zip(masks, expected, strict=True)) > 0.995
    assert {index for mask in masks for index in np.unique(mask)} == {0, 1, 2}

    with closing(VideoWriter(tmp_path / "lumps.mp4", 2)) as video:
        for photo in photos:
            video.write(cv2.resize(as_bgr(photo), (1280, 720)))
    options = "--source", tmp_path / "lumps.mp4", "--seconds", 2, "--budget-ms", 2000
    figures = report("coal-run", "conformance", model, *options)
    assert (figures["passed"], figures["backend"], figures["decoder"]) == (True, "tensorrt-rtx", "software")
