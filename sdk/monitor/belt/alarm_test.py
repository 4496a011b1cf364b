"""A test alarm: a drawn object that goes through the inspector and the tracker to the latch."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from runtime import Inspector
from runtime.media.images import as_bgr
from runtime.sensitivity.pieces import draw_on_frame
from runtime.sensitivity.trial import plainest
from sdk.monitor.belt.sightings import look
from sdk.monitor.belt.tracks import Sighting

_SECONDS = 3.0  # in which it must latch


class AlarmTest:
    """`request` may come from any thread. The rest belongs to the camera's."""

    def __init__(self) -> None:
        self.source: dict[str, str] | None = None  # who asked, while a test runs
        self.picture: np.ndarray | None = None  # the newest frame with the object on it
        self._until, self._seed = math.inf, 0

    def request(self, source: dict[str, str]) -> None:
        self.source = self.source or source

    def has_run_out(self, now: float) -> bool:
        self._until = min(self._until, now + _SECONDS)
        return now >= self._until

    def end(self) -> None:
        self.source, self._until, self._seed = None, math.inf, self._seed + 1

    def sightings(self, model: Inspector, frame: np.ndarray) -> tuple[list[Sighting], list[list[float]]]:
        """Of a plank on a copy of the frame, with their boxes. The frame itself is judged as ever, so nothing hides."""
        rng = np.random.default_rng(self._seed)  # the same in every frame, so that the plank stays put
        self.picture, mask = draw_on_frame(as_bgr(frame), model.region, plainest(model.levels, "plank"), rng)
        result, sightings = look(model, self.picture)
        found = [
            (replace(sighting, view=None, test=True), (box / np.tile(frame.shape[1::-1], 2)).round(4).tolist())
            for sighting, box in zip(sightings, result.boxes, strict=False)
            if mask[box[1] : box[3], box[0] : box[2]].any()
        ]
        return [sighting for sighting, _ in found], [box for _, box in found]
