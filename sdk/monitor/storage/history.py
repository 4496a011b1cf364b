"""The event log as an operator reads it: each event with what became of it, and the totals of a shift."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Any

from sdk.monitor.storage.database import LATCHING, Event, as_event
from sdk.monitor.storage.events import EventLog

OUTAGE = "outage"  # the kind that is shown for a `state` event that is unknown or a fault
# The kinds that a user can ask for together.
GROUPS = {
    "alarms": LATCHING,
    "objects": ("object",),
    "limits": ("limit", "warning"),
    "unwatched": ("unwatched", "gap", "unclean_stop"),
    "outages": (OUTAGE,),
    "tests": ("test", "test_failed"),
    "operator": ("acknowledged", "marked_false", "unmarked_false", "position_learnt"),
    "monitor": ("model_swapped", "model_refused", "mark_learnt", "mark_refused", "log_rebuilt", "stationary"),
}
_ALL = tuple(dict.fromkeys(kind for kinds in GROUPS.values() for kind in kinds))
_IS_OUTAGE = """(detail LIKE '{"state": "unknown"%' OR detail LIKE '{"state": "fault"%')"""
_IS_LATCHING = f"IN ({', '.join(map(repr, LATCHING))})"
# The event that ended each one: a latch's acknowledge, or the state after an outage.
_ENDED_BY = f"""CASE
    WHEN e.kind = 'state' THEN (SELECT min(id) FROM events WHERE kind = 'state' AND camera = e.camera AND id > e.id)
    WHEN e.kind {_IS_LATCHING} THEN (
        SELECT min(id) FROM events WHERE kind = 'acknowledged' AND camera = e.camera AND id > e.id AND about >= e.id
    )
END"""
_MOST_RELEASED = 20  # that are listed for one acknowledge
_LAST_ID = 2**62


@dataclass(frozen=True)
class Selection:
    camera: str | None = None
    group: str | None = None  # of `GROUPS`
    start: datetime | None = None
    end: datetime | None = None
    before: int = _LAST_ID  # an event's number

    @property
    def kinds(self) -> Sequence[str]:
        return GROUPS[self.group] if self.group else _ALL

    def where(self, kinds: Sequence[str]) -> tuple[str, list[object]]:
        """An SQL condition, and its values."""
        # The plus keeps SQLite off the index by kind, which would have it sort every match for one page.
        outages = f" OR +kind = 'state' AND {_IS_OUTAGE}" if OUTAGE in kinds else ""
        condition = f"(+kind IN ({', '.join('?' * len(kinds))}){outages})"
        values: list[object] = list(kinds)
        limits = {"id <": self.before, "camera =": self.camera, "time >=": _text(self.start), "time <": _text(self.end)}
        for test, value in limits.items():
            if value is not None:
                condition, values = f"{condition} AND {test} ?", [*values, value]
        return condition, values

    def admits(self, event: Event) -> bool:
        in_time = (_text(self.start) or "") <= event["time"] < (_text(self.end) or "9")
        return in_time and event["id"] < self.before and self.camera in (None, event["camera"])


def _text(time: datetime | None) -> str | None:
    """As the log writes it, so that texts compare as times do."""
    return time.astimezone(timezone.utc).isoformat(timespec="milliseconds") if time else None


class History:
    def __init__(self, log: EventLog) -> None:
        self._log = log

    def page(self, selection: Selection, most: int) -> list[Event]:
        """The newest first. Each has a `status`, and where they apply `ended`, `released`, `false` and `name`."""
        waiting = [one for one in self._log.waiting() if one["kind"] in selection.kinds and selection.admits(one)]
        condition, values = selection.where(selection.kinds)
        rows = self._log.rows(
            f"SELECT *, {_ENDED_BY} FROM events e WHERE {condition} ORDER BY id DESC LIMIT ?", *values, most
        )
        endings = self._by_number([row[-1] for row in rows if row[-1]])
        events = {one["id"]: one | {"ended": None} for one in waiting}
        events |= {row[0]: as_event(row[:-1]) | {"ended": endings.get(row[-1])} for row in rows}
        page = [events[number] for number in sorted(events, reverse=True)[:most]]
        self._add_outcomes(page)
        return page

    def all(self, selection: Selection) -> Iterator[Event]:
        while page := self.page(selection, 5000):
            yield from page
            selection = replace(selection, before=page[-1]["id"])

    def _by_number(self, numbers: list[int]) -> dict[int, Event]:
        rows = self._log.rows("SELECT * FROM events WHERE id IN (SELECT value FROM json_each(?))", json.dumps(numbers))
        return {row[0]: as_event(row) for row in rows}

    def _add_outcomes(self, page: list[Event]) -> None:
        objects = {event["id"] for event in page if event["kind"] == "object"}
        names = {event["about"]: event["detail"].get("name") for event in self._log.about(["named"], objects)}
        marks = self._log.false_marks(objects)
        released = self._released([event for event in page if event["kind"] == "acknowledged"])
        for event in page:
            number, kind = event["id"], event["kind"]
            event["status"] = ""
            if kind == "state":
                event["kind"], event["status"] = OUTAGE, "ended" if event["ended"] else "ongoing"
            elif kind in LATCHING:
                event["status"] = "acknowledged" if event["ended"] else "not_acknowledged"
            if kind == "object":
                event["false"], event["name"] = marks.get(number), names.get(number) or event["detail"].get("name")
            if kind == "acknowledged":
                event["released"] = released.get(number, [])

    def _released(self, acknowledges: list[Event]) -> dict[int, list[int]]:
        """For each acknowledge, the older events that it released along with the one that it names."""
        query = f"""SELECT a.id, (
            SELECT json_group_array(id) FROM (
                SELECT id FROM events WHERE kind {_IS_LATCHING} AND camera = a.camera AND id < a.about
                AND id > coalesce(
                    (SELECT about FROM events WHERE kind = 'acknowledged' AND camera = a.camera AND id < a.id
                     ORDER BY id DESC LIMIT 1), 0
                ) LIMIT {_MOST_RELEASED}
            )
        ) FROM events a WHERE a.id IN (SELECT value FROM json_each(?))"""
        rows = self._log.rows(query, json.dumps([event["id"] for event in acknowledges]))
        return {number: sorted(json.loads(older)) for number, older in rows}

    def summary(self, selection: Selection) -> dict[str, Any]:
        """A stop is a latch from its first event to its acknowledge. Tests and observing-only cameras make none."""
        condition, values = selection.where((*LATCHING, "gap", "acknowledged", OUTAGE))
        query = f"""SELECT id, camera, kind, detail LIKE '%"observe_only": true%',
            CASE WHEN kind IN ('unwatched', 'gap') AND json_valid(detail) THEN json_extract(detail, '$.seconds') END
            FROM events WHERE {condition} ORDER BY id"""
        rows, stopped = self._log.rows(query, *values), set()
        marks = self._log.false_marks({number for number, _, kind, *_ in rows if kind == "object"})
        counts: Counter[str] = Counter()
        unwatched_s = 0.0
        for number, camera, kind, observing, seconds in rows:
            counts[kind] += 1
            counts["false"] += number in marks
            unwatched_s += seconds or 0
            if kind == "acknowledged":
                stopped.discard(camera)
            elif kind in LATCHING and kind != "test" and not observing and camera not in stopped:
                stopped.add(camera)
                counts["stops"] += 1
        return {
            "objects": counts["object"],
            "false_objects": counts["false"],
            "stops": counts["stops"],
            "minutes_unwatched": round(unwatched_s / 60, 1),
            "outages": counts["state"],
        }
