import csv
import io
import resource
import shutil
import sqlite3
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from commands import report, run
from runtime import InputError
from sdk.monitor.belt.handover import hand_over_latches
from sdk.monitor.config import LogConfig
from sdk.monitor.storage.archive import Archive, export_false_frames, media_path
from sdk.monitor.storage.database import DATABASE, EventReader, write_csv
from sdk.monitor.storage.events import LOST, EventLog
from services import wait_for


def test_events_wait_out_a_stuck_disk_without_holding_up_the_caller(tmp_path):
    with closing(EventLog(tmp_path)) as log, closing(sqlite3.connect(tmp_path / DATABASE)) as blocker:
        blocker.execute("BEGIN EXCLUSIVE")
        numbers = [log.record("belt", "object") for _ in range(500)]
        assert not log.flush(0.3)
        blocker.rollback()
    assert [event["id"] for event in EventReader(tmp_path)] == numbers


@contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_events_wait_out_a_full_disk_and_can_be_read_meanwhile(tmp_path, caplog):
    caplog.set_level("CRITICAL")
    with closing(EventLog(tmp_path)) as log:
        log.record("belt", "object")
        log.flush()
        with full_disk():
            log.record("belt", "object")
            wait_for(lambda: log.failing)
            shown = [event["id"] for event in log.newest(9, ["object"])]
        wait_for(lambda: not log.failing)
    assert (shown, EventReader(tmp_path).latching_events()["belt"]["id"]) == ([2, 1], 2)


def test_a_stop_on_a_full_disk_is_an_error(tmp_path, caplog):
    caplog.set_level("CRITICAL")
    log = EventLog(tmp_path)
    with full_disk(), pytest.raises(InputError, match="1 events"):
        log.record("belt", "object")
        log.close()


def delete_rows(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("DELETE FROM events")


def overwrite_a_page(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size - 2 * 4096)
        file.write(b"\xff" * 4096)


LOSSES = {
    "deleted": Path.unlink,
    "emptied": lambda path: path.write_bytes(b""),
    "not a database": lambda path: path.write_bytes(b"x" * 9000),
    "rows deleted": delete_rows,
}


def long_log(folder):
    with closing(EventLog(folder)) as log:
        return [log.record("belt", "object", note="x" * 100) for _ in range(400)][-1]


@pytest.mark.parametrize("lose", [*LOSSES.values(), overwrite_a_page], ids=[*LOSSES, "a bad page"])
def test_a_log_that_was_lost_is_known_to_be_and_numbering_goes_on(tmp_path, lose):
    last = long_log(tmp_path)
    lose(tmp_path / DATABASE)
    with closing(EventLog(tmp_path)) as log:
        assert log.fact(LOST)
        assert log.record("belt", "state") > last
    assert (len(list(log)) > 300) == (lose is overwrite_a_page)


@pytest.mark.parametrize("lose", [*LOSSES.values(), lambda path: shutil.rmtree(path.parent)], ids=[*LOSSES, "folder"])
def test_a_log_that_is_lost_while_running_gets_its_latch_back(tmp_path, lose):
    with closing(EventLog(tmp_path / "log")) as log:
        event = log.record("belt", "object", score=3)
        log.note("running/belt", True)
        log.flush()
        lose(log.path)
        wait_for(lambda: log._last > event)
    with closing(EventLog(tmp_path / "log")) as log:
        assert (log.latching_event("belt")["detail"], log.fact("running/belt")) == ({"score": 3}, True)


def test_damage_is_named_with_a_way_forward(tmp_path):
    long_log(folder := tmp_path / "monitor-log")
    (config := tmp_path / "site.toml").write_text("[[camera]]\nname = 'belt'\nmodel = 'belt'\nsource = 'a'")
    with closing(sqlite3.connect(folder / DATABASE)) as connection, connection:
        connection.execute("UPDATE events SET detail = '{bad', camera = x'ff' WHERE id = 400")
    assert report("coal-run", "events", config)["alarms"][0]["detail"] == {"damaged": "{bad"}
    overwrite_a_page(folder / DATABASE)
    assert "--repair" in run("coal-run", "events", config, "--csv", tmp_path / "a.csv", code=2).stderr
    assert report("coal-run", "events", config, "--repair", "--csv", tmp_path / "a.csv")["exported"] > 300
    assert len(list(folder.glob("damaged-*.sqlite"))) == 1


@pytest.mark.parametrize(
    ("names", "latched"),
    [
        (["a", "b"], ["a"]),
        (["c", "b"], ["c"]),
        (["b", "a"], ["b", "a"]),
        ([None, "b", "c"], ["c"]),
        (["a", "c"], ["a"]),
    ],
)
def test_a_latch_follows_a_camera_to_its_new_name_or_place(tmp_path, names, latched):
    with closing(EventLog(tmp_path)) as log:
        hand_over_latches(log, ["a", "b"])
        log.record("a", "object")
        hand_over_latches(log, names)
        assert [name for name in names if log.latching_event(name)] == latched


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
    write_csv(file := io.StringIO(), log)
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
    assert len(list(log)) == 10


def test_the_quota_spares_false_alarms_and_other_peoples_files(tmp_path):
    (tmp_path / "media").mkdir()
    (tmp_path / "media" / "0 notes.txt").write_text("mine")
    with (
        closing(EventLog(tmp_path)) as log,
        closing(Archive(LogConfig(folder=tmp_path, quota_mb=1), log, int)) as archive,
    ):
        events = [log.record("belt", "object") for _ in range(10)]
        log.record("belt", "marked_false", events[0])
        for event in events:
            archive.save(event, ".jpg", lambda path: path.write_bytes(bytes(300_000)))
        wait_for(media_path(tmp_path, events[-1], ".jpg").exists)
        log.record("belt", "marked_false", events[1])
    assert export_false_frames(log, tmp_path / "false") == (1, [events[1]])
    assert (tmp_path / "media" / "0 notes.txt").exists()
