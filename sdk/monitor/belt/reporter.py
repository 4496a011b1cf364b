"""Writing a belt's findings to the event log, and latching those that must stop it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sdk.monitor.belt.coverage import Gap
from sdk.monitor.belt.figures import FIGURES
from sdk.monitor.belt.latch import Latch
from sdk.monitor.belt.limits import Crossing
from sdk.monitor.belt.tracks import Track
from sdk.monitor.config import BeltConfig
from sdk.monitor.profile import Profile


class Reporter:
    """`record(kind, **detail)` logs an event and gives its number. `hazards` has each one's priority."""

    def __init__(self, belt: BeltConfig, hazards: Mapping[str, int], latch: Latch, record: Callable[..., int]) -> None:
        self._belt, self._hazards, self._latch, self._record = belt, hazards, latch, record

    def track(self, track: Track, start: float, **context: Any) -> int:
        """`start` is the odometer's reading when it came into view."""
        naming = track.naming
        track.name = naming.likeliest(self._hazards, self._belt.confirm) or naming.likeliest(self._hazards, 1)
        detail = self._naming(track.name) if track.name else {}
        # A segmenter's outlines fit closer than an inspector's boxes, and only the boxes have views.
        closest = [one for one in track.sightings if not one.view] or track.sightings
        if sizes := [one.size_mm for one in closest if one.size_mm]:
            detail["length_mm"], detail["breadth_mm"] = (round(side, 0) for side in max(sizes))
        across, along = (round(side, 3) for side in track.place.size)
        track.event = self._record(
            "object" if track.is_object else "stationary",
            score=track.score or None,
            **context,
            observe_only=self._belt.observe_only,
            moving=track.verdict == "moving",
            lane=round(track.place.lane, 3),
            across=across,
            along=along,
            **detail,
        )
        if track.is_object:
            self._latch.add(track.event, "object", start)
            self._latch.note(track.event, detail)
        return track.event

    def test(self, **detail: Any) -> list[int]:
        """Not if something else has latched meanwhile, which would then be taken for the test."""
        if self._latch.event is not None:
            return []
        self._latch.add(event := self._record("test", **detail), "test")
        return [event]

    def new_names(self, tracks: Sequence[Track]) -> None:
        """An object may be told for what it is only as it comes nearer."""
        for track in tracks:
            name = track.naming.likeliest(self._hazards, self._belt.confirm)
            if track.is_object and track.event and name not in ("", track.name):
                track.name = name
                self._record("named", about=track.event, **self._naming(name))
                if self._latch.event is not None:
                    self._latch.note(track.event, {"name": name})

    def _naming(self, name: str) -> dict[str, Any]:
        return {"name": name, "priority": self._hazards.get(name)}

    def crossing(self, crossing: Crossing, profile: Profile, metres: float) -> int:
        figure = FIGURES[crossing.figure]
        unit = profile.unit if figure.unit == "length" else figure.unit
        detail = {"figure": crossing.figure, "value": round(crossing.value, 4), "limit": crossing.limit, "unit": unit}
        if crossing.level == "warn":
            return self._record("warning", **detail)
        boxes = [profile.lumps[0].box] if figure.passes and profile.lumps else []
        event = self._record("limit", **detail, boxes=boxes, observe_only=self._belt.observe_only)
        # A lump may have crossed the whole view by now.
        self._latch.add(event, "limit", metres - self._belt.assumed_view_length_m if figure.passes else None)
        self._latch.note(event, detail)
        return event

    def gap(self, gap: Gap, speed_assumed: bool) -> None:
        detail = {"seconds": round(gap.seconds, 2), "metres": round(gap.metres, 2), "speed_assumed": speed_assumed}
        if self._belt.latch_unwatched:
            detail |= {"observe_only": True} if self._belt.observe_only else {}
            self._latch.add(self._record("unwatched", **detail, reason=gap.cause), "unwatched", gap.start)
        else:
            self._record("gap", **detail, reason=gap.cause)
