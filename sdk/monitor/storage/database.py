"""The event log's file: its format, and reading it."""

from __future__ import annotations

import csv
import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TextIO

from runtime.errors import InputError

FORMAT = 1
DATABASE = "events.sqlite"
# The kinds of event that latch the alarm. The registers number them from 1, in this order.
LATCHING = ("object", "unclean_stop", "unwatched", "log_lost", "inherited", "limit", "test")
COLUMNS = ("id", "time", "camera", "kind", "about", "detail")
SCHEMA = f"""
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

Event = dict[str, Any]


class DamagedLogError(InputError):
    """The file is missing, emptied or corrupt, as against a disk that is full or busy."""


@contextmanager
def connect(path: Path, options: str = "mode=rw") -> Iterator[sqlite3.Connection]:
    """One transaction. Each has a connection of its own, so that a file that was deleted or replaced is noticed."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{options}", timeout=10, uri=True)) as connection:
            connection.text_factory = lambda raw: raw.decode(errors="replace")
            connection.execute("PRAGMA synchronous = FULL")
            with connection:
                yield connection
    except sqlite3.Error as error:
        # SQLite reports corruption as a plain DatabaseError, and trouble with the disk as an OperationalError.
        if type(error) is sqlite3.DatabaseError or "no such" in str(error) or not path.exists():
            advice = "`coal-run events CONFIG --repair` keeps this file and saves what can be read, as the monitor does"
            raise DamagedLogError(f"{path}: damaged ({error}); {advice}") from error
        raise InputError(f"{path}: {error}") from error


def as_event(row: Sequence[Any]) -> Event:
    """A row that is damaged keeps what it has as text."""
    event = dict(zip(COLUMNS, (str(cell) if isinstance(cell, bytes) else cell for cell in row), strict=True))
    try:
        return event | {"detail": {**json.loads(event["detail"])}}
    except (TypeError, ValueError):
        return event | {"detail": {"damaged": event["detail"]}}


class EventReader:
    """Reads a log folder, also while a monitor is writing it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / DATABASE
        if not self.path.exists():
            raise InputError(f"{self.path}: no event log; the monitor writes one")
        if (found := self.rows("PRAGMA user_version")[0][0]) > FORMAT:
            raise InputError(f"{self.path}: has format {found}, and this coal-edge reads {FORMAT}; upgrade it")

    def rows(self, query: str, *values: object) -> list[Any]:
        try:
            with connect(self.path) as connection:
                return connection.execute(query, values).fetchall()
        except DamagedLogError:
            raise
        except InputError:  # even reading makes a lock file, which a full or read-only disk refuses
            with connect(self.path, "immutable=1") as connection:
                return connection.execute(query, values).fetchall()

    def _events(self, clause: str, *values: object) -> list[Event]:
        return [as_event(row) for row in self.rows(f"SELECT * FROM events {clause}", *values)]

    def after(self, event: int, most: int) -> list[Event]:
        return self._events("WHERE id > ? ORDER BY id LIMIT ?", event, most)

    def __iter__(self) -> Iterator[Event]:
        last = 0
        while events := self.after(last, 10_000):
            yield from events
            last = events[-1]["id"]

    def newest(self, most: int, kinds: Sequence[str]) -> list[Event]:
        """With a `most` of -1, all of them."""
        return self._events(f"WHERE kind IN ({', '.join('?' * len(kinds))}) ORDER BY id DESC LIMIT ?", *kinds, most)

    def event(self, event: int) -> Event | None:
        return next(iter(self._events("WHERE id = ?", min(event, 2**62))), None)

    def latching_events(self) -> dict[str, Event]:
        """For each camera, the event that is waiting to be acknowledged."""
        raised = f"SELECT max(id) FROM events WHERE kind IN ({', '.join('?' * len(LATCHING))}) GROUP BY camera"
        released = "SELECT about FROM events WHERE kind = 'acknowledged' AND about IS NOT NULL"
        events = self._events(f"WHERE id IN ({raised}) AND id NOT IN ({released})", *LATCHING)
        return {event["camera"]: event for event in events}

    def unacknowledged(self, camera: str, kinds: Sequence[str]) -> list[Event]:
        """The camera's events of these kinds since its last acknowledge, oldest first."""
        last = "SELECT coalesce(max(id), 0) FROM events WHERE kind = 'acknowledged' AND camera = ?"
        clause = f"WHERE kind IN ({', '.join('?' * len(kinds))}) AND camera = ? AND id > ({last}) ORDER BY id"
        return self._events(clause, *kinds, camera, camera)

    def about(self, kinds: Sequence[str], among: Collection[int] | None = None) -> list[Event]:
        """The events of these kinds, oldest first; with `among`, only those that are about one of these events."""
        clause = f"WHERE kind IN ({', '.join('?' * len(kinds))})"
        if among is None:
            return self._events(f"{clause} ORDER BY id", *kinds)
        clause += " AND about IN (SELECT value FROM json_each(?)) ORDER BY id"
        return self._events(clause, *kinds, json.dumps(list(among))) if among else []

    def false_marks(self, among: Collection[int] | None = None) -> dict[int, Event]:
        """For each object that stands marked as a false alarm, the event that marked it."""
        last_words = {event["about"]: event for event in self.about(("marked_false", "unmarked_false"), among)}
        marks = {about: event for about, event in last_words.items() if event["kind"] == "marked_false"}
        return {about: mark for about, mark in marks.items() if isinstance(about, int)}


def write_csv(file: TextIO, events: Iterable[Event], columns: Sequence[str] = COLUMNS) -> int:
    writer, count = csv.writer(file), 0
    writer.writerow(columns)
    for event in events:
        cells = event | {"detail": json.dumps(event["detail"], ensure_ascii=False)}
        writer.writerow(_as_text(cells[column]) for column in columns)
        count += 1
    return count


def _as_text(cell: object) -> object:
    """A spreadsheet would run a name such as =1+1 as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell
