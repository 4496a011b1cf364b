"""Figures and named hazards in the belt's state machine, with a clock that the test turns."""

import math

import cv2
import numpy as np
import pytest
from pydantic import ValidationError

from runtime import InputError
from runtime.belt_plane import BeltBox
from sdk.monitor.belt.limits import levels_at_once
from sdk.monitor.belt.profiler import configured_belt
from sdk.monitor.belt.tracks import Sighting
from sdk.monitor.belt.watch import BeltReading, BeltWatch
from sdk.monitor.config import CameraConfig
from sdk.monitor.outputs.registers import NO_VALUE, encode
from sdk.monitor.status import State
from sdk.monitor.watch import Observation

CLASSES = ["background", "belt", "coal", "gangue", "lump", "rod", "person"]


def config(**profile):
    profile = {"position": 0.5, "hazards": {"rod": 2, "person": 1}} | profile
    return CameraConfig(name="belt", model="a", source="a", belt={"width_mm": 1000}, profile=profile)


def mask(drift=0, load=0, lump=0):
    """Lengths are millimetres, and `load` is a class."""
    pixels, left = np.zeros((180, 320), np.uint8), 60 + drift // 5
    pixels[:, left : left + 200] = 1
    pixels[:, left + 80 : left + 120] = load or 1
    return cv2.circle(pixels, (160, 90), lump // 10, (4,), cv2.FILLED) if lump else pixels


class Camera:
    def __init__(self, **profile):
        self.now, self.events, self.config = 100.0, [], config(**profile)
        self.belt = configured_belt(self.config, CLASSES)
        self.watch = BeltWatch(self.config, lambda: self.now, 3, self.record, inspected=False)
        self.see(1)

    def record(self, kind, **detail):
        self.events.append({"kind": kind, **detail})
        return len(self.events)

    def see(self, seconds, name=None, area=0.01, profiled=True, **scene):
        profile = self.belt.profile(mask(**scene)) if profiled else None
        for _ in range(round(seconds / 0.04)):
            self.now += 0.04
            place = BeltBox(0.4, 2 * self.now, 0.5, 2 * self.now + 0.1)
            sightings = [] if name is None else [Sighting(place, 2, True, name=name, area=area)]
            self.watch.observe(Observation(self.now, reading=BeltReading(math.nan, math.nan, sightings, (), profile)))
        return self.watch.status()

    def acknowledge(self):
        return self.watch.acknowledge(self.watch.latched)

    @property
    def kinds(self):
        return " ".join(event["kind"] for event in self.events)


def test_a_limit_waits_warns_latches_and_is_released_only_past_its_hysteresis():
    camera = Camera(limits={"drift": {"warn": 50, "stop": 100}})
    assert (camera.see(1.5, drift=150).levels, camera.see(1).state, camera.kinds) == ({"drift": "ok"}, State.CLEAR, "")
    warned = camera.see(3, drift=-70)
    assert (warned.state, warned.levels, encode(warned)[12:16]) == (State.CLEAR, {"drift": "warn"}, [1, 0, 0, 0])
    stopped = camera.see(3, drift=-120)
    assert (stopped.state, stopped.tripped, camera.kinds) == (State.ALARM, ["drift"], "warning limit")
    block = encode(stopped)
    assert (block[6], block[11], block[12:16], block[62], block[67] - 2**16) == (
        3,
        6,
        [1, 1, 0, 1],
        1,
        pytest.approx(-120, abs=3),
    )
    camera.see(1, drift=-95)
    assert camera.acknowledge() == "over_limit"
    assert camera.see(1, drift=-80).state == State.ALARM
    assert (camera.acknowledge(), camera.watch.status().tripped, camera.see(1).state) == (None, [], State.CLEAR)


def test_a_figure_that_cannot_be_measured_is_never_in_range():
    camera = Camera(limits={"drift": {"stop": 1000}})
    lost = camera.see(1, drift=300)  # one edge has left the picture
    assert (lost.state, lost.reason, lost.levels) == (State.UNKNOWN, "unmeasured", {"drift": "unknown"})
    assert (encode(lost)[14], encode(lost)[67], camera.see(1, drift=300).heartbeat) == (1, NO_VALUE, lost.heartbeat)
    assert (camera.see(1).cause, camera.events[0]["reason"]) == ("unwatched", "unmeasured")
    only_warns = Camera(limits={"drift": {"warn": 50}}).see(1, drift=300)
    assert (only_warns.state, only_warns.levels) == (State.CLEAR, {"drift": "unknown"})


def test_stale_figures_are_not_reported():
    camera = Camera(limits={"load": {"stop": 0.8}})
    camera.now += 1
    status = camera.watch.status()
    assert (status.profile, status.levels, set(encode(status)[62:75])) == ({}, {"load": "unknown"}, {NO_VALUE})


def test_an_empty_belt_runs_and_a_stop_for_gangue_can_be_acknowledged():
    camera = Camera(limits={"recent_gangue_share": {"stop": 0.3}, "load_offset": {"stop": 0.2}})
    assert (camera.see(1).state, set(camera.see(1).levels.values())) == (State.CLEAR, {"no_load"})
    assert camera.see(31, load=3).tripped == ["recent_gangue_share"]
    assert (camera.acknowledge(), camera.see(5, load=3).state) == (None, State.CLEAR)


@pytest.mark.parametrize(("frames", "gap_s", "kinds"), [(1, 0, ""), (3, 0, "limit"), (1, 0.1, "limit")])
def test_a_big_lump_stops_the_belt_unless_it_was_a_flicker(frames, gap_s, kinds):
    camera = Camera(limits={"lump_size": {"stop": 300}})
    camera.now += gap_s
    camera.see(0.04 * frames, lump=400)
    camera.now += gap_s
    camera.see(1)
    assert camera.kinds == kinds
    assert all(event["value"] == pytest.approx(400, rel=0.1) for event in camera.events)


def test_the_most_urgent_hazard_is_reported_until_it_is_acknowledged():
    camera = Camera()
    for name in ("rod", "person", "rod"):
        camera.see(0.4, name)
        status = camera.see(1)
    assert [event["name"] for event in camera.events] == ["rod", "person", "rod"]
    assert (status.hazard, encode(status)[16:18]) == ("person", [2, 1])
    assert (camera.acknowledge(), encode(camera.watch.status())[16:18]) == (None, [0, 0])


def test_an_object_that_is_recognised_late_keeps_its_one_event():
    camera = Camera()
    for name, seconds in (("", 0.2), ("person", 0.04), ("rod", 0.3)):
        status = camera.see(seconds, name)
    assert (camera.kinds, status.hazard, status.latched) == ("object named", "rod", 1)


def test_a_name_from_afar_gives_way_to_the_name_from_near():
    camera = Camera()
    assert camera.see(0.4, "person", area=0.001).hazard == "person"
    assert camera.see(0.4, "rod", area=0.01).hazard == "rod"
    assert camera.see(0.2, "person", area=0.02).hazard == "person"


@pytest.mark.parametrize(("hazards", "kinds"), [(["rod", "person"], "unwatched"), ([], "")])
def test_belt_that_the_segmenter_did_not_see_is_unwatched_if_it_could_hide_a_hazard(hazards, kinds):
    camera = Camera(hazards=hazards, ignore=["rod", "person"])
    assert (camera.watch.profile_interval_s < 0.1) == bool(hazards)
    camera.see(0.4, profiled=False)
    camera.see(1)
    assert camera.kinds == kinds


def test_a_camera_that_sends_each_frame_twice_is_still_watched():
    camera = Camera()
    reading, profiled_at = BeltReading(1, 2, profile=camera.belt.profile(mask())), -math.inf
    for number in range(100):
        camera.now += 0.04
        if due := camera.now - profiled_at + 0.02 >= camera.watch.profile_interval_s:
            profiled_at = camera.now
        camera.watch.observe(Observation(camera.now, "", reading if due else BeltReading(1, 2), change=number % 2))
    assert (camera.watch.status().state, camera.kinds) == (State.CLEAR, "")


def test_one_picture_has_levels_with_no_delay():
    camera = Camera(limits={"drift": {"warn": 50}, "width": {"stop": 0.7}, "load": {"stop": 0.5}})
    levels = levels_at_once(camera.config.profile, camera.belt.profile(mask(drift=80)))
    assert levels == {"drift": "warn", "width": "stop", "load": "ok"}


@pytest.mark.parametrize(
    ("limits", "advice"),
    [
        ({"drfit": {"stop": 50}}, "drift"),
        ({"drift": {"stop": 0.1}}, "millimetres"),
        ({"drift": {"warn": 100, "stop": 50}}, "below stop"),
        ({"drift": {}}, "warn, stop or both"),
        ({"load": {"stop": 80}}, "share"),
        ({"lump_count": {"stop": 3}}, "big_lump"),
        ({"lump_size": {"stop": 300, "delay_s": 2}}, "would pass"),
    ],
)
def test_a_limit_that_could_not_work_is_refused(limits, advice):
    with pytest.raises(ValidationError, match=advice):
        config(limits=limits)


def test_a_class_with_no_role_and_a_limit_with_no_class_are_refused():
    with pytest.raises(InputError, match="'person' would stop nothing"):
        configured_belt(config(hazards=["rod"]), CLASSES)
    with pytest.raises(InputError, match=r"profile\.lumps"):
        configured_belt(config(hazards=[], limits={"lump_size": {"stop": 300}}), CLASSES[:3])
