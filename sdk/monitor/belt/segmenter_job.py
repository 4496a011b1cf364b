"""A segmenter alone over a conveyor belt. It sees the hazards that it was taught, and no other foreign object."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from runtime import Segmenter
from runtime.belt_plane import BeltBox, BeltPlane
from runtime.region import Region
from sdk.monitor.belt.job import BeltJob
from sdk.monitor.belt.profiler import Profiler
from sdk.monitor.belt.tracks import Sighting
from sdk.monitor.belt.watch import BeltReading
from sdk.monitor.config import CameraConfig
from sdk.monitor.job import Finding, Site


class SegmenterJob(BeltJob):
    model_types = (Segmenter,)

    def __init__(self, config: CameraConfig, site: Site) -> None:
        super().__init__(config, site, inspected=False)

    def use(self, model: Segmenter) -> dict[str, Any]:
        profiler = Profiler(self.config, model)
        self._region = region = profiler.usual_region()
        x1, y1, x2, y2 = region.box(model.manifest.width, model.manifest.height)
        self._in_use = profiler, BeltPlane(region, x2 - x1, y2 - y1)
        self.models = (model,)
        self.watch.follow(region)
        return {"build": model.build.key}

    @property
    def region(self) -> Region:
        return self._region

    def analyse(self, frame: np.ndarray, now: float) -> Finding[BeltReading]:
        if self._has_wrong_shape(frame):
            return Finding("wrong_shape")
        profiler, plane = self._in_use
        problem, _ = self._run_segmenter(profiler, frame, now)
        if not (profile := self._profile):
            return Finding(problem)
        boxes = [hazard.box for hazard in profile.hazards]
        reading = BeltReading(math.nan, math.nan, self._hazard_sightings(plane), boxes, profile)
        return Finding(problem, self._with_test(reading, frame), self._overlay([]))

    def _test_sightings(self, frame: np.ndarray) -> tuple[list[Sighting], list[list[float]]]:
        """A segmenter knows only its own hazards, which cannot be drawn, so the test begins after the network."""
        return [Sighting(BeltBox(0.4, 0, 0.6, 0.2), 0, strong=True, test=True)], []
