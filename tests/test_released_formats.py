"""What a released version stored must open, whole, in every later one. Never rewrite these fixtures; add new ones."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from commands import report, run
from runtime import Classifier, Inspector, Segmenter
from runtime.folder import GATE
from runtime.media.images import read_image
from sdk.monitor.storage.events import EventLog
from train.generation.sampler import Sampler


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parent / "fixtures" / "format-1", tmp_path / "format-1")


def test_a_segmenter_with_its_build_and_weights(stored, faces):
    for precision in ("fp32", "fp16"):
        with Segmenter(stored / "face", "cpu", precision) as model:
            gate = model.folder.samples(GATE)
            assert model.classes == ["coal", "rock", "shadow"]
            assert np.mean(model(gate["frames"][0]).mask == gate["labels"][0]) > 0.8
    assert (
        report("coal-export", "build", stored / "face", "--precision", "fp32", "--target", "cpu")["gate"]["miou"] > 0.5
    )
    run("coal-train", "segmenter", faces, "--from", stored / "face", "-o", stored / "tuned", "--epochs", 1)


def test_an_inspector(stored):
    with Inspector(stored / "belt", "cpu") as model:
        gate = model.folder.samples(GATE)
        assert model.threshold <= model.manifest.thresholds["alarm"]
        left = model.region.box(106, 64)[0]
        frames = np.pad(gate["frames"], [(0, 0), (0, 0), (left, 42 - left), (0, 0)])  # they were cut to the belt
        assert [model(frame).score for frame in frames] == pytest.approx(gate["score"], rel=1e-3)


def test_a_classifier(stored):
    with Classifier(stored / "sorter", "cpu") as model:
        gate = model.folder.samples(GATE)
        assert [model(frame).label for frame in gate["frames"]] == [model.classes[label] for label in gate["labels"]]


def test_a_generator(stored):
    sheet, sampler = read_image(stored / "texture" / "samples.png"), Sampler.open(stored / "texture")
    # Which picture a seed gives may change with torch's version.
    sample, earlier = sampler.sample({"coal": 1}, 0, (400, 400)), sheet[:, 52:]
    earlier = earlier[earlier < 255]  # without the white lines between the samples
    assert sample.mean() == pytest.approx(earlier.mean(), abs=15)
    assert sample.std() == pytest.approx(earlier.std(), rel=0.3)


def test_an_event_log(stored):
    (stored / "site.toml").write_text(
        '[log]\nfolder = "log"\n[[camera]]\nname = "皮带"\nmodel = "belt"\nsource = "a"', "utf-8"
    )
    run("coal-run", "events", stored / "site.toml", "--csv", stored / "events.csv")
    rows = list(csv.DictReader((stored / "events.csv").read_text("utf-8-sig").splitlines()))
    assert [row["kind"] for row in rows] == ["state", "object", "acknowledged", "object"]
    log = EventLog(stored / "log")
    assert (log.latching_event("皮带")["id"], log.event(2)["detail"]["score"], log.record("皮带", "state")) == (
        4,
        1.8,
        5,
    )
    log.close()
