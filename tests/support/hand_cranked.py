"""A real belt camera of the monitor, with no threads of its own and a clock that each frame turns."""

from contextlib import closing, contextmanager

import av

from sdk.monitor.camera import Camera
from sdk.monitor.config import CameraConfig, LogConfig
from sdk.monitor.job import Site
from sdk.monitor.jobs import job_type
from sdk.monitor.sources.picture import Picture
from sdk.monitor.storage.archive import Archive
from sdk.monitor.storage.events import EventLog
from sdk.monitor.storage.recorder import Recorder

FPS = 25


class HandCranked:
    def __init__(self, config, log, recorder):
        self.now, self.frames, self.log = 1000.0, 0, log
        site = Site(log, recorder, lambda: self.now, 3)
        self.job = job_type(config)(config, site)
        self.job.use(*self.job.open_models(config, threads=1))
        self.job.start()
        self.camera = Camera(self.job, site)

    def see(self, frame):
        """The latching event that this frame raised, in a list, or none."""
        before = self.camera.status().latched
        self.now, self.frames = self.now + 1 / FPS, self.frames + 1
        self.camera.process(Picture(av.VideoFrame.from_ndarray(frame, "bgr24"), self.now, self.now, self.now))
        if self.frames % FPS == 0:
            self.job.tend()
        after = self.camera.status().latched
        return [after] if after != before else []

    def mark_false(self, event):
        self.log.record(self.camera.name, "marked_false", event)

    def acknowledge(self):
        """Releases the latch if it may be, and gives the status."""
        if (latched := self.camera.status().latched) is not None:
            self.camera.acknowledge(latched, "test")
        return self.camera.status()

    def events(self):
        self.log.flush()
        return list(self.log)


@contextmanager
def hand_cranked(model, folder, **settings):
    config = CameraConfig(name="belt", model=model, source=__file__, backend="cpu", deadline_ms=5000, **settings)
    with (
        closing(EventLog(folder)) as log,
        closing(Archive(LogConfig(folder=folder), log, lambda: 0)) as archive,
        closing(Recorder(archive)) as recorder,
    ):
        yield HandCranked(config, log, recorder)
        log.note("running/belt", False)
