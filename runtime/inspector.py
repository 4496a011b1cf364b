"""Is something foreign on the belt."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from runtime.frames import check_frame
from runtime.model import Model, Result
from runtime.region import Region


@dataclass(frozen=True, eq=False)
class Inspection(Result):
    score: float
    """Higher is more foreign; infinite unless `status` is `"ok"`, so that any threshold alarms."""
    alarm: bool
    """True when the score passes the threshold, and whenever the frame could not be judged."""
    _size: tuple[int, int] = field(repr=False)
    _crop: tuple[int, int, int, int] = field(repr=False)
    _heat: np.ndarray = field(repr=False)
    _thresholds: tuple[float, float] = field(repr=False)

    @cached_property
    def heatmap(self) -> np.ndarray:
        """float32 on the score's scale at the frame's size; 0 outside the belt region, infinite unless `"ok"`."""
        if self.status != "ok":
            return np.full(self._size[::-1], np.inf, np.float32)
        x1, y1, x2, y2 = self._crop
        heat = cv2.resize(self._heat, (x2 - x1, y2 - y1))
        if heat.shape[::-1] == self._size:
            return heat
        return cv2.copyMakeBorder(heat, y1, self._size[1] - y2, x1, self._size[0] - x2, cv2.BORDER_CONSTANT)

    @cached_property
    def boxes(self) -> np.ndarray:
        """Nx4 int32, x1 y1 x2 y2 in the frame's pixels, hottest first; empty unless an object raised the alarm."""
        if self.status != "ok" or not self.alarm:
            return np.empty((0, 4), np.int32)
        heat, (typical, threshold) = self._heat, self._thresholds
        # An object's edge is cooler than its peak, so a box reaches below the threshold.
        hottest = min(threshold, float(heat.max()))
        outline = min(hottest, typical + 0.7 * (hottest - typical))
        count, labels = cv2.connectedComponents((heat >= outline).astype(np.uint8))
        labels, peaks = labels.astype(np.intp), np.zeros(count, np.float32)
        np.maximum.at(peaks, labels, heat)
        # A very hot object warms its surroundings too, and those are left out of its box.
        labels[heat - typical < 0.3 * (peaks[labels] - typical)] = 0
        hot = [index for index in np.argsort(-peaks) if index and peaks[index] >= hottest]
        cells = np.array([cv2.boundingRect((labels == index).view(np.uint8)) for index in hot], float).reshape(-1, 4)
        cells[:, 2:] += cells[:, :2]
        x1, y1, x2, y2 = self._crop
        scale = np.tile(((x2 - x1) / heat.shape[1], (y2 - y1) / heat.shape[0]), 2)
        return np.rint(cells * scale + (x1, y1, x1, y1)).astype(np.int32)

    def at_threshold(self, threshold: float) -> Inspection:
        """The same result judged against another threshold."""
        alarm = self.status != "ok" or self.score > threshold
        return replace(self, alarm=alarm, _thresholds=(self._thresholds[0], threshold))


class Inspector(Model):
    """Call it with a uint8 frame of any size, BGR or grey, from any thread."""

    task = "inspector"

    @property
    def threshold(self) -> float:
        """The score above which this build alarms."""
        assert self.build.threshold is not None
        return self.build.threshold

    @cached_property
    def region(self) -> Region:
        return Region(self.manifest.region)

    def __call__(self, frame: np.ndarray) -> Inspection:
        started = time.perf_counter()
        check_frame(frame)
        outputs, status, latency_ms, stages_ms = self._run(self.region.crop(frame), started)
        score = float(outputs["score"][0]) if status == "ok" else math.inf
        size = frame.shape[1], frame.shape[0]
        thresholds = self.manifest.thresholds["typical"], self.threshold
        alarm, crop, heat = score > self.threshold, self.region.box(*size), outputs["heatmap"][0]
        return Inspection(status, latency_ms, stages_ms, score, alarm, size, crop, heat, thresholds)
