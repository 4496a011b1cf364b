from contextlib import closing, contextmanager
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from sdk.monitor.belt.watch import BeltReading, BeltWatch
from sdk.monitor.config import CameraConfig, PageConfig
from sdk.monitor.page.server import PageLink
from sdk.monitor.storage.events import EventLog
from sdk.monitor.watch import Observation
from services import free_port, program


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    playwright.expect.set_options(timeout=20_000)
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=program("chromium")) as own:
        yield own


@pytest.fixture
def page(browser):
    """A tab that fails the test if one of its scripts throws."""
    errors = []
    with browser.new_context(locale="en-GB", viewport={"width": 1366, "height": 768}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


class StillCamera:
    """The belt's real state machine at a moment that the test chooses, with no model or stream behind it."""

    def __init__(self, name, log):
        self.name, self.log, self.now, self.latencies_ms = name, log, 0.0, []
        config = CameraConfig(name=name, model="a", source="a")
        self.watch = BeltWatch(config, lambda: self.now, 3, lambda kind, **detail: log.record(name, kind, **detail))
        self.status, self.job = self.watch.status, SimpleNamespace(drawn_region=None)
        self.recorder = SimpleNamespace(live=cv2.imencode(".jpg", np.full((36, 64, 3), 99, np.uint8))[1].tobytes())
        self.see()

    def see(self, problem="", frames=20):
        for _ in range(frames):
            self.now += 0.04
            self.watch.observe(Observation(self.now, problem, BeltReading(1.0, 1.5)))

    def latch(self, kind="object", **detail):
        self.watch.latch.add(event := self.log.record(self.name, kind, **detail), kind)
        return event

    def acknowledge(self, event, **who):
        if not (refusal := self.watch.acknowledge(event)):
            self.log.record(self.name, "acknowledged", event, **who)
        return refusal


@pytest.fixture
def room(tmp_path):
    """`room.serve(names)` runs the real page over still cameras."""
    with closing(EventLog(tmp_path / "log")) as log:
        room = SimpleNamespace(log=log, port=free_port())
        room.address = f"http://127.0.0.1:{room.port}/"

        @contextmanager
        def serve(names=("belt",), **config):
            cameras = [StillCamera(name, log) for name in names]
            with closing(PageLink(PageConfig(port=room.port, **config), "north", cameras, log)):
                yield cameras

        room.serve = serve
        yield room
