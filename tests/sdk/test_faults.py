"""Damaged input, a disk that fails, and a kill in the middle of each command that writes."""

import json
import os
import resource
import shutil
import signal
import struct
import subprocess
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from commands import contents, report, run
from runtime import Segmenter
from runtime.folder import ModelFolder, seal
from runtime.media.images import find_files, read_image, write_image
from runtime.media.video import Video
from services import wait_for
from train.simulation.face import write_face_video

QUICK = "--size", "64x32", "--encoder-weights", "none"


def start(program, *arguments, limits=None):
    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        for kind, most in (limits or {}).items():
            resource.setrlimit(kind, (most, most))

    command = [Path(sys.executable).with_name(program), *map(str, arguments)]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=prepare, env=environment)


def refusal(process):
    """The one line of a command that ended as it should on bad input."""
    errors = process.communicate(timeout=120)[1]
    assert (process.returncode, "Traceback" in errors, errors.count("Error:")) == (2, False, 1), errors
    return errors.splitlines()[-1]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("视频 folder") / "工作面 face.mp4"
    write_face_video(path, 40, seed=0, width=256, height=144)
    return path


@pytest.fixture(scope="module")
def generator(faces, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "纹理 textures"
    run("coal-train", "generator", faces / "val" / "images" / "000.jpg", "-o", path, "--iterations", 2)
    return path


@pytest.fixture
def writers(segmenter, generator, faces, video):
    return {
        "predict": ("coal-run", "predict", segmenter, video),
        "frames": ("coal-train", "frames", video, "--every", 0.04),
        "sample": ("coal-train", "sample", generator, "--count", 40),
        "compose": ("coal-train", "compose", faces, "--count", 100),
        "segmenter": ("coal-train", "segmenter", faces, *QUICK, "--epochs", 1),
        "report": ("coal-run", "evaluate", segmenter, faces),
    }


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("name", ["predict", "frames", "sample", "compose"])
def test_a_stopped_command_leaves_whole_files_and_runs_again(writers, tmp_path, name, stop):
    output = tmp_path / "输出 out"
    process = start(*writers[name], "-o", output)
    wait_for(lambda: len(find_files(output)) > 4, 120)
    process.send_signal(stop)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode in (1, -signal.SIGKILL)
    before = len([read_image(path) for path in find_files(output)])
    for path in output.glob("*.jsonl"):
        assert [json.loads(line)["frame"] for line in path.read_bytes().splitlines()][:1] in ([], [0])
    run(*writers[name], "-o", output)
    assert len(find_files(output)) > before


def test_training_killed_while_replacing_a_model_keeps_it_and_resumes(faces, model):
    before, command = contents(model), ("coal-train", "segmenter", faces, "-o", model, *QUICK, "--epochs", 2)
    process = start(*command, "--overwrite")
    wait_for(model.with_name(f"{model.name}.training").joinpath("staged").exists, 120)
    process.kill()
    process.communicate()
    assert contents(model) == before
    assert "Resuming" in run(*command, "--overwrite").stderr
    assert ModelFolder(model).manifest.width == 64


def test_a_model_that_a_kill_left_set_aside_is_put_back(faces, model):
    before, workspace = contents(model), model.with_name(f"{model.name}.training")
    workspace.mkdir()
    model.rename(workspace / "previous")
    run("coal-train", "segmenter", faces, "-o", model, "--overwrite", "--classes", "too,few", code=2)
    assert contents(model) == before


@pytest.mark.parametrize("name", ["predict", "frames", "sample", "compose", "segmenter", "report"])
def test_a_full_disk_is_one_line_that_names_the_place(writers, tmp_path, name):
    process = start(*writers[name], "-o", tmp_path / "out", limits={resource.RLIMIT_FSIZE: 2000})
    assert str(tmp_path) in refusal(process)
    assert all(read_image(path).size for path in find_files(tmp_path))


@pytest.mark.parametrize("name", ["predict", "frames", "sample", "compose", "segmenter", "report"])
def test_a_place_that_cannot_be_written_is_named(writers, tmp_path, name):
    (tmp_path / "file").touch()  # unlike permissions, this stops root too
    assert str(tmp_path / "file") in run(*writers[name], "-o", tmp_path / "file" / "out", code=2).stderr


def test_a_read_only_model_runs(model, face):
    for path in (*model.iterdir(), model):
        path.chmod(0o555)
    before = contents(model)
    assert Segmenter(model)(face.frame).status == "ok"
    assert contents(model) == before


@pytest.mark.filterwarnings("ignore:::PIL.TiffImagePlugin")
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".tif", ".webp", ".mp4"])
@pytest.mark.parametrize("share", [0, 0.02, 0.6])
def test_a_cut_file_is_named(segmenter, face, video, tmp_path, suffix, share):
    path = tmp_path / f"半截 cut{suffix}"
    shutil.copy(video, path) if suffix == ".mp4" else write_image(path, face.frame)
    os.truncate(path, int(share * path.stat().st_size))
    assert path.name in run("coal-run", "predict", segmenter, path, "-o", tmp_path / "out", code=2).stderr


def test_a_file_goes_by_its_content_or_is_named(segmenter, face, video, tmp_path):
    write_image(tmp_path / "true.png", face.frame)
    shutil.copy(tmp_path / "true.png", tmp_path / "wrong.jpg")
    assert np.array_equal(read_image(tmp_path / "wrong.jpg"), face.frame)
    assert Video(shutil.copy(video, tmp_path / "wrong.avi")).frame_count == 1000
    for name, source in (("film.jpg", video), ("notes.mp4", Path(__file__))):
        path = shutil.copy(source, tmp_path / name)
        assert name in run("coal-run", "predict", segmenter, path, "-o", tmp_path / "out", code=2).stderr


def test_a_picture_past_the_limit_is_refused_in_little_memory(segmenter, tmp_path):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 13000, 13000, 8, 2, 0, 0, 0))
    (tmp_path / "bomb.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(10**6))))
    limits = {resource.RLIMIT_DATA: 10**9, resource.RLIMIT_CPU: 20}
    process = start("coal-run", "predict", segmenter, tmp_path / "bomb.png", "-o", tmp_path / "out", limits=limits)
    assert "128 megapixels" in refusal(process)


def test_an_annotation_cannot_reach_outside_its_folder(face, tmp_path):
    write_image(tmp_path / "secret.png", face.frame)
    (data := tmp_path / "data").mkdir()
    shapes = [{"label": "coal", "points": [[0, 0], [9, 0], [9, 9]]}]
    for number, written in enumerate(("../secret.png", str(tmp_path / "secret.png"), "..\\secret.png")):
        (data / f"{number}.json").write_text(json.dumps({"shapes": shapes, "imagePath": written}))
    figures = report("coal-train", "check", data, "--sheet", tmp_path / "sheet.png", code=1)
    assert (figures["photos"], len(figures["problems"])) == (0, 3)


def test_a_manifest_cannot_reach_outside_its_folder(model):
    manifest = ModelFolder(model).manifest
    shutil.copy(model / "model.onnx", model.parent)
    (model / "manifest.json").write_bytes(
        seal(replace(manifest, files={"../model.onnx": manifest.files["model.onnx"]}))
    )
    assert "outside the folder" in run("coal-export", "info", model, code=2).stderr


def test_a_file_name_that_is_not_utf8_stays_text(segmenter, face, tmp_path):
    write_image(tmp_path / "in" / os.fsdecode("煤.png".encode("gbk")[1:]), face.frame)
    write_image(tmp_path / "in" / '"quoted",\n=1+1.png', face.frame)
    run("coal-run", "predict", segmenter, tmp_path / "in", "-o", tmp_path / "out")
    records = [json.loads(line) for line in (tmp_path / "out" / "results.jsonl").read_bytes().splitlines()]
    assert [(tmp_path / "out" / record["mask"]).exists() for record in records] == [True, True]
