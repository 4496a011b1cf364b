"""The part of the picture that shows the belt."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from runtime.errors import InputError

_AT_EDGE = 0.02  # of the frame; nobody clicks on the very edge


class Region:
    """A polygon whose corners are shares of the frame's width and height. No corners means the whole frame."""

    def __init__(self, corners: Sequence[Sequence[float]] = ()) -> None:
        self.corners = np.array(corners or [[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
        if len(self.corners) < 3 or not ((self.corners >= 0) & (self.corners <= 1)).all():
            raise InputError("a belt region needs three or more corners, all inside the frame")
        self._low, self._high = self.corners.min(0).tolist(), self.corners.max(0).tolist()
        if cv2.contourArea(self.corners) < 0.01:
            raise InputError("the belt region covers under 1 % of the frame; give its corners in order around it")

    @property
    def extent(self) -> tuple[float, float]:
        """The shares of the frame's width and height that the polygon spans."""
        return self._high[0] - self._low[0], self._high[1] - self._low[1]

    @property
    def direction(self) -> Literal["up and down", "sideways", "unknown"]:
        """How the belt crosses the picture. It leaves where the region meets the frame's edge."""
        sides = np.abs(np.roll(self.corners, 1, 0) - self.corners)
        at_edge = np.abs(self.corners - 0.5) > 0.5 - _AT_EDGE
        along_edge = at_edge & np.roll(at_edge, 1, 0) & (sides < _AT_EDGE)
        left_and_right, top_and_bottom = (sides[:, ::-1] * along_edge).sum(0)
        if min(left_and_right, top_and_bottom) > 0.5 * max(left_and_right, top_and_bottom) - _AT_EDGE:
            return "unknown"
        return "sideways" if left_and_right > top_and_bottom else "up and down"

    def box(self, width: int, height: int) -> tuple[int, int, int, int]:
        """x1, y1, x2, y2 around the polygon, in a frame of this size. The network sees only this."""
        x1, y1 = min(round(self._low[0] * width), width - 1), min(round(self._low[1] * height), height - 1)
        return x1, y1, max(round(self._high[0] * width), x1 + 1), max(round(self._high[1] * height), y1 + 1)

    def within_box(self, box: Sequence[float]) -> list[float]:
        """x1, y1, x2, y2 as shares of the frame, turned into shares of the polygon's own box."""
        return [(value - self._low[axis % 2]) / self.extent[axis % 2] for axis, value in enumerate(box)]

    def crop(self, frame: np.ndarray) -> np.ndarray:
        x1, y1, x2, y2 = self.box(frame.shape[1], frame.shape[0])
        return frame[y1:y2, x1:x2]

    def mask(self, width: int, height: int) -> np.ndarray:
        """1 inside the polygon and 0 outside, for the crop resized to this size."""
        corners = (self.corners - self._low) / np.subtract(self._high, self._low) * (width - 1, height - 1)
        return cv2.fillPoly(np.zeros((height, width), np.uint8), [corners.round().astype(np.int32)], (1,))
