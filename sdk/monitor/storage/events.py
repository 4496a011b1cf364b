"""The event log's one writer. It has its own thread, so that a slow disk delays nothing."""

from __future__ import annotations

import json
import logging
import threading
import time
from collections import deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from runtime.errors import InputError
from runtime.strict_json import to_json
from sdk.monitor.storage import recovery
from sdk.monitor.storage.database import (
    DATABASE,
    LATCHING,
    DamagedLogError,
    Event,
    EventReader,
    as_event,
    connect,
)

LOST = "lost"  # a fact that is true from the loss of a log until its belts have been latched for it
_log = logging.getLogger(__name__)
_ADD_EVENT = "INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?)"
_SET_FACT = "INSERT OR REPLACE INTO facts VALUES (?, ?)"
_STORE_SECONDS = 0.15  # an alarm waits this long for the disk at most
_RESERVE, _RESERVE_BYTES = "reserve", 2**20  # a file that is deleted when the disk is full, to make room for events

_Statement = tuple[str, tuple[Any, ...]]


class EventLog(EventReader):
    """`record` never waits. What it takes is stored, or else named in the error that `close` raises."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._owner = FileLock(folder / "lock", thread_local=False)
        try:
            self._owner.acquire(timeout=0)
        except Timeout:
            raise InputError(f"{folder}: another monitor is writing this log; give each its own log.folder") from None
        used = (folder / "media").exists() or recovery.expected_events(folder)
        if not used and not (folder / DATABASE).exists():
            recovery.create_log(folder)
        if lost := not recovery.is_intact(folder, recovery.expected_events(folder), thoroughly=True):
            _log.error("%s: was damaged, emptied or deleted; what could be read is in a new one", folder / DATABASE)
            recovery.rebuild_log(folder)
        super().__init__(folder)
        self._facts = {name: json.loads(value) for name, value in self.rows("SELECT * FROM facts")}
        self._latching = self.latching_events()
        self._stored = self.rows("SELECT max(id) FROM events")[0][0] or 0
        self._last = max(self._stored, recovery.highest_number(folder))
        self._pending: deque[_Statement] = deque()
        self._changed, self._closing = threading.Condition(), False
        self._latched_at = 0.0
        self.failing = False
        if lost:
            self.note(LOST, True)
            self.record("", "log_rebuilt")
        with suppress(OSError):
            (folder / _RESERVE).write_bytes(bytes(_RESERVE_BYTES))
        self._thread = threading.Thread(target=self._run, name="event log", daemon=True)
        self._thread.start()

    def record(self, camera: str, kind: str, about: int | None = None, **detail: object) -> int:
        now = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
        with self._changed:
            self._last += 1
            row = self._last, now, camera, kind, about, to_json(detail)
            if kind in LATCHING:
                self._latching[camera], self._latched_at = as_event(row), time.monotonic()
            elif kind == "acknowledged" and self._latching.get(camera, {}).get("id") == about:
                del self._latching[camera]
            self._queue(_ADD_EVENT, *row)
            return self._last

    def latching_event(self, camera: str) -> Event | None:
        return self._latching.get(camera)

    def note(self, name: str, value: object) -> None:
        """Store a fact, in order with the events."""
        with self._changed:
            self._facts[name] = value
            self._queue(_SET_FACT, name, json.dumps(value))

    def fact(self, name: str) -> Any:
        return self._facts.get(name)

    def fact_names(self) -> list[str]:
        return list(self._facts)

    def newest(self, most: int, kinds: Sequence[str]) -> list[Event]:
        """With those that are still waiting for the disk."""
        waiting = [event for event in self.waiting() if event["kind"] in kinds]
        events = {event["id"]: event for event in (*super().newest(most, kinds), *waiting)}
        return [events[number] for number in sorted(events, reverse=True)[: most if most >= 0 else None]]

    def about(self, kinds: Sequence[str], among: Collection[int] | None = None) -> list[Event]:
        """With those that are still waiting for the disk."""
        waiting = [one for one in self.waiting() if one["kind"] in kinds and (among is None or one["about"] in among)]
        events = {event["id"]: event for event in (*super().about(kinds, among), *waiting)}
        return [events[number] for number in sorted(events)]

    def forget_states(self, count: int, up_to: int) -> None:
        """Make room by dropping the oldest changes of state. Alarms and acknowledgements stay."""
        # The newest row stays too, since numbering goes on from it.
        oldest = "SELECT id FROM events WHERE kind = 'state' AND id < ? ORDER BY id LIMIT ?"
        self._queue(f"DELETE FROM events WHERE id IN ({oldest})", min(up_to, self._stored), count)

    def wait_until_stored(self, event: int) -> None:
        """Returns at once unless a latching event is under `_STORE_SECONDS` old, since a slow disk must not hide it."""
        with self._changed:
            self._changed.wait_for(lambda: self._stored >= event, self._latched_at + _STORE_SECONDS - time.monotonic())

    def flush(self, timeout: float = 5) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._pending, timeout)

    def close(self) -> None:
        stored = self.flush()
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join(5)
        self._owner.release()
        if not stored:
            for event in (events := self.waiting()):
                _log.error("not stored: %s", to_json(event))
            raise InputError(
                f"{self.path}: cannot be written, so {len(events)} events are only in this program's output; "
                "make room on that disk. The next start will latch an alarm"
            )

    def waiting(self) -> list[Event]:
        """The events that are not on the disk yet."""
        with self._changed:
            return [as_event(values) for statement, values in self._pending if statement == _ADD_EVENT]

    def _queue(self, statement: str, *values: object) -> None:
        with self._changed:
            self._pending.append((statement, values))
            self._changed.notify_all()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closing or (self._pending and not self.failing), 1)
                if self._closing:
                    return
                batch, latched = list(self._pending), [event["id"] for event in self._latching.values()]
            try:
                self._store(batch, latched)
            except (InputError, OSError) as error:
                if not self.failing:
                    _log.error("%s; events wait in memory until it can be written", error)
                self.failing = True
                with suppress(OSError):
                    (self.folder / _RESERVE).unlink()
            else:
                self.failing = False

    def _store(self, batch: list[_Statement], latched: list[int]) -> None:
        try:
            if not recovery.is_intact(
                self.folder, [one for one in (*latched, self._stored) if 0 < one <= self._stored]
            ):
                raise DamagedLogError
            if not batch:
                return
            with connect(self.path) as connection:
                for statement, values in batch:
                    connection.execute(statement, values)
        except DamagedLogError:
            self._rebuild()
            return
        added = [values[0] for statement, values in batch if statement == _ADD_EVENT]
        with self._changed:
            self._stored = max([self._stored, *added])
            self._changed.notify_all()
        if added:
            with suppress(OSError):  # an older witness only asks for less
                recovery.write_witness(self.folder, [*latched, self._stored])
        with self._changed:
            for _ in batch:
                self._pending.popleft()
            self._changed.notify_all()

    def _rebuild(self) -> None:
        """The latches and the facts are still known, so the new log gets them again."""
        _log.error("%s: was damaged, emptied or deleted; what could be read is in a new one", self.path)
        recovery.rebuild_log(self.folder)
        with self._changed:
            self._stored = 0
            # An acknowledge that was lost would bring an old latch back, which is the safe side.
            for event in self._latching.values():
                self._queue(_ADD_EVENT, *(event | {"detail": to_json(event["detail"])}).values())
            for name, value in self._facts.items():
                self._queue(_SET_FACT, name, json.dumps(value))
            self.record("", "log_rebuilt")
