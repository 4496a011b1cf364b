"""Where is coal, where is rock."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from runtime.build_checks.segmenter import SegmenterChecks
from runtime.frames import UNKNOWN, resize_mask
from runtime.model import Model, Result


@dataclass(frozen=True, eq=False)
class Segmentation(Result):
    _size: tuple[int, int] = field(repr=False)
    _outputs: dict[str, np.ndarray] = field(repr=False)

    @cached_property
    def mask(self) -> np.ndarray:
        """uint8 class indices at the frame's size; all `UNKNOWN` unless `status` is `"ok"`."""
        if self.status != "ok":
            return np.full(self._size[::-1], UNKNOWN, np.uint8)
        return resize_mask(self._outputs["mask"][0], *self._size)

    @cached_property
    def confidence(self) -> np.ndarray:
        """float32 probability of the likeliest class at the frame's size; all 0 unless `status` is `"ok"`."""
        if self.status != "ok":
            return np.zeros(self._size[::-1], np.float32)
        logits = self._outputs["logits"][0]
        return cv2.resize(1 / np.exp(logits - logits.max(0)).sum(0), self._size)


class Segmenter(Model):
    """Call it with a uint8 frame of any size, BGR or grey, from any thread."""

    task = "segmenter"
    checks = SegmenterChecks

    @property
    def classes(self) -> list[str]:
        return list(self.manifest.classes)

    def __call__(self, frame: np.ndarray) -> Segmentation:
        outputs, status, latency_ms, stages_ms = self._run(frame, time.perf_counter())
        return Segmentation(status, latency_ms, stages_ms, (frame.shape[1], frame.shape[0]), outputs)
