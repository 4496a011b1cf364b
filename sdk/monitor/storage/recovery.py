"""Noticing that the event log has lost something, and starting a new one with all that can be saved."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from runtime.errors import InputError
from runtime.files import write_whole
from sdk.monitor.storage.database import DATABASE, SCHEMA, DamagedLogError, EventReader, connect

WITNESS = "expected-events.json"
_CHUNK = 20  # rows; about one page of the file, so that a bad page costs few others
_MOST_ROWS = 10_000_000


def write_witness(folder: Path, events: Iterable[int]) -> None:
    """The numbers of the events that the log must hold: the newest, and those that are latched."""
    write_whole(folder / WITNESS, json.dumps(sorted(set(events))).encode())


def expected_events(folder: Path) -> list[int]:
    try:
        return [int(event) for event in json.loads((folder / WITNESS).read_bytes())]
    except (OSError, TypeError, ValueError):
        return []


def highest_number(folder: Path) -> int:
    """That the folder shows to have been given, whatever has become of the log."""
    pictures = (int(path.stem) for path in (folder / "media").glob("*.*") if path.stem.isdecimal())
    return max([*expected_events(folder), *pictures], default=0)


def is_intact(folder: Path, events: Iterable[int], thoroughly: bool = False) -> bool:
    if not (folder / DATABASE).exists():
        return False
    wanted = set(events)
    try:
        reader = EventReader(folder)
        if thoroughly:
            for (value,) in reader.rows("SELECT value FROM facts"):
                json.loads(value)
            if reader.rows("PRAGMA integrity_check(1)") != [("ok",)]:
                return False
        return len(reader.rows(f"SELECT id FROM events WHERE id IN ({', '.join(map(str, wanted))})")) == len(wanted)
    except (DamagedLogError, json.JSONDecodeError, TypeError, UnicodeDecodeError):
        return False


def create_log(folder: Path) -> None:
    with connect(folder / DATABASE, "mode=rwc") as connection:
        connection.executescript(SCHEMA)


def rebuild_log(folder: Path) -> None:
    """The old file is kept under another name."""
    folder.mkdir(parents=True, exist_ok=True)
    kept = folder / f"damaged-{datetime.now(timezone.utc):%Y%m%d-%H%M%S-%f}.sqlite"
    if (folder / DATABASE).exists() and not (folder / DATABASE).stat().st_size:
        (folder / DATABASE).unlink()
    for suffix in ("", "-wal", "-shm"):
        with suppress(FileNotFoundError):
            (folder / f"{DATABASE}{suffix}").rename(f"{kept}{suffix}")
    create_log(folder)
    with connect(folder / DATABASE) as connection:
        connection.executemany("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?)", _salvage(kept, "events", 6))
        connection.executemany(
            "INSERT OR IGNORE INTO facts VALUES (?, ?)", filter(_is_fact, _salvage(kept, "facts", 2))
        )


def _salvage(path: Path, table: str, columns: int) -> list[Any]:
    rows: list[Any] = []
    with suppress(InputError), connect(path, "mode=ro") as connection:
        connection.execute("PRAGMA writable_schema = ON")  # which lets a file that was cut short be read
        try:
            last = connection.execute(f"SELECT max(rowid) FROM {table}").fetchone()[0] or 0
        except sqlite3.DatabaseError:
            last = max(highest_number(path.parent), path.stat().st_size // _CHUNK)
        for start in range(0, min(last, _MOST_ROWS) + 1, _CHUNK):
            with suppress(sqlite3.DatabaseError):
                rows += connection.execute(
                    f"SELECT * FROM {table} WHERE rowid BETWEEN ? AND ?", (start, start + _CHUNK - 1)
                )
    return [row for row in rows if len(row) == columns]


def _is_fact(row: Any) -> bool:
    try:
        json.loads(row[1])
    except (TypeError, ValueError):
        return False
    return True
