"""The self-test and the operator's false marks, on the simulated belt."""

from itertools import islice

import cv2
import pytest

from hand_cranked import hand_cranked
from runtime.sensitivity.pieces import Piece
from sdk.monitor.status import State
from train.simulation.belt import SimulatedBelt


def watch(camera, frames, seconds):
    events = []
    for frame in islice(frames, round(25 * seconds)):
        events += camera.see(frame)
        camera.acknowledge()
    return events


@pytest.mark.parametrize(
    "spoil",
    [lambda frame: cv2.GaussianBlur(frame, (0, 0), 3), lambda frame: cv2.convertScaleAbs(frame, alpha=0.25, beta=70)],
    ids=["smeared lens", "fog"],
)
def test_a_view_that_would_miss_objects_is_never_left_clear(inspector, tmp_path, spoil):
    belt = SimulatedBelt(0, 320, 180)
    with hand_cranked(inspector, tmp_path) as camera:
        assert watch(camera, belt, 4) == []
        assert camera.acknowledge().state == State.CLEAR
        # The network's own checks are put aside, so that the self-test alone must notice.
        model = camera.job.models[0]
        model._visibility = type(model._visibility)(min_detail=0)
        model._scene_limit = float("inf")
        camera.camera._has_moved = lambda *arguments: False
        watch(camera, map(spoil, belt), 6)
        assert camera.acknowledge().reason == "self_test_failed"
        watch(camera, belt, 3)
        assert camera.acknowledge().state == State.CLEAR


def test_a_blind_threshold_is_never_clear_and_raises_no_event(inspector, tmp_path):
    with hand_cranked(inspector, tmp_path, belt={"threshold": 50}) as camera:
        for frame in islice(SimulatedBelt(0, 320, 180), 50):
            camera.see(frame)
            assert camera.acknowledge().reason == "self_test_failed"
        assert camera.events() == []


def test_a_jammed_rod_stops_the_belt_and_is_called_stationary(inspector, tmp_path):
    jammed = (cv2.line(frame, (120, 150), (190, 140), (220, 220, 220), 3) for frame in SimulatedBelt(0, 320, 180))
    with hand_cranked(inspector, tmp_path) as camera:
        assert len(watch(camera, jammed, 3)) == 1
        assert (camera.acknowledge().state, camera.events()[0]["detail"]["moving"]) == (State.ALARM, False)


def test_a_scar_stops_the_belt_once_and_objects_still_do(inspector, tmp_path):
    belt = SimulatedBelt(0, 320, 180)
    belt.gouge()
    with hand_cranked(inspector, tmp_path) as camera:
        (first,), (second,) = watch(camera, belt, 8), watch(camera, belt, 8)  # one for each revolution
        camera.mark_false(second)
        assert watch(camera, belt, 24) == []
        assert [event["about"] for event in camera.events() if event["kind"] == "mark_learnt"] == [second] != [first]
    with hand_cranked(inspector, tmp_path) as camera:  # after a restart
        assert watch(camera, belt, 8) == []
        for kind in ("bolt", "rod", "plank", "plate"):
            belt.put(Piece(kind, "bright"))
            (event,) = watch(camera, belt, 2)
        detail = next(one["detail"] for one in camera.events() if one["id"] == event)
        camera.log.record("belt", "unmarked_false", second)
        assert len(watch(camera, belt, 10)) >= 1  # the scar is forgotten
    assert detail["moving"]
    assert 0.1 < detail["across"] < 0.6
    assert 0 < detail["lane"] < 1


def test_a_sheet_over_the_lens_latches_and_a_turned_picture_is_named(inspector, tmp_path):
    belt = SimulatedBelt(0, 320, 180)
    with hand_cranked(inspector, tmp_path) as camera:
        watch(camera, belt, 1)
        watch(camera, (frame * 0 + 128 for frame in belt), 0.3)
        assert len(watch(camera, belt, 2)) == 1
        for change in (lambda frame: cv2.rotate(frame, cv2.ROTATE_90_CLOCKWISE), lambda frame: frame[:, 40:280].copy()):
            assert (watch(camera, map(change, belt), 1), camera.acknowledge().reason) == ([], "wrong_shape")
        assert (camera.events()[0]["kind"], camera.events()[0]["detail"]["reason"]) == ("unwatched", "covered")
