import errno
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from commands import contents, report, run
from export.build import build_model
from export.publish import publish
from export.target import Target
from runtime import Inspector, Segmenter
from runtime.backends import cuda
from runtime.folder import BUILDS, GRAPH, MANIFEST, ModelFolder, hash_files, seal
from runtime.media.images import write_image

without_gpu = pytest.mark.skipif(cuda.gpu_present(), reason="needs a machine without a GPU")


def build(model, precision, *more, code=0):
    arguments = "coal-export", "build", model, "--precision", precision, "--target", "cpu", *more
    return run(*arguments, code=code) if code else report(*arguments)


@without_gpu
def test_auto_without_tensorrt_says_that_no_engine_was_built(model):
    output = run("coal-export", "build", model, "--precision", "fp16").stdout
    assert "No engine was built" in output
    assert "--target tensorrt" in output
    (made,) = report("coal-export", "info", model)["builds"]
    assert made["gate"]["pixel_agreement"] >= 0.995
    assert made["precision"] == "fp16"


def test_a_missing_tensorrt_fails_when_asked_for(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    assert "cannot be imported" in run("coal-export", "build", model, "--target", "tensorrt", code=2).stderr
    assert not (model / BUILDS).exists()


@without_gpu
def test_an_engine_built_blind_is_said_to_be_so_and_does_not_stop_the_cpu(model):
    pytest.importorskip("tensorrt_rtx")
    command = "coal-export", "build", model, "--target", "tensorrt-rtx", "--sm"
    assert "for SM 89; built without that GPU, and never run" in run(*command, 89).stdout
    assert "cannot build for SM 87" in run(*command, 87, code=2).stderr
    assert Segmenter(model).backend == "cpu"


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("fixture", ["segmenter", "inspector"])
def test_the_gate_fails_a_damaged_graph_and_leaves_the_folder(request, tmp_path, fixture, precision):
    model = shutil.copytree(request.getfixturevalue(fixture), tmp_path / "model")
    graph, manifest = onnx.load(model / GRAPH), ModelFolder(model).manifest
    for tensor in [tensor for tensor in graph.graph.initializer if len(tensor.dims) == 4][5:8]:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor)[::-1], tensor.name))
    onnx.save(graph, model / GRAPH)
    hashes = manifest.files | hash_files({GRAPH: (model / GRAPH).read_bytes()})
    (model / MANIFEST).write_bytes(seal(replace(manifest, files=hashes)))
    before = contents(model)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("export.precision.int8._FLOAT_COUNTS", (0,))
        message = build(model, precision, code=1).stderr
    assert "%" in message
    assert "To go on" in message
    assert contents(model) == before


def test_int8_keeps_accuracy_and_is_reused(model, faces):
    made = build(model, "int8")
    scores = [
        report("coal-run", "evaluate", model, faces, "--backend", "cpu", "--precision", p) for p in ("fp32", "int8")
    ]
    assert [score["precision"] for score in scores] == ["fp32", "int8"]
    assert scores[1]["miou"] > scores[0]["miou"] - 0.015
    assert (made["reused"], build(model, "int8")["reused"]) == (False, True)
    assert not build(model, "int8", "--calibration", faces / "train" / "images")["reused"]


def test_blank_calibration_frames_are_refused(model, tmp_path):
    for index in range(8):
        write_image(tmp_path / "night" / f"{index}.png", np.zeros((64, 64), np.uint8))
    assert "has 0 frames" in build(model, "int8", "--calibration", tmp_path / "night", code=2).stderr


def test_an_inspectors_threshold_is_stored_with_each_build(inspector, belt, tmp_path):
    model = shutil.copytree(inspector, tmp_path / "model")
    made = build(model, "int8", "--calibration", belt / "normal.mp4")
    quantised, trained = Inspector(model, "cpu", "int8").threshold, Inspector(model, "cpu", "fp32").threshold
    assert made["threshold"] == quantised != trained
    assert quantised == pytest.approx(trained, rel=0.1)
    assert set(made["gate"]) == {"judged", "score_drift", "flipped"}


@pytest.mark.parametrize(("speed_up", "cpu", "picked"), [(2, None, "int8"), (0.9, None, "fp32"), (2, "other", "fp32")])
def test_auto_takes_the_fastest_build_that_passed_on_this_cpu(model, speed_up, cpu, picked):
    made, _ = build_model(ModelFolder(model), "fp32", Target())
    shutil.rmtree(model / BUILDS)
    made = replace(made, precision="int8", speed_up=speed_up, cpu=cpu or made.cpu)
    publish(model, made, {GRAPH: (model / GRAPH).read_bytes()})
    assert Segmenter(model, "cpu").precision == picked


def test_a_damaged_build_is_named_and_built_again(model):
    path = model / BUILDS / build(model, "fp16")["key"] / GRAPH
    path.write_bytes(b"")
    assert str(path) in run("coal-export", "info", model, code=2).stderr
    assert not build(model, "fp16")["reused"]


def test_builds_at_once_and_after_a_kill(model):
    (model / BUILDS / ".staged-by-a-killed-build").mkdir(parents=True)
    assert not ModelFolder(model).builds()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: build_model(ModelFolder(model), "fp32", Target(), force=True), range(3)))
    assert len([path for path in (model / BUILDS).iterdir() if path.is_dir()]) == 1
    assert Segmenter(model, "cpu").build.files


def test_a_full_disk_loses_nothing(model, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    build(model, "fp16")
    before = contents(model)
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in build(model, "fp16", "--force", code=2).stderr
    assert contents(model) == before


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_a_replacement_that_is_cut_short_leaves_a_build(model, monkeypatch, renames):
    key, own, done = build(model, "fp16")["key"], Path.rename, []

    def rename(path, target):
        if len(done) == renames:
            raise KeyboardInterrupt
        done.append(own(path, target))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", rename)
        build_model(ModelFolder(model), "fp16", Target(), force=True)
    assert Segmenter(model, "cpu", "fp16").build.key == key
    build(model, "fp16", "--force")
    assert [path.name for path in (model / BUILDS).iterdir() if path.is_dir()] == [key]
