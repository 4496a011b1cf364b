"""The state machine, with a clock that the test turns."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime.belt_plane import BeltBox
from sdk.monitor.belt.tracks import Sighting
from sdk.monitor.belt.watch import BeltReading, BeltWatch, Pause
from sdk.monitor.config import CameraConfig
from sdk.monitor.face.watch import FaceWatch
from sdk.monitor.outputs import registers
from sdk.monitor.sources.stream import Lag
from sdk.monitor.status import State
from sdk.monitor.watch import Observation


class Belt:
    def __init__(self, fps=25, **belt):
        self.now, self.events, self.travel = 100.0, [], 0.0
        config = CameraConfig(name="belt", model="belt", source="a", fps=fps, belt=belt)
        self.watch = BeltWatch(config, lambda: self.now, 3, self.record)

    def see(self, frames, interval=0.04):
        """A frame for each character: . normal, X an object that moves on, L the same but late, S one that stays put,
        f frozen, d dark, e an error, and a space for none.
        """
        for frame in frames:
            self.now += interval
            self.travel += 0.1 * (frame in ".XL")
            sightings = [Sighting(BeltBox(0.4, self.travel, 0.5, self.travel + 0.1), 2, True)] * (frame in "XLS")
            reading = None if frame in "de" else BeltReading(2 * len(sightings), 1, sightings)
            problem = {"d": "dark", "e": "error", "L": "late"}.get(frame, "")
            if frame != " ":
                self.watch.observe(Observation(self.now, problem, reading, change=frame != "f"))
        return self.watch.status()

    def record(self, kind, **detail):
        self.events.append({"kind": kind, **detail})
        return len(self.events)

    @property
    def kinds(self):
        return " ".join(event["kind"] for event in self.events)


@pytest.mark.parametrize(
    ("frames", "state", "events"),
    [
        ("", State.STARTING, ""),
        ("....", State.STARTING, ""),
        (".....", State.CLEAR, ""),
        ("X..X..X..X......", State.CLEAR, ""),
        ("X.X.X", State.ALARM, "object"),
        ("XXX" + "." * 8 + "XXXX", State.ALARM, "object"),
        ("XXX" + "." * 20 + "XXX", State.ALARM, "object object"),
        ("..XXX" + "d" * 50 + "XXXXX", State.ALARM, "object object unwatched"),
        (".....d", State.UNKNOWN, ""),
        (".....e", State.FAULT, ""),
        (".....e.", State.STARTING, ""),
        (".....e.....", State.CLEAR, ""),
        (".....LLL.", State.ALARM, "object"),
        (".....    .", State.CLEAR, ""),
        (".....   X   .", State.ALARM, "object"),
        ("....." + " " * 10 + ".", State.STARTING, ""),
        ("....." + " " * 10 + ".....", State.ALARM, "unwatched"),
        ("....." + "d" * 7 + ".....", State.ALARM, "unwatched"),
        ("....." + "f" * 7, State.UNKNOWN, ""),
        ("....." + "f" * 7 + "." * 20, State.ALARM, "unwatched"),
        ("....." + "ddddddd.." * 9 + ".....", State.ALARM, "unwatched"),
        (".f" * 30, State.CLEAR, ""),
        (" " * 99 + "d" * 99 + ".....", State.CLEAR, ""),
    ],
)
def test_states_and_events(frames, state, events):
    belt = Belt()
    assert (belt.see(frames).state, belt.kinds) == (state, events)


def test_a_gap_has_its_length_and_a_mine_may_opt_out():
    for latching, kind, state in ((True, "unwatched", State.ALARM), (False, "gap", State.CLEAR)):
        belt = Belt(speed_m_s=2, view_length_m=1, latch_unwatched=latching)
        assert belt.see("....." + "d" * 49 + ".....").state == state
        assert belt.events == [{"kind": kind, "seconds": 2, "metres": 4, "speed_assumed": False, "reason": "dark"}]


@pytest.mark.parametrize(
    ("words", "reason"), [([1, 0, 0, 0, 0, 0], "frozen"), ([0, 900, 0, 0, 0, 0], "frozen"), ([0, 0, 0, 0, 1, 0], "")]
)
def test_a_belt_stands_only_if_its_own_registers_say_so(words, reason):
    belt = Belt()
    belt.see(".....")
    belt.watch.tell(**registers.decode_machine(81, words))
    assert belt.see("f" * 60).reason == reason


@pytest.mark.parametrize(
    ("direction", "travel", "reason"), [(1, 0, "frozen"), (0, 10, "frozen"), (0, 0, "roof_hidden")]
)
def test_a_shearer_stands_only_if_its_own_registers_say_so(direction, travel, reason):
    now = 0.0
    watch = FaceWatch(CameraConfig(name="face", model="face", source="a"), lambda: now, 3)
    for step in range(30):
        now += 0.04
        watch.tell(**registers.decode_machine(81, [0, 0, 0, step * travel, direction, 0]))
        watch.observe(Observation(now, change=0))
    assert watch.status().reason == reason


def test_a_plank_that_was_put_on_a_standing_belt_in_the_dark_never_reads_clear():
    belt = Belt()
    belt.watch.tell(belt_running=False)
    belt.see("....." + "d" * 20)
    assert {belt.see("S").state for _ in range(20)} == {State.STARTING, State.ALARM}
    assert belt.kinds == "object"


@pytest.mark.parametrize(
    ("stood", "stands", "seconds", "events"),
    [
        (True, True, 20, ""),
        (True, True, 9000, "unwatched"),
        (True, False, 20, "unwatched"),
        (False, True, 20, "unwatched"),
    ],
)
def test_a_restart_is_a_gap_unless_the_belt_stood(stood, stands, seconds, events):
    belt = Belt()
    belt.watch.resume(Pause(seconds, 0, stood))
    assert belt.see("f" * 25).state != State.CLEAR
    belt.watch.tell(belt_running=not stands)
    belt.see("." * 25)
    assert belt.kinds == events


def test_the_latch_outlives_unknown_and_fault_and_needs_the_right_acknowledge():
    belt = Belt()
    assert [belt.see(frames).latched for frames in ("XXXXX", "d", "e", "XXXXX")] == [1] * 4
    assert belt.watch.acknowledge(1) == "in_view"
    belt.see("." * 20 + "d")
    assert belt.watch.acknowledge(1) == "cannot_see"
    belt.see(".....")
    assert belt.watch.acknowledge(1) == "in_view"  # a few frames after the dark show nothing yet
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


def test_the_arrival_goes_by_the_distance_that_the_belt_has_run():
    belt = Belt(speed_m_s=2, view_length_m=1, stop_distance_m=20)
    assert belt.see("..XXX").stop_in_s == pytest.approx(10 - 0.08)
    belt.see("." * 173)
    belt.watch.tell(belt_speed_m_s=1)
    assert belt.watch.status().stop_in_s == pytest.approx(6)


def test_too_few_frames():
    assert Belt().see("." * 20, interval=0.25).reason == "too_few_frames"
    belt = Belt(speed_m_s=2, view_length_m=1)
    assert belt.see("." * 9, interval=0.18).reason == "too_few_frames"
    belt.watch.tell(belt_speed_m_s=1)
    assert belt.see(".", interval=0.18).reason == ""
    assert belt.see("." * 17, interval=0.18).reason == "too_few_frames"  # what the PLC said has expired


def test_registers():
    block = registers.encode(Belt(observe_only=True).see("XXXXX"))
    assert block[:12] == [2, 0, 5, 0, 0b111, 1, 1, 1, 2000, 1000, registers.NO_VALUE, 1]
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
