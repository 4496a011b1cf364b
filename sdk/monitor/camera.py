"""One camera's thread: newest frame in, state out."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from runtime import InputError, Inspector
from runtime.backends.worker import HungError
from sdk.monitor.belt import BeltAlarm
from sdk.monitor.config import CameraConfig
from sdk.monitor.events import EventLog
from sdk.monitor.judge import Judge
from sdk.monitor.marks import write_views
from sdk.monitor.picture_checks import Freeze, Landmarks, landmark_area
from sdk.monitor.recorder import Recorder
from sdk.monitor.sources.live import LiveSource
from sdk.monitor.sources.picture import Picture
from sdk.monitor.steering import Steering
from sdk.monitor.teacher import VIEWS, Passages, Teacher
from sdk.monitor.tracks import Track
from sdk.monitor.watch import Observation, Status, Watch

_log = logging.getLogger(__name__)


class Camera:
    """`status`, `tell` and `acknowledge` are safe from any thread, and never wait for the network or the disk."""

    def __init__(
        self,
        config: CameraConfig,
        judge: Judge,
        log: EventLog,
        recorder: Recorder,
        machine_s: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._clock = clock
        self.config, self.name, self.judge, self.recorder = config, config.name, judge, recorder
        self.latencies_ms: deque[float] = deque(maxlen=1500)  # from a decoded frame to its state
        self._log, self._lock, self._stop = log, threading.Lock(), threading.Event()
        self._steering, self._freeze = Steering(judge.face), Freeze()
        self._source = LiveSource(f"camera {self.name}", config.address, config.loop, config.decoder)
        self._passages, self._teacher = Passages(), Teacher(self.name, log)
        region = judge.region
        stored = log.fact(f"landmarks/{self.name}")
        self._landmarks = Landmarks(landmark_area(region, config.landmark), np.array(stored) if stored else None)
        alarm = BeltAlarm(judge.belt, log.latched(self.name), region) if region else None
        self._watch = Watch(self.name, clock, config.max_age_ms / 1e3, machine_s, alarm)
        self._thread = threading.Thread(target=self._run, name=f"camera {self.name}", daemon=True)
        self._error = ""
        self._evidence: tuple[Picture, list[list[float]] | None] | None = None  # the newest frame with boxes

    def start(self) -> None:
        if self._watch.alarm and self._log.fact(f"running/{self.name}"):
            # An object may have passed, or been seen and never written down.
            self._watch.alarm.latched = self._log.record(self.name, "unclean_stop")
        self._log.note(f"running/{self.name}", True)
        if not self._log.flush():
            raise InputError(f"{self._log.folder}: cannot be written, so an alarm would not survive a restart")
        self._thread.start()

    def stop(self, clean: bool) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join(6)
            if clean and not self._thread.is_alive():
                self._log.note(f"running/{self.name}", False)
        self.judge.model.close()

    def status(self) -> Status:
        with self._lock:
            return self._watch.status()

    def tell(self, **machine: Any) -> None:
        """The machine's state, by the fields of `steering.Machine`. It expires unless it is told again."""
        with self._lock:
            self._watch.tell(**machine)

    def acknowledge(self, event: int, source: str) -> str | None:
        """None if the latch is released, and else why not."""
        with self._lock:
            if (refusal := self._watch.acknowledge(event)) is None:
                self._log.record(self.name, "acknowledged", event, source=source)
            return refusal

    def learn_position(self) -> None:
        """Take the view as it is now for the right one."""
        self._log.note(f"landmarks/{self.name}", None)
        self._landmarks = Landmarks(landmark_area(self.judge.region, self.config.landmark))

    def learn_marks(self) -> None:
        """Take up the events that an operator has marked false. It may take seconds, beside the camera's thread."""
        if isinstance(model := self.judge.model, Inspector):
            self._teacher.update(model)

    def _run(self) -> None:
        self._source.start()
        while not self._stop.is_set():
            picture = self._source.take(0.1)
            with self._lock:
                self._watch.decoder, self._watch.source_problem = self._source.decoder, self._source.problem
            if picture:
                self.process(picture)
        self._source.close()

    def process(self, picture: Picture) -> None:
        # A model that is swapped out meanwhile closes itself when this last reference goes.
        judge, seen_at = self.judge, picture.seen_at - self.config.delay_ms / 1e3
        with self._lock:
            self._watch.busy_since, machine = self._clock(), self._watch.machine
        try:
            frame = picture.reduced(*judge.model.least_frame_size)
            finding = judge.look(frame, seen_at, self._teacher.marks)
            observation, self_test = finding.observation, judge.self_test
            problem = observation.problem or self._check_picture(judge, frame, picture.decoded_at, machine.stopped)
            if self_test and not problem:
                self_test.update(picture.decoded_at, frame)
                problem = "self_test_failed" if self_test.failed else ""
            advice = None
            if finding.horizon and not problem:
                advice = self._steering.update(seen_at, finding.horizon, machine)
                problem = "roof_hidden" if math.isnan(advice.roof) else ""
            latency_ms = (self._clock() - picture.decoded_at) * 1e3
            observation = replace(observation, problem=problem, advice=advice, latency_ms=latency_ms)
        except Exception as error:  # it shows as a fault, and the next frame gets a fresh try
            if repr(error) != self._error:
                _log.exception("%s: a frame could not be judged", self.name)
            self._error = repr(error)
            self._publish(Observation(seen_at, "hung" if isinstance(error, HungError) else "error"))
            return
        # A verdict may come some frames after the thing was last seen.
        self._evidence = (picture, finding.boxes) if finding.boxes or not self._evidence else self._evidence
        for event in self._publish(observation, self._evidence[1]):
            self.recorder.keep(event, self._evidence[0].pixels)
        if alarm := self._watch.alarm:
            for event, views in self._passages.update(seen_at, alarm.tracker.tracks):
                self.recorder.keep_file(event, VIEWS, partial(write_views, views=views))
        self.recorder.offer(frame, finding.overlay)
        self.latencies_ms.append(latency_ms)

    def _check_picture(self, judge: Judge, frame: np.ndarray, now: float, machine_stopped: bool) -> str:
        landmarks, watched = self._landmarks, judge.region.crop(frame) if judge.region else frame
        frozen, learning = self._freeze.update(now, watched, machine_stopped), landmarks.reference is None
        moved = landmarks.update(now, frame)
        if learning and landmarks.active and landmarks.reference is not None:
            self._log.note(f"landmarks/{self.name}", landmarks.reference.astype(float).round(3).tolist())
        self._watch.position_checked = landmarks.active
        return "moved" if moved else "frozen" if frozen else ""

    def _publish(self, observation: Observation, boxes: list[list[float]] | None = None) -> list[int]:
        """The numbers of the events that this observation raised."""

        def record(track: Track) -> int:
            alarm = self._watch.alarm
            assert alarm
            stop_in_s = alarm.seconds_to_stop_point(self._clock(), self._watch.machine.belt_speed_m_s)
            detail: dict[str, Any] = {"score": track.score, "threshold": observation.threshold, "boxes": boxes}
            detail |= {"stop_in_s": stop_in_s, "observe_only": alarm.config.observe_only}
            across, along = (round(side, 3) for side in track.place.size)
            detail |= {"moving": track.verdict == "moving", "lane": round(track.place.lane, 3)}
            kind = "object" if track.is_object else "stationary"
            return self._log.record(self.name, kind, None, **detail, across=across, along=along)

        with self._lock:
            self._watch.busy_since = None
            return [track.event for track in self._watch.observe(observation, record) if track.event]
