from contextlib import closing
from datetime import datetime, timedelta, timezone

from hypothesis import given
from hypothesis import strategies as st

from sdk.monitor.storage.events import EventLog
from sdk.monitor.storage.history import History, Selection


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from(["object", "test", "acknowledge", "false"])), max_size=25)
)
def test_each_event_is_shown_once_with_the_acknowledge_that_released_it(tmp_path_factory, steps):
    with closing(EventLog(tmp_path_factory.mktemp("log"))) as log:
        waiting, released_by, false, stops = {"a": {}, "b": {}}, {}, set(), 0
        for camera, step in steps:
            own = waiting[camera]
            if step in ("object", "test"):
                stops += step == "object" and "object" not in own.values()
                own[event := log.record(camera, step)] = step
                released_by[event] = None
            elif step == "acknowledge" and own:
                released_by |= dict.fromkeys(own, log.record(camera, "acknowledged", max(own)))
                own.clear()
            elif step == "false" and own.get(newest := max(own, default=0)) == "object":
                log.record(camera, "unmarked_false" if newest in false else "marked_false", newest)
                false ^= {newest}
        log.flush()
        history, shown, selection = History(log), [], Selection(group="alarms")
        while page := history.page(selection, 4):
            shown, selection = shown + page, Selection(group="alarms", before=page[-1]["id"])
        assert [(one["id"], one["ended"] and one["ended"]["id"]) for one in shown] == sorted(released_by.items())[::-1]
        assert {one["id"] for one in shown if one.get("false")} == false
        for one in history.page(Selection(group="operator"), 99):
            if one["kind"] == "acknowledged":
                assert [*one["released"], one["about"]] == [old for old, by in released_by.items() if by == one["id"]]
        totals = history.summary(Selection())
        assert (totals["stops"], totals["false_objects"]) == (stops, len(false))
        assert history.summary(Selection(start=datetime.now(timezone.utc) + timedelta(seconds=1)))["objects"] == 0
