import csv
import io
import sqlite3
import time
from contextlib import closing

import pytest

from runtime import InputError
from sdk.monitor.config import LogConfig
from sdk.monitor.events import DATABASE, EventLog, EventReader
from sdk.monitor.recorder import Archive
from services import wait_for


def test_events_wait_out_a_stuck_disk_without_holding_up_the_caller(tmp_path):
    with closing(EventLog(tmp_path)) as log, closing(sqlite3.connect(tmp_path / DATABASE)) as blocker:
        blocker.execute("BEGIN EXCLUSIVE")
        numbers = [log.record("belt", "object") for _ in range(500)]
        assert not log.flush(0.3)
        blocker.rollback()
    assert [event["id"] for event in EventReader(tmp_path).after(0)] == numbers


def test_events_wait_out_a_failing_disk(tmp_path):
    folder = tmp_path / "log"
    with closing(EventLog(folder)) as log:
        folder.rename(tmp_path / "away")
        log.record("belt", "object")
        wait_for(lambda: log.failing)
        (tmp_path / "away").rename(folder)
        wait_for(lambda: not log.failing)
        assert log.latched("belt") == 1


def test_one_writer_and_no_newer_format(tmp_path):
    with closing(EventLog(tmp_path)), pytest.raises(InputError, match="another monitor"):
        EventLog(tmp_path)
    with closing(sqlite3.connect(tmp_path / DATABASE)) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="upgrade"):
        EventLog(tmp_path)


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    with closing(EventLog(tmp_path)) as log:
        log.record('=HYPERLINK("x"), 皮带', "object")
    log.write_csv(file := io.StringIO())
    assert list(csv.reader(io.StringIO(file.getvalue())))[1][2] == '\'=HYPERLINK("x"), 皮带'


def test_the_quota_costs_old_pictures_and_no_alarm(tmp_path):
    with (
        closing(EventLog(tmp_path)) as log,
        closing(Archive(LogConfig(folder=tmp_path, quota_mb=1), log, int)) as archive,
    ):
        for _ in range(10):
            archive.save(log.record("belt", "object"), ".jpg", lambda path: path.write_bytes(bytes(300_000)))
            time.sleep(0.01)
    assert sorted(int(path.stem) for path in (tmp_path / "media").iterdir()) == [8, 9, 10]
    assert len(list(log.after(0))) == 10
