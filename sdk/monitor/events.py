"""The event log: SQLite, append-only, written by its own thread so that a slow disk delays nothing."""

from __future__ import annotations

import csv
import json
import logging
import sqlite3
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, TextIO

from filelock import FileLock, Timeout

from runtime.errors import InputError
from sdk.strict_json import to_json

FORMAT = 1
DATABASE = "events.sqlite"
LATCHING = ("object", "unclean_stop")
_log = logging.getLogger(__name__)
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS events (
    id INTEGER PRIMARY KEY, time TEXT NOT NULL, camera TEXT NOT NULL,
    kind TEXT NOT NULL, about INTEGER, detail TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS by_kind ON events (kind, camera, id);
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
PRAGMA user_version = {FORMAT};
"""


class EventReader:
    """Reads a log folder, also while a monitor is writing it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / DATABASE
        if not self._path.exists():
            raise InputError(f"{self._path}: no event log; the monitor writes one")
        if (found := self._one("PRAGMA user_version")) > FORMAT:
            raise InputError(f"{self._path}: has format {found}, and this coal-edge reads {FORMAT}; upgrade it")

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, timeout=10)) as connection, connection:
                connection.row_factory = sqlite3.Row
                connection.execute("PRAGMA synchronous = FULL")
                yield connection
        except sqlite3.Error as error:
            raise InputError(f"{self._path}: {error}") from error

    def _one(self, query: str, *values: object) -> Any:
        with self._connect() as connection:
            row = connection.execute(query, values).fetchone()
        return row and row[0]

    def _events(self, clause: str, *values: object) -> Iterator[dict[str, Any]]:
        with self._connect() as connection:
            for row in connection.execute(f"SELECT * FROM events {clause}", values):
                yield dict(row) | {"detail": json.loads(row["detail"])}

    def after(self, event: int, most: int = -1) -> Iterator[dict[str, Any]]:
        return self._events("WHERE id > ? ORDER BY id LIMIT ?", event, most)

    def newest(self, most: int, kinds: Sequence[str]) -> list[dict[str, Any]]:
        marks = ", ".join("?" * len(kinds))
        return list(self._events(f"WHERE kind IN ({marks}) ORDER BY id DESC LIMIT ?", *kinds, most))

    def event(self, event: int) -> dict[str, Any] | None:
        return next(iter(list(self._events("WHERE id = ?", min(event, 2**62)))), None)

    def fact(self, name: str) -> Any:
        return json.loads(self._one("SELECT value FROM facts WHERE name = ?", name) or "null")

    def latched(self, camera: str) -> int | None:
        raised = self._one("SELECT max(id) FROM events WHERE kind IN (?, ?) AND camera = ?", *LATCHING, camera)
        released = self._one("SELECT max(about) FROM events WHERE kind = 'acknowledged' AND camera = ?", camera)
        return raised if raised != released else None

    def write_csv(self, file: TextIO) -> int:
        writer, count = csv.writer(file), 0
        writer.writerow(["id", "time", "camera", "kind", "about", "detail"])
        for event in self.after(0):
            cells = event | {"detail": json.dumps(event["detail"], ensure_ascii=False)}
            # A spreadsheet would run a name such as =1+1 as a formula.
            writer.writerow(
                f"'{c}" if isinstance(c, str) and c.lstrip()[:1] in tuple("=+-@") else c for c in cells.values()
            )
            count += 1
        return count


class EventLog(EventReader):
    """The one writer of a log folder. `record` never waits, and nothing that it takes is dropped."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._owner = FileLock(folder / "lock", thread_local=False)
        try:
            self._owner.acquire(timeout=0)
        except Timeout:
            raise InputError(f"{folder}: another monitor is writing this log; give each its own log.folder") from None
        (folder / DATABASE).touch()
        super().__init__(folder)
        with self._connect() as connection:
            connection.executescript(_SCHEMA)
        self._last = self._one("SELECT max(id) FROM events") or 0
        self._pending: deque[tuple[str, tuple[object, ...]]] = deque()
        self._changed, self._closing = threading.Condition(), False
        self.failing = False
        self._thread = threading.Thread(target=self._run, name="event log", daemon=True)
        self._thread.start()

    def record(self, camera: str, kind: str, about: int | None = None, **detail: object) -> int:
        time = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
        with self._changed:
            self._last += 1
            row = self._last, time, camera, kind, about, to_json(detail)
            self._queue("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?)", *row)
            return self._last

    def note(self, name: str, value: object) -> None:
        """Store a fact, in order with the events."""
        self._queue("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, json.dumps(value))

    def forget_states(self, count: int, up_to: int) -> None:
        """Make room by dropping the oldest changes of state. Alarms and acknowledgements stay."""
        # The newest row stays too, since numbering goes on from it.
        oldest = "SELECT id FROM events WHERE kind = 'state' AND id < ? ORDER BY id LIMIT ?"
        self._queue(f"DELETE FROM events WHERE id IN ({oldest})", min(up_to, self._last), count)

    def flush(self, timeout: float = 5) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._pending, timeout)

    def close(self) -> None:
        self.flush()
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join(5)
        self._owner.release()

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
                batch = list(self._pending)
            if batch and self._write(batch):
                with self._changed:
                    for _ in batch:
                        self._pending.popleft()
                    self._changed.notify_all()

    def _write(self, batch: list[tuple[str, tuple[object, ...]]]) -> bool:
        try:
            with self._connect() as connection:
                for statement, values in batch:
                    connection.execute(statement, values)
        except InputError as error:
            if not self.failing:
                _log.error("%s; events wait in memory until it can be written", error)
            self.failing = True
        else:
            self.failing = False
        return not self.failing
