import json
import shutil
from contextlib import closing

import numpy as np
import pytest

from commands import report, run
from runtime import InputError
from runtime.folder import GATE, ModelFolder
from runtime.media.images import write_image
from runtime.media.video import Video, VideoWriter
from runtime.sensitivity.pieces import PIECES
from runtime.sensitivity.trial import Trial
from train.datasets.mvtec import training_sources
from train.inspection.frames import load_frames, read_region
from train.inspection.report import describe
from train.simulation.belt import belt_frames
from train.simulation.face import simulate_face


def frames_of(data, tmp_path):
    return load_frames(data, None, None, lambda width, height: (64, 64), tmp_path)


def test_video_is_held_out_in_stretches_with_a_gap(belt, tmp_path):
    frames = frames_of(belt / "normal.mp4", tmp_path)
    assert len(frames.held_out) == 80
    assert np.abs(frames.train[:, None] - frames.held_out).min() >= 20


def test_photos_are_held_out_by_surface_and_blank_ones_left_out(tmp_path):
    source = belt_frames(0, 160, 90, step=25)
    for index in range(30):
        write_image(tmp_path / "data" / "train" / "good" / f"s{index // 3}_exp{index % 3}.png", next(source))
    write_image(tmp_path / "data" / "train" / "good" / "s99_night.png", np.zeros((90, 160, 3), np.uint8))
    write_image(tmp_path / "data" / "test" / "bolt" / "never read.png", next(source))
    frames = frames_of(tmp_path / "data", tmp_path)
    assert set(frames.train // 3).isdisjoint(frames.held_out // 3)
    assert (len(frames.train) + len(frames.held_out), frames.left_out, len(frames.anomalies)) == (30, 1, 0)


def test_a_long_video_is_sampled_from_end_to_end(tmp_path):
    with closing(VideoWriter(tmp_path / "long.mp4", 25)) as writer:
        for index in range(5000):
            writer.write(np.full((32, 32, 3), index // 20, np.uint8))
    levels = [int(frame[0, 0, 0]) for _, frame in Video(tmp_path / "long.mp4").sample(160)]
    assert len(levels) == 160
    assert levels == sorted(levels)
    assert levels[0] < 5 < 220 < levels[-1]


@pytest.mark.parametrize("keep", [0, 0.5])
def test_a_cut_video_is_named(belt, tmp_path, keep):
    content = (belt / "normal.mp4").read_bytes()
    (tmp_path / "cut.mp4").write_bytes(content[: int(len(content) * keep)])
    assert "cut.mp4" in run("coal-train", "frames", tmp_path / "cut.mp4", "-o", tmp_path / "out", code=2).stderr


def test_frames_drops_a_stopped_belt_and_keeps_earlier_frames(tmp_path):
    rng = np.random.default_rng(0)
    source = (simulate_face(rng, 320, 180).frame for _ in range(7))  # which differ more than an empty belt's frames
    with closing(VideoWriter(tmp_path / "belt.mp4", 2, quality=18)) as writer:
        for frame in [next(source) for _ in range(6)] + [next(source)] * 10:
            writer.write(frame)
    command = "coal-train", "frames", tmp_path / "belt.mp4", "-o", tmp_path / "out"
    assert report(*command).items() >= {"frames": 7, "duplicates": 9}.items()
    (edited := min((tmp_path / "out").iterdir())).write_bytes(b"edited")
    assert "holds something else" in run(*command, code=2).stderr
    assert edited.read_bytes() == b"edited"


def test_regions_as_people_give_them(tmp_path):
    expected = [[0.25, 0], [0.75, 0], [0.75, 1], [0.25, 1]]
    (tmp_path / "belt.json").write_text(json.dumps({"shapes": [{"points": [[100, 0], [300, 200]]}]}))
    for text in ("100,0 300,0 300,200 100,200", "(.25, 0); (0.75, 1)", str(tmp_path / "belt.json")):
        assert read_region(text, 400, 200) == expected
    with pytest.raises(InputError, match="--region"):
        read_region("1,2 3", 400, 200)


def test_videos_default_rate_and_labelled_faults(belt, tmp_path):
    anomalies = shutil.copytree(belt / "test" / "plank", tmp_path / "faults")
    options = "--size", "64x64", "--epochs", 1, "--encoder-weights", "none", "--faults", anomalies, "--json"
    result = run("coal-train", "inspector", belt / "normal.mp4", "-o", tmp_path / "model", *options)
    record = json.loads(result.stdout)
    assert record["false_alarm_rate"] == 1e-5
    assert "cannot both be had" in record["summary"][0]  # after one epoch, on a random encoder
    assert (record["labelled_faults"], "held_out_fault_recall" in record) == (3, True)
    assert np.sum(ModelFolder(tmp_path / "model").samples(GATE)["labels"] == 1) == 1


def test_training_says_and_shows_what_it_catches(inspector):
    summary = " ".join(ModelFolder(inspector).manifest.training["summary"])
    assert all(words in summary for words in ("It catches", "The smallest", "False alarms"))
    assert "BLIND" not in summary
    assert {"sensitivity.png", "unusual.png"} <= set(ModelFolder(inspector).manifest.files)


@pytest.mark.parametrize(
    ("folders", "outcome"),
    [
        ("a/b/train/good a/b/test/crack a/b/ground_truth/crack", "a/b/train/good"),
        ("a/good a/crack", "a/good"),
        ("monday tuesday", "."),
        ("a/train/good b/train/good", "holds 2 data sets"),
        ("a/test/good a/test/crack a/ground_truth/crack", "no train/good"),
        ("monday old/ground_truth", "would be learnt as normal"),
    ],
)
def test_a_layout_is_found_at_any_depth_or_refused(tmp_path, folders, outcome):
    for folder in folders.split():
        write_image(tmp_path / folder / "0.png", np.zeros((8, 8), np.uint8))
    if " " in outcome:
        with pytest.raises(InputError, match=outcome):
            training_sources(tmp_path)
    else:
        assert training_sources(tmp_path)[0] == tmp_path / outcome


@pytest.mark.parametrize(
    ("score", "threshold", "opening"),
    [(3, 1.5, "It catches 100%"), (3, 1.2, "Detection and"), (0.9, 0.8, "THIS MODEL IS BLIND")],
)
def test_the_report_opens_with_what_matters_most(score, threshold, opening):
    trial = Trial({piece: np.full(10, score) for piece in PIECES})
    assert describe(trial, np.linspace(0.9, 1.3, 20), threshold, quiet=1.5, fps=25)[0].startswith(opening)
