"""An inspector over a conveyor belt, with or without a segmenter on the same frames."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from runtime import Inspector, Segmenter
from runtime.region import Region
from sdk.monitor.belt.commissioned import threshold_in_force
from sdk.monitor.belt.job import BeltJob
from sdk.monitor.belt.mark_learning import VIEWS, MarkLearner, Passages
from sdk.monitor.belt.marks import write_views
from sdk.monitor.belt.profiler import Profiler
from sdk.monitor.belt.self_test import SelfTest
from sdk.monitor.belt.sightings import look
from sdk.monitor.belt.tracks import Sighting
from sdk.monitor.belt.watch import BeltReading
from sdk.monitor.config import CameraConfig
from sdk.monitor.job import Finding, Site
from sdk.monitor.sources.picture import Picture


class InspectorJob(BeltJob):
    model_types = (Inspector, Segmenter)

    def __init__(self, config: CameraConfig, site: Site) -> None:
        super().__init__(config, site, inspected=True)
        self._passages, self._learner = Passages(), MarkLearner(config.name, site.log)
        self._profiled_at = -math.inf

    def use(self, model: Inspector, segmenter: Segmenter | None = None) -> dict[str, Any]:
        model.threshold = threshold_in_force(self.config, self._site.log.folder, model)
        profiler = Profiler(self.config, segmenter) if segmenter else None
        self._in_use = model, SelfTest(model, self.config.fps), profiler
        self.models = (model, segmenter) if segmenter else (model,)
        self.watch.follow(model.region)
        detail = {"build": model.build.key, "threshold": model.threshold}
        return detail | ({"profile_build": segmenter.build.key} if segmenter else {})

    @property
    def region(self) -> Region:
        return self._in_use[0].region

    drawn_region = region

    def analyse(self, frame: np.ndarray, now: float) -> Finding[BeltReading]:
        if self._has_wrong_shape(frame):
            return Finding("wrong_shape")
        model, self_test, profiler = self._in_use
        result, sightings = look(model, frame, self._learner.marks)
        if result.status != "ok":
            return Finding(result.status)
        self_test.update(now, frame)
        problem = "self_test_failed" if self_test.failed else self._problem(result.status, result.latency_ms)
        boxes = (result.boxes / np.tile(frame.shape[1::-1], 2)).round(4).tolist()
        profile, names, hazards = None, [""] * len(sightings), []
        if profiler and (sightings or self._is_profile_due(now)):
            own_problem, mask = self._run_segmenter(profiler, frame, now)
            problem, profile, self._profiled_at = problem or own_problem, self._profile, now
            names = names if mask is None else [profiler.name_under(mask, box) for box in boxes]
            hazards = self._hazard_sightings(model.painter.plane)
        sightings = [
            replace(sighting, name=name, size_mm=self._size_mm(sighting, box))
            for sighting, box, name in zip(sightings, boxes, names, strict=False)
        ]
        all_boxes = boxes + [hazard.box for hazard in (profile.hazards if profile else ())]
        reading = BeltReading(result.score, model.threshold, sightings + hazards, all_boxes, profile)
        return Finding(problem, self._with_test(reading, frame), self._overlay(boxes))

    def _test_sightings(self, frame: np.ndarray) -> tuple[list[Sighting], list[list[float]]]:
        return self._test.sightings(self._in_use[0], frame)

    def _is_profile_due(self, now: float) -> bool:
        """Half a frame early, so that jitter does not put it off by a whole one."""
        waited = now - self._profiled_at + 0.5 / self.config.fps
        return self._profile is None or waited >= self.watch.profile_interval_s

    def _size_mm(self, sighting: Sighting, box: Sequence[float]) -> tuple[float, float] | None:
        profile, width_mm = self._profile, self.watch.belt.width_mm
        if scale := self._calibrated or (profile.scale if profile and width_mm else None):
            sides: Sequence[float] = scale.box_size(box)
        elif width_mm:  # without a segmenter, the region stands for the belt
            sides = [side * width_mm for side in sighting.place.size]
        else:
            return None
        return max(sides), min(sides)

    def keep(self, picture: Picture, finding: Finding[BeltReading], events: list[int]) -> None:
        super().keep(picture, finding, events)
        for event, views in self._passages.update(picture.seen_at, self.watch.alarm.tracker.tracks):
            self._site.recorder.keep_file(event, VIEWS, partial(write_views, views=views))

    def tend(self) -> None:
        self._learner.update(self._in_use[0])
