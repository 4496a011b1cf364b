"""One camera's thread: newest frame in, state out."""

from __future__ import annotations

import logging
import math
import threading
from collections import deque
from typing import Any

import numpy as np

from runtime.backends.worker import HungError
from runtime.region import Region
from sdk.monitor.freeze import ChangeMeter
from sdk.monitor.job import Finding, Job, Site
from sdk.monitor.landmarks import Landmarks, landmark_area
from sdk.monitor.sources.live import LiveSource
from sdk.monitor.sources.picture import Picture
from sdk.monitor.status import State, Status
from sdk.monitor.storage.footage import FootageRecorder
from sdk.monitor.watch import Observation

_log = logging.getLogger(__name__)
_LIVE_SECONDS = 2.0
_SEEING_REASONS = ("", "moved", "unmeasured")  # with these, the picture is good enough to learn a position from


class Camera:
    """`status`, `tell` and `acknowledge` are safe from any thread, and never wait for the network."""

    def __init__(self, job: Job[Any], site: Site) -> None:
        self.job, self.config, self.name, self.recorder = job, job.config, job.config.name, site.recorder
        self.latencies_ms: deque[float] = deque(maxlen=1500)  # from a decoded frame to its state
        self._log, self._clock, self._watch = site.log, site.clock, job.watch
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._source = LiveSource(f"camera {self.name}", self.config.address, self.config.loop, self.config.decoder)
        self._change = ChangeMeter(job.region or Region())
        self._landmarks = self._new_landmarks(self._log.fact(f"edges/{self.name}"))
        self._thread = threading.Thread(target=self._run, name=f"camera {self.name}", daemon=True)
        self._error, self._test_input = "", False
        self._newest: Picture | None = None
        self.footage = FootageRecorder(site.log.folder, self.name, lambda: self.newest)

    @property
    def newest(self) -> Picture | None:
        """The last picture, unless it is too old to be called live."""
        picture = self._newest
        return picture if picture and self._clock() - picture.decoded_at < _LIVE_SECONDS else None

    @property
    def source_trouble(self) -> str:
        return self._source.trouble

    def start(self) -> None:
        self._thread.start()

    def stop(self, clean: bool) -> None:
        self._stop.set()
        self.footage.close()
        if self._thread.is_alive():
            self._thread.join(6)
        never_started = self._thread.ident is None  # a busy port, say; that is no unclean stop
        if never_started or (clean and not self._thread.is_alive()):
            with self._lock:
                self.job.stop()
        for model in self.job.models:
            model.close()

    def status(self) -> Status:
        with self._lock:
            status = self._watch.status()
        if status.latched is not None:  # so that a kill cannot lose an event that someone has already seen
            self._log.wait_until_stored(status.latched)
        return status

    def tell(self, **machine: Any) -> None:
        """The machine's state, by the fields of `steering.Machine`. It expires unless it is told again."""
        with self._lock:
            self._watch.tell(**machine)

    def acknowledge(self, event: int, source: str, **who: str) -> str | None:
        """None if the latch is released, and else why not."""
        with self._lock:
            if (refusal := self._watch.acknowledge(event)) is None:
                self._log.record(self.name, "acknowledged", event, source=source, **who)
            return refusal

    def test_alarm(self, source: str, **who: str) -> str | None:
        """None if a test has begun, and else why not. Only a clear camera can be tested, so a test masks no alarm."""
        if (state := self.status().state) != State.CLEAR:
            return "latched_already" if state == State.ALARM else "cannot_see"
        return self.job.start_test({"source": source, **who})

    def set_test_input(self, on: bool, source: str, **who: str) -> str | None:
        """A PLC writes in every scan, so only its change from off to on starts a test."""
        was_on, self._test_input = self._test_input, on
        return self.test_alarm(source, **who) if on and not was_on else None

    def learn_position(self, source: str, **who: str) -> str | None:
        """Take the view as it is now for the right one. None if that is done, and else why not."""
        if self.status().reason not in _SEEING_REASONS:
            return "cannot_see"
        self._log.note(f"edges/{self.name}", None)
        self._landmarks = self._new_landmarks(None)
        self.job.learn_position()
        self._log.record(self.name, "position_learnt", None, source=source, **who)
        return None

    def _new_landmarks(self, stored: str | None) -> Landmarks:
        return Landmarks(landmark_area(self.job.region, self.config.landmark, self.job.landmark_margin), stored)

    def _run(self) -> None:
        self._source.start()
        while not self._stop.is_set():
            picture = self._source.take(0.1, catch_up=True)
            with self._lock:
                self._watch.decoder, self._watch.source_problem = self._source.decoder, self._source.problem
            if picture:
                self.process(picture)
        self._source.close()

    def process(self, picture: Picture) -> None:
        self._newest, seen_at = picture, picture.seen_at - self.config.delay_ms / 1e3
        with self._lock:
            self._watch.busy_since = self._clock()
        try:
            frame = picture.reduced(*self.job.least_frame_size)
            finding = self.job.analyse(frame, picture.seen_at)
            moved = finding.reading is not None and self._has_moved(frame, picture.seen_at)
            problem, change = "moved" if moved else finding.problem, self._change.update(seen_at, frame)
        except Exception as error:  # it shows as a fault, and the next frame gets a fresh try
            if repr(error) != self._error:
                _log.exception("%s: a frame could not be analysed", self.name)
            self._error = repr(error)
            frame, finding = None, Finding()
            problem, change = "hung" if isinstance(error, HungError) else "error", math.inf
        latency_ms = (self._clock() - picture.decoded_at) * 1e3
        with self._lock:
            self._watch.busy_since, self._watch.position_checked = None, self._landmarks.active
            events = self._watch.observe(Observation(seen_at, problem, finding.reading, change, latency_ms))
        self.job.keep(picture, finding, events)
        if frame is not None:
            self.recorder.offer(frame, finding.overlay)
            self.latencies_ms.append(latency_ms)

    def _has_moved(self, frame: np.ndarray, now: float) -> bool:
        landmarks = self._landmarks
        known, moved = landmarks.active, landmarks.update(now, frame)
        if landmarks.active and not known:
            self._log.note(f"edges/{self.name}", landmarks.stored)
        return moved
