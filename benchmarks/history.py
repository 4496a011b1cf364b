"""The page's requests on a long event log."""

from __future__ import annotations

import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from harness import show
from sdk.monitor.config import PageConfig
from sdk.monitor.page.server import create_app
from sdk.monitor.storage.events import EventLog

EVENTS, CAMERAS = 100_000, 8


def fill(log: EventLog) -> None:
    """Simulated: each object is acknowledged, one in four is marked false, and as many outages come between."""
    for number in range(EVENTS * 4 // 17):
        camera = f"belt {number % CAMERAS}"
        event = log.record(camera, "object", score=2.0, boxes=[[0.1, 0.1, 0.2, 0.2]])
        log.record(camera, "acknowledged", event, source="page")
        log.record(camera, "state", state="unknown", reason="dark")
        log.record(camera, "state", state="clear", reason="")
        if number % 4 == 0:
            log.record(camera, "marked_false", event, source="page")
    log.flush(120)


def main() -> None:
    requests = {
        "the newest page": "events",
        "the oldest page": "events?before=100",
        "one camera's outages": "events?camera=belt 3&kind=outages",
        "a kind with no events": "events?kind=tests",
        "the totals of everything": "summary",
        "export of everything": "events.csv",
    }
    with tempfile.TemporaryDirectory() as folder, closing(EventLog(Path(folder))) as log:
        fill(log)
        client, rows = create_app(PageConfig(), "box", [], log).test_client(), [("request", "ms")]
        for name, path in requests.items():
            times = []
            for _ in range(3):
                started = time.perf_counter()
                assert client.get(f"/api/{path}").status_code == 200
                times.append((time.perf_counter() - started) * 1e3)
            rows.append((name, round(np.median(times))))
    show(f"{EVENTS:,} events", rows)


if __name__ == "__main__":
    main()
