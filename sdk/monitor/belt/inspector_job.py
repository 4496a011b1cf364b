"""An inspector over a conveyor belt."""

from __future__ import annotations

import time
from functools import partial
from typing import Any

import numpy as np

from runtime import Inspector
from runtime.media.overlays import draw_boxes
from runtime.region import Region
from sdk.monitor.belt.commissioned import threshold_in_force
from sdk.monitor.belt.mark_learning import VIEWS, MarkLearner, Passages
from sdk.monitor.belt.marks import write_views
from sdk.monitor.belt.self_test import SelfTest
from sdk.monitor.belt.sightings import look
from sdk.monitor.belt.watch import BeltReading, BeltWatch, Pause
from sdk.monitor.config import CameraConfig
from sdk.monitor.job import Finding, Job, Site
from sdk.monitor.sources.picture import Picture


class BeltJob(Job[BeltReading]):
    model_type = Inspector
    model: Inspector
    watch: BeltWatch

    def __init__(self, config: CameraConfig, site: Site) -> None:
        super().__init__(config, site)
        config.check_belt_is_covered()
        self.watch = BeltWatch(config, site.clock, site.machine_s, partial(site.log.record, config.name))
        self._passages, self._learner = Passages(), MarkLearner(config.name, site.log)
        self._evidence: Picture | None = None  # the newest frame with boxes

    def use(self, model: Inspector) -> dict[str, Any]:
        model.threshold = threshold_in_force(self.config, self._site.log.folder, model)
        self._in_use = model, SelfTest(model, self.config.fps)
        self.model = model
        self.watch.follow(model.region)
        return {"build": model.build.key, "threshold": model.threshold}

    @property
    def region(self) -> Region:
        return self.model.region

    def analyse(self, frame: np.ndarray, now: float) -> Finding[BeltReading]:
        model, self_test = self._in_use
        result, sightings = look(model, frame, self._learner.marks)
        if result.status != "ok":
            return Finding(result.status)
        self_test.update(now, frame)
        problem = "self_test_failed" if self_test.failed else self._problem(result.status, result.latency_ms)
        boxes = (result.boxes / np.tile(frame.shape[1::-1], 2)).round(4).tolist()
        return Finding(
            problem, BeltReading(result.score, model.threshold, sightings, boxes), partial(draw_boxes, boxes)
        )

    def keep(self, picture: Picture, finding: Finding[BeltReading], events: list[int]) -> None:
        recorder = self._site.recorder
        # A verdict may come some frames after the thing was last seen.
        if self._evidence is None or (finding.reading and finding.reading.sightings):
            self._evidence = picture
        for event in events:
            recorder.keep(event, self._evidence.pixels)
        for event, views in self._passages.update(picture.seen_at, self.watch.alarm.tracker.tracks):
            recorder.keep_file(event, VIEWS, partial(write_views, views=views))

    def tend(self) -> None:
        self._learner.update(self.model)

    def start(self) -> None:
        log, name = self._site.log, self.config.name
        if log.fact(f"running/{name}"):  # an object may have passed, or been seen and never written down
            log.record(name, "unclean_stop")
        elif stored := log.fact(f"pause/{name}"):
            last_look, unseen_metres, standing = stored
            self.watch.resume(Pause(time.time() - last_look, unseen_metres, standing))
        if event := log.latching_event(name):
            self.watch.latch(event["id"], event["kind"])
        log.note(f"running/{name}", True)

    def stop(self) -> None:
        log, name, pause = self._site.log, self.config.name, self.watch.pause()
        log.note(f"pause/{name}", pause and [time.time() - pause.seconds, pause.unseen_metres, pause.standing])
        log.note(f"running/{name}", False)
