"""Following what the inspector sees from frame to frame, so that one object makes one event."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

from runtime.belt_plane import BeltBox
from sdk.monitor.belt.naming import Naming

# An object that is buried for a moment is still the same object.
GONE_SECONDS = 0.5
# Lengths are in belt widths.
_FASTEST_BELT = 8.0  # a second: 6.5 m/s on a belt of 0.8 m
_LANE_SLACK, _ALONG_SLACK = 0.06, 0.15  # a box is no more exact than this, and one rod may give several
_LEAST_TRAVEL = 0.1
_STEADY_SHARE = 0.6  # of its way that an object must have made in one direction
_STILL_SECONDS = 0.4  # in which even a slow belt moves by `_LEAST_TRAVEL`
_HISTORY_SECONDS = 1.0
_SHORT_FOLLOW = 0.25  # of the view; a thing that was followed for less may have moved too little to tell
_ROD_LENGTH, _ROD_ASPECT = 0.25, 2.5  # the least, for the box around a rod or a rip

Verdict = Literal["moving", "stationary", "faint"]
"""The first two are objects. "faint" stays put and looks like light: flare, or a shadow."""


@dataclass(frozen=True)
class Sighting:
    """One box over the inspector's threshold, or around a hazard that a segmenter has named."""

    place: BeltBox
    score: float
    strong: bool = False  # it scores as a rod does, and clearly over the threshold
    view: Any = None  # its pixels, in case an operator marks it false
    name: str = ""
    area: float = 0  # of a named outline, as a share of the frame
    size_mm: tuple[float, float] | None = None  # length and breadth
    test: bool = False  # it was drawn for a test alarm


@dataclass(eq=False)
class Track:
    """`before`, `entered` and `left` are the belt's travel at the frame before it, and at its first and last."""

    first_seen: float
    before: float = 0
    entered: float = 0
    left: float = 0
    frames: int = 0  # in which it was seen, without repeated ones
    history: deque[tuple[float, BeltBox]] = field(default_factory=deque)
    hits: deque[bool] = field(default_factory=deque)  # in the newest frames
    sightings: list[Sighting] = field(default_factory=list)  # in the newest frame that had any
    naming: Naming = field(default_factory=Naming)
    name: str = ""  # as it was reported
    score: float = 0
    strong: bool = False
    confirmed: bool = False  # seen in enough frames to need a verdict
    verdict: Verdict | None = None
    event: int | None = None
    test: bool = False

    @property
    def place(self) -> BeltBox:
        return self.history[-1][1]

    @property
    def last_seen(self) -> float:
        return self.history[-1][0]

    @property
    def is_object(self) -> bool:
        return self.verdict in ("moving", "stationary")

    def distance(self, now: float, place: BeltBox, any_direction: bool) -> float:
        """How far `place` is from where this track should be by now; infinite if it cannot be the same thing."""
        (then, earlier), own, elapsed = self.history[0], self.place, now - self.last_seen
        share, unknown_reach = 0.0, _FASTEST_BELT * elapsed
        if len(self.history) > 2 and self.last_seen > then:
            share, unknown_reach = elapsed / (self.last_seen - then), 0
        step, sidestep = (own.middle - earlier.middle) * share, (own.lane - earlier.lane) * share * any_direction
        along = _gap(own.start + step, own.end + step, place.start, place.end)
        across = _gap(own.left + sidestep, own.right + sidestep, place.left, place.right)
        # A step counts as slack too: while an object enters the view, its middle moves at half of its speed.
        if across > _LANE_SLACK + abs(sidestep) + unknown_reach * any_direction:
            return math.inf
        return math.hypot(along, across) if along <= _ALONG_SLACK + abs(step) + unknown_reach else math.inf

    def add(self, now: float, sightings: list[Sighting]) -> None:
        lefts, starts, rights, ends = zip(*(sighting.place for sighting in sightings), strict=True)
        self.history.append((now, BeltBox(min(lefts), min(starts), max(rights), max(ends))))
        while len(self.history) > 3 and now - self.history[0][0] > _HISTORY_SECONDS:
            self.history.popleft()
        self.sightings = sightings
        self.naming.add(now, ((sighting.name, sighting.area) for sighting in sightings))
        self.score = max(self.score, *(sighting.score for sighting in sightings))
        self.strong |= any(sighting.strong for sighting in sightings)

    def may_have_slipped_through(self, travel: float, confirm: int) -> bool:
        """Whether a thing that has just gone was seen as often as an object could be in so few frames."""
        glimpsed = self.frames < confirm or self.left - self.entered < _SHORT_FOLLOW
        return glimpsed and travel - self.before >= 1

    def decide(self, now: float, any_direction: bool) -> Verdict | None:
        """None while it is too early to tell."""
        points = [(place.middle, place.lane * any_direction) for _, place in self.history]
        travel, way = math.dist(points[0], points[-1]), sum(math.dist(*pair) for pair in pairwise(points))
        if travel >= max(_LEAST_TRAVEL, _STEADY_SHARE * way):
            return "moving"
        if now - self.first_seen < _STILL_SECONDS:
            return None
        short, long = sorted(self.place.size)
        long_and_thin = long >= max(_ROD_LENGTH, _ROD_ASPECT * short)
        return "stationary" if self.strong or long_and_thin else "faint"


class Tracker:
    """A track is confirmed by `confirm` sightings in `of` frames. What it then does gives its verdict.

    Objects keep to their lane, unless the belt may run in `any_direction` because its region does not show which.
    """

    def __init__(self, confirm: int, of: int, any_direction: bool = False) -> None:
        self._confirm, self._of, self.any_direction = confirm, of, any_direction
        self.tracks: list[Track] = []
        self._strong_frames: deque[bool] = deque(maxlen=of)
        self._travel: float | None = None  # at the last frame that was neither a repeat nor partial

    def update(
        self, now: float, sightings: Sequence[Sighting], travel: float = 0, repeat: bool = False, partial: bool = False
    ) -> list[Track]:
        """Take one analysed frame. Gives the tracks whose verdict is new.

        `travel` is how far the belt has run, in lengths of the view. A `repeat` shows the same as the frame before.
        A `partial` frame was not looked at by every model.
        """
        seen, changed = self._assign(now, sightings, travel), []
        for track in self.tracks:
            gone = track not in seen and track.hits[-1]
            if track in seen:
                track.add(now, seen[track])
                if not repeat:
                    track.frames, track.left = track.frames + 1, travel
            track.hits.append(track in seen)
            track.confirmed |= sum(track.hits) >= self._confirm
            if gone and not track.is_object and track.may_have_slipped_through(travel, self._confirm):
                track.verdict = "moving"
                changed.append(track)
        self._travel = self._travel if repeat or partial else travel
        self._confirm_strong_frames(seen)
        for track in self.tracks:
            if track.confirmed and not track.is_object:
                # With `confirm = 1` the user wants a stop at the first sighting, which can show no motion.
                verdict = "moving" if self._confirm == 1 else track.decide(now, self.any_direction)
                if verdict not in (None, track.verdict):
                    track.verdict = verdict
                    changed.append(track)
        # At a low frame rate, half a second may be only a frame or two.
        self.tracks = [t for t in self.tracks if now - t.last_seen <= GONE_SECONDS or (any(t.hits) and not t.confirmed)]
        return changed

    def forget_objects(self) -> None:
        """After an outage, what is seen may be another object, and gets an event of its own."""
        self.tracks = [track for track in self.tracks if not track.is_object]

    def _assign(self, now: float, sightings: Sequence[Sighting], travel: float) -> dict[Track, list[Sighting]]:
        seen: dict[Track, list[Sighting]] = {}
        new: list[Track] = []
        for sighting in sightings:
            distances = {
                track: track.distance(now, sighting.place, self.any_direction)
                for track in (*self.tracks, *new)
                if track.test == sighting.test  # a real object must never pass for a part of a test
            }
            track = min(distances, key=distances.__getitem__, default=None)
            if track is None or distances[track] == math.inf:
                before = travel if self._travel is None else self._travel
                track = Track(
                    now,
                    before,
                    travel,
                    travel,
                    hits=deque(maxlen=self._of),
                    test=sighting.test,
                )
                track.history.append((now, sighting.place))  # for the next sightings of this frame to be matched to
                new.append(track)
            seen.setdefault(track, []).append(sighting)
        for track in new:
            track.history.clear()
        self.tracks += new
        return seen

    def _confirm_strong_frames(self, seen: dict[Track, list[Sighting]]) -> None:
        """Something plain that tumbles, or jumps between frames, makes no track. It must not get through for that."""
        strong = [track for track, sightings in seen.items() if any(one.strong and not one.test for one in sightings)]
        self._strong_frames.append(bool(strong))
        followed = any(track.confirmed and track.strong and not track.test for track in self.tracks)
        if strong and not followed and sum(self._strong_frames) >= self._confirm:
            strong[0].confirmed, strong[0].first_seen = True, min(track.first_seen for track in self.tracks)


def _gap(start: float, end: float, other_start: float, other_end: float) -> float:
    return max(other_start - end, start - other_end, 0)
