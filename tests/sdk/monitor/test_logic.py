"""The state machine, with a clock that the test turns."""

import itertools

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime.belt_plane import BeltBox
from runtime.region import Region
from sdk.monitor import registers
from sdk.monitor.belt import BeltAlarm
from sdk.monitor.config import BeltConfig
from sdk.monitor.picture_checks import Freeze, Landmarks, landmark_area
from sdk.monitor.sources.stream import Lag
from sdk.monitor.tracks import Sighting
from sdk.monitor.watch import Observation, State, Watch
from train.simulation.belt import REGION, belt_frames


class Belt:
    def __init__(self, latched=None, **config):
        self.now, self.events, self.travel = 100.0, [], 0.0
        self.watch = Watch("belt", lambda: self.now, 0.5, 3, BeltAlarm(BeltConfig(**config), latched))

    def see(self, frames, interval=0.04):
        """A frame for each character: . normal, X an object that moves on, d dark, e an error."""
        for frame in frames:
            self.now += interval
            problem = {"d": "dark", "e": "error"}.get(frame, "")
            score = np.nan if problem else 2 * (frame == "X")
            self.travel += 0.1 * (not problem)
            sightings = [Sighting(BeltBox(0.4, self.travel, 0.5, self.travel + 0.1), 2)] * (frame == "X")
            self.watch.observe(Observation(self.now, problem, score, 1, sightings=sightings), self.new_event)
        return self.watch.status()

    def new_event(self, track):
        self.events.append(self.now)
        return len(self.events)


@pytest.mark.parametrize(
    ("frames", "state", "events"),
    [
        ("", State.STARTING, 0),
        ("....", State.STARTING, 0),
        (".....", State.CLEAR, 0),
        ("X..X..X..X..", State.CLEAR, 0),
        ("X.X.X", State.ALARM, 1),
        ("XXX" + "." * 8 + "XXXX", State.ALARM, 1),
        ("XXX" + "." * 20 + "XXX", State.ALARM, 2),
        ("XXX" + "d" * 50 + "XXX", State.ALARM, 1),
        (".....d", State.UNKNOWN, 0),
        (".....e", State.FAULT, 0),
        (".....e.", State.CLEAR, 0),
    ],
)
def test_states_and_events(frames, state, events):
    belt = Belt()
    assert (belt.see(frames).state, len(belt.events)) == (state, events)


def test_the_latch_outlives_unknown_and_fault_and_needs_the_right_acknowledge():
    belt = Belt()
    assert [belt.see(frames).latched for frames in ("XXXXX", "d", "e", "X")] == [1] * 4
    assert belt.watch.acknowledge(1) == "in_view"
    belt.see("." * 20 + "d")
    assert belt.watch.acknowledge(1) == "cannot_see"
    belt.see(".")
    assert belt.watch.acknowledge(1) == "in_view"  # one frame after the dark shows nothing yet
    belt.see("." * 20)
    assert [belt.watch.acknowledge(event) for event in (2, 1, 1)] == ["not_latched", None, "not_latched"]
    assert belt.watch.status().state == State.CLEAR


@given(st.lists(st.tuples(st.sampled_from(".....Xde"), st.sampled_from([0, 0, 0.3, 0.6])), max_size=60))
def test_clear_only_with_a_fresh_picture_and_no_event(steps):
    belt = Belt()
    for frame, pause in steps:
        beats = belt.watch.status().heartbeat
        assert belt.see(frame).heartbeat == beats + (frame in ".X")
        belt.now += pause
        status = belt.watch.status()
        assert status.state != State.CLEAR or (frame in ".X" and pause < 0.5 and not belt.events)
        assert status.stop_advised == (status.state != State.CLEAR)


def test_silence_and_a_hung_model():
    belt = Belt()
    belt.now += 6
    assert belt.watch.status().reason == "no_picture"
    belt.see(".....")
    belt.watch.busy_since, belt.now = belt.now, belt.now + 1.1
    assert (belt.watch.status().state, belt.watch.status().reason) == (State.FAULT, "hung")


def test_speed_gives_the_arrival_and_the_least_frame_rate():
    belt = Belt(speed_m_s=2, view_length_m=1, stop_distance_m=10)
    assert belt.see("..XXX").stop_in_s == pytest.approx(5 - 0.08)
    assert belt.see(".....", interval=0.2).reason == "too_few_frames"
    belt.watch.tell(belt_speed_m_s=1)
    assert belt.watch.status().reason == ""
    assert belt.see("." * 16, interval=0.2).reason == "too_few_frames"  # what the PLC said has expired


def test_registers():
    block = registers.encode(Belt(observe_only=True).see("XXXXX"))
    assert block[:11] == [2, 0, 5, 0, 0b111, 1, 1, 1, 2000, 1000, registers.NO_VALUE]
    assert registers.encode(Belt().see("d"))[8] == registers.NO_VALUE
    told = registers.decode_machine(81, [1, 2500, 0xFFFF, 0xFFFE, 0xFFFF, registers.NO_VALUE])
    assert list(told.values()) == [True, 2.5, -2, -1, None]
    for start, words in ((83, [1]), (81, [2]), (85, [5])):
        with pytest.raises(ValueError, match=r"range|half"):
            registers.decode_machine(start, words)


def test_a_backlog_counts_as_age_and_clock_drift_does_not():
    drifting, late = Lag(), Lag()
    assert max(drifting.update(second * 1.0002, second) for second in range(50_000)) < 0.01
    assert [late.update(index * 0.05, index * 0.04) for index in range(101)][-1] == pytest.approx(1, abs=0.01)


def test_a_frozen_picture_is_told_from_a_still_scene():
    frame, rng = next(belt_frames(0, 320, 180)), np.random.default_rng(0)
    still, frozen = Freeze(), Freeze()
    assert not any(still.update(i / 25, frame + rng.integers(2, size=frame.shape, dtype=np.uint8)) for i in range(50))
    assert [frozen.update(i / 25, frame + (i // 12) % 2) for i in range(50)][20:] == [True] * 30
    stopped = Freeze()
    assert not any(stopped.update(i / 25, frame, machine_stopped=i < 50) for i in range(58))


def test_a_knock_is_told_from_load_light_and_passers_by():
    landmarks, clock = Landmarks(landmark_area(Region(REGION), None)), itertools.count(0, 0.04)
    frames = belt_frames(0)
    assert not any(landmarks.update(next(clock), next(frames)) for _ in range(150))
    assert landmarks.active
    assert not any(landmarks.update(next(clock), cv2.convertScaleAbs(next(frames), alpha=0.5)) for _ in range(20))
    assert [landmarks.update(next(clock), np.roll(next(frames), 25, 0)) for _ in range(20)][-1]
    assert not landmarks.update(next(clock), next(frames))
