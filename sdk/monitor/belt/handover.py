"""Keeping the latches when the cameras are renamed or reordered, or when the event log has been lost."""

from __future__ import annotations

from collections.abc import Sequence

from sdk.monitor.belt.position import POSITION
from sdk.monitor.storage.events import LOST, EventLog


def hand_over_latches(log: EventLog, names: Sequence[str | None]) -> None:
    """`names` has the belt cameras in their registers' order, and None for any other. Call it before they start."""
    belts = [name for name in names if name is not None]
    if log.fact(LOST):
        for belt in belts:
            log.record(belt, "log_lost")
        log.note(LOST, False)
    known = {fact.removeprefix("running/") for fact in log.fact_names() if fact.startswith("running/")}
    before = log.fact("cameras") or sorted(known)  # a log from 0.1.0 has no order
    gone = [name for name in before if name is not None and name not in belts]
    open_events = {name: log.latching_event(name) for name in before if name is not None}
    for place, name in enumerate(names):
        if name is None:
            continue
        # A new name may be any camera that has gone. And the PLC knows a camera only by its place.
        successor_of = gone if name not in before else []
        same_place = before[place : place + 1] if log.fact("cameras") else []
        for earlier in dict.fromkeys([*successor_of, *same_place]):
            if earlier != name and (event := open_events.get(earlier)):
                log.record(name, "inherited", event["id"], source=earlier)
        for earlier in successor_of:
            for fact in ("running", "pause", POSITION):
                log.note(f"{fact}/{name}", log.fact(f"{fact}/{name}") or log.fact(f"{fact}/{earlier}"))
    log.note("cameras", list(names))
