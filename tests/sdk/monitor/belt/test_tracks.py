import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime.belt_plane import BeltBox
from sdk.monitor.belt.tracks import Sighting, Tracker


def at(lane, start, length=0.1, strong=False):
    return Sighting(BeltBox(lane - 0.03, start, lane + 0.03, start + length), 2, strong)


def verdicts(frames, fps=25, any_direction=False):
    tracker, frames = Tracker(3, 5, any_direction), [*frames, *[[]] * fps]
    return [track.verdict for index, frame in enumerate(frames) for track in tracker.update(index / fps, frame)]


@given(st.floats(0.3, 7), st.sampled_from([1, -1]), st.sampled_from([12, 25, 60]))
def test_one_object_makes_one_event_at_any_speed(speed, direction, fps):
    assert verdicts([[at(0.5, direction * speed * index / fps)] for index in range(fps)], fps) == ["moving"]


def test_two_objects_at_once_make_two_and_a_rod_in_pieces_makes_one():
    assert verdicts([[at(0.2, index / 10), at(0.7, index / 10)] for index in range(10)]) == ["moving"] * 2
    assert verdicts([[at(0.2, index / 10), at(0.22, index / 10 + 0.2)] for index in range(10)]) == ["moving"]


@pytest.mark.parametrize(("strong", "expected"), [(False, []), (True, ["stationary"])])
def test_hot_frames_in_different_places_are_no_object_unless_they_are_plain(strong, expected):
    assert verdicts([[at(lane, 0.5, strong=strong)] for lane in (0.1, 0.5, 0.9, 0.3, 0.7)]) == expected


@pytest.mark.parametrize("frames", [3, 200])
@pytest.mark.parametrize(
    ("sighting", "verdict"),
    [(at(0.5, 0.5), "faint"), (at(0.5, 0.5, strong=True), "stationary"), (at(0.5, 0, length=1), "stationary")],
)
def test_what_stays_put_is_told_apart_and_reported_once(sighting, verdict, frames):
    assert verdicts([[sighting]] * frames) == [verdict]


def test_a_faint_thing_becomes_an_object_when_it_moves_or_something_crosses_it():
    still = [[at(0.5, 0.5)]] * 50
    assert verdicts([*still, *([at(0.5, 0.5 + index / 20)] for index in range(10))]) == ["faint", "moving"]
    assert "moving" in verdicts([*still, *([at(0.5, 0.5), at(0.5, index / 10)] for index in range(15))])


@given(st.floats(0, 2 * math.pi), st.floats(0.3, 7))
def test_without_a_region_an_object_is_followed_in_any_direction(angle, speed):
    steps = [speed * index / 25 for index in range(25)]
    frames = [[at(step * math.cos(angle), step * math.sin(angle))] for step in steps]
    assert verdicts(frames, any_direction=True) == ["moving"]
