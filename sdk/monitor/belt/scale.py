"""Lengths and areas on the belt, from places in the picture."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from sdk.monitor.belt.edges import Line

# In the frame's longer side: a usual lens, of 75 degrees. It matters only for lengths along a belt that is seen aslant.
_FOCAL_LENGTH = 0.65
_STEP = 0.01  # of the frame


class Scale:
    """`to_plane` takes Nx2 shares of the frame (x, y) to Nx2 places on the belt's plane, which may be NaN."""

    def __init__(self, to_plane: Callable[[np.ndarray], np.ndarray]) -> None:
        self.to_plane = to_plane

    @classmethod
    def of_frame(cls, aspect: float) -> Scale:
        """In shares of the frame's width, with no perspective. `aspect` is the frame's height over its width."""
        return cls(lambda shares: shares * (1, aspect))

    @classmethod
    def unknown(cls) -> Scale:
        return cls(lambda shares: np.full_like(shares, np.nan))

    @classmethod
    def of_edges(cls, left: Line, right: Line, row: float, width_mm: float, aspect: float, sideways: bool) -> Scale:
        """From how the edges of a flat belt converge around `row`. For a `sideways` belt, rows are the columns."""
        aspect = 1 / aspect if sideways else aspect
        rows = row - _STEP, row + _STEP
        far, near, middle = (right.at(y) - left.at(y) for y in (*rows, 0.5))
        if min(far, near) <= 0:
            return cls.unknown()
        # A pinhole camera's geometry: the faster the edges converge, the more a row foreshortens the belt.
        narrowing = (right.slope - left.slope) / aspect
        slant = math.hypot(narrowing * _FOCAL_LENGTH * max(1, aspect), middle)
        length_mm = width_mm * slant * 2 * _STEP * aspect / (far * near)
        corners = np.array([(line.at(y), y) for y in rows for line in (left, right)], np.float32)
        plane = np.array([(x, y) for y in (0, length_mm) for x in (0, width_mm)], np.float32)
        homography = cv2.getPerspectiveTransform(np.ascontiguousarray(corners[:, :: -1 if sideways else 1]), plane)
        return cls(lambda shares: cv2.perspectiveTransform(shares[None], homography)[0])

    def areas(self, places: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Of small patches at the Nx2 `places`, which cover these `shares` of the frame."""
        points = self.to_plane(np.concatenate([places, places + np.array([_STEP, 0]), places + np.array([0, _STEP])]))
        at, right, below = points.reshape(3, -1, 2)
        return np.abs(_cross(right - at, below - at)) / _STEP**2 * shares

    def extent(self, outline: np.ndarray) -> tuple[float, float]:
        """The length and breadth of the smallest rectangle around an Nx2 outline."""
        points = self.to_plane(outline)
        if np.isnan(points).any():
            return math.nan, math.nan
        sides = cv2.minAreaRect(points.astype(np.float32))[1]
        return max(sides), min(sides)

    def box_size(self, box: Sequence[float]) -> tuple[float, float]:
        """The width and height of x1, y1, x2, y2, through its middle."""
        x1, y1, x2, y2 = box
        x, y = (x1 + x2) / 2, (y1 + y2) / 2
        left, right, top, bottom = self.to_plane(np.array([(x1, y), (x2, y), (x, y1), (x, y2)], float))
        return math.dist(left, right), math.dist(top, bottom)

    def distance_to_line(self, place: Sequence[float], start: Sequence[float], end: Sequence[float]) -> float:
        at, first, last = self.to_plane(np.array([place, start, end], float))
        return float(abs(_cross(at - first, last - first))) / math.dist(first, last)


def _cross(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return one[..., 0] * other[..., 1] - one[..., 1] * other[..., 0]
