"""A trained segmenter over the simulated belt, alone and beside an inspector."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from prometheus_client import generate_latest

from commands import run
from hand_cranked import FPS, hand_cranked
from runtime import InputError
from runtime.media.images import write_image
from sdk.monitor.config import CameraConfig
from sdk.monitor.jobs import job_type
from sdk.monitor.outputs.metrics import registry
from sdk.monitor.status import State
from train.simulation.labelled_belt import WIDTH_MM, LabelledBelt, write_labelled_belt

SIZE = 320, 180
BELT = {"width_mm": WIDTH_MM, "speed_m_s": 3, "view_length_m": 2}


@pytest.fixture(scope="module")
def belt_segmenter(inspector, tmp_path_factory):
    """`inspector` is asked for since it skips where there are no pretrained weights."""
    folder = tmp_path_factory.mktemp("profile")
    write_labelled_belt(folder / "photos", 60, 0, *SIZE, things=["plank", "plank", None])
    run("coal-train", "segmenter", folder / "photos", "-o", folder / "model", "--size", "160x96", "--epochs", 160)
    return folder / "model"


def watch(camera, scene, seconds):
    for _ in range(round(seconds * FPS)):
        camera.see(next(scene))
    return camera.camera.status()


def latching(camera):
    return [event for event in camera.events() if event["kind"] in ("object", "limit", "unwatched")]


def test_drift_from_a_learnt_position_latches_and_both_outlive_a_restart(belt_segmenter, tmp_path, monkeypatch):
    monkeypatch.setattr("sdk.monitor.belt.position._LEARN_SECONDS", 2)
    scene, profile = LabelledBelt(5, *SIZE), {"hazards": ["plank"], "limits": {"drift": {"stop": 80}}}
    with hand_cranked(belt_segmenter, tmp_path, belt=BELT, profile=profile) as camera:
        usual = watch(camera, scene, 4)
        assert (usual.state, usual.position_checked, usual.inspected) == (State.CLEAR, True, False)
        assert (camera.camera.test_alarm("test"), watch(camera, scene, 1.5).cause) == (None, "test")
        assert camera.acknowledge().state == State.CLEAR
        scene.drift = 0.1
        drifted = watch(camera, scene, 3)
        assert (drifted.state, drifted.profile["drift"]) == (State.ALARM, pytest.approx(120, abs=30))
        assert [event["detail"]["figure"] for event in latching(camera)] == ["drift"]
        metrics = generate_latest(registry([camera.camera], camera.log)).decode()
        assert 'coal_belt_level{camera="belt",figure="drift"} 2.0' in metrics
    assert list((tmp_path / "media").glob("*.jpg"))
    with hand_cranked(belt_segmenter, tmp_path, belt=BELT, profile=profile) as camera:
        again = watch(camera, scene, 1)
        assert (again.tripped, camera.camera.acknowledge(again.latched, "test")) == (["drift"], "over_limit")


@pytest.mark.parametrize("hazards", [["plank"], []])
def test_an_inspector_and_a_segmenter_share_a_camera_and_an_event(inspector, belt_segmenter, tmp_path, hazards):
    scene, profile = LabelledBelt(6, *SIZE), {"model": belt_segmenter, "hazards": hazards, "ignore": ["plank"]}
    with hand_cranked(inspector, tmp_path, belt=BELT, profile=profile) as camera:
        runs, run_segmenter = [], camera.job._run_segmenter
        camera.job._run_segmenter = lambda *arguments: runs.append(1) or run_segmenter(*arguments)
        assert watch(camera, scene, 2).state == State.CLEAR
        assert 8 <= len(runs) <= 20
        scene.lay("plank")
        status = watch(camera, scene, 3)
        (event,) = latching(camera)
        names = [one["detail"]["name"] for one in camera.events() if "name" in one["detail"]]
        assert (names, status.hazard, event["detail"]["length_mm"] > 100) == (["plank"], "".join(hazards), True)


def test_predict_and_the_example_give_the_figures(belt_segmenter, belt, tmp_path):
    scene = LabelledBelt(7, *SIZE)
    scene.drift = -0.1
    write_image(photo := tmp_path / "belt.png", next(scene))
    (site := tmp_path / "site.toml").write_text(
        f"[[camera]]\nname = 'a'\nmodel = 'a'\nsource = 'a'\nbelt.width_mm = {WIDTH_MM}\n"
        "[camera.profile]\nhazards = ['plank']\nposition = 0.5\nlimits.drift.warn = 50\n"
    )

    def record(*options):
        run("coal-run", "predict", belt_segmenter, photo, "-o", tmp_path / "out", *options)
        return json.loads((tmp_path / "out" / "results.jsonl").read_text())

    assert record()["profile"]["centre"] == pytest.approx(0.453, abs=0.015)
    configured = record("--config", site)
    assert (configured["profile"]["drift"], configured["levels"]) == (pytest.approx(-120, abs=30), {"drift": "warn"})
    example = [sys.executable, Path(__file__).parents[4] / "examples" / "belt_profile.py"]
    printed = subprocess.check_output([*example, belt_segmenter, belt / "normal.mp4", "1270"], text=True)
    assert (printed.count("(mm)"), "drift nan" in printed.partition("\n")[2]) == (16, False)


def test_a_job_goes_by_the_tables_and_else_by_the_classes(belt_segmenter, segmenter, inspector):
    def job(model, **tables):
        return job_type(CameraConfig(name="a", model=model, source="a", **tables)).__name__

    assert [job(belt_segmenter), job(segmenter), job(segmenter, profile={})] == [
        "SegmenterJob",
        "FaceJob",
        "SegmenterJob",
    ]
    for model, tables in (
        (inspector, {"profile": {}}),
        (segmenter, {"profile": {"fps": 2}}),
        (inspector, {"face": {}}),
    ):
        with pytest.raises(InputError, match="camera a"):
            job(model, **tables)
