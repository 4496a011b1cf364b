"""Noticing that a camera has been knocked out of place, by day and by night.

The fixed things in view are remembered by the directions of their edges, which stay the same when the light changes.
The camera is in place for as long as those edges fit best with no shift.
"""

from __future__ import annotations

import base64
import math
import zlib

import cv2
import numpy as np

from runtime.frames import prepare
from runtime.region import Region

_WIDTH, _HEIGHT = 256, 144
_LEARN_SECONDS, _MOVED_SECONDS, _CHECK_SECONDS = 3.0, 0.4, 0.1
_FEWEST_FRAMES = 10
_SLACK = 2  # the shift that is allowed, in pixels at this size: 0.8 % of the frame's width
# Correlations. The same view gives 0.5 or more in the same light, and about 0.2 between day and night.
_SURE_MATCH, _WEAKEST_MATCH = 0.45, 0.08
_NEARLY_BEST = 0.8  # of the best match at any shift
_NOISE = 4  # the gradient below which an edge counts for less
_STEADY_SHARE, _LEAST_ENERGY = 0.25, 20  # of the edges' energy that must outlast averaging, and its least sum
_STORED_SCALE = 40  # to int8


def landmark_area(
    region: Region | None, box: tuple[float, float, float, float] | None, margin: float = 0
) -> np.ndarray:
    """The pixels that should show something fixed to the camera: `box`, or else what lies `margin` from `region`."""
    area = np.zeros((_HEIGHT, _WIDTH), np.uint8)
    if box:
        x1, y1, x2, y2 = np.rint(np.multiply(box, (_WIDTH, _HEIGHT) * 2)).astype(int).tolist()
        area[y1:y2, x1:x2] = 1
    elif region:
        area[:] = 1
        cv2.fillPoly(area, [np.rint(region.corners * (_WIDTH, _HEIGHT)).astype(np.int32)], (0,))
        cv2.erode(area, np.ones((2 * round(margin * _WIDTH) + 1,) * 2, np.uint8), area)
        if area.mean() < 0.1:  # the region is the whole frame, whose sides are the likeliest to be off the belt
            area[:, : _WIDTH // 8] = area[:, -_WIDTH // 8 :] = 1
    return area


class Landmarks:
    """Learns the edges in `area` from its first frames, unless it is given what `stored` once gave."""

    def __init__(self, area: np.ndarray, stored: str | None = None) -> None:
        self._area = area[..., None].astype(np.float32)
        self._reference: np.ndarray | None = None
        self._learning: list[np.ndarray] = []
        self._checked_at, self._differs_since = -math.inf, math.inf
        self._moved = False
        if stored:
            values = np.frombuffer(zlib.decompress(base64.b64decode(stored)), np.int8)
            self._reference = values.reshape(_HEIGHT, _WIDTH, 2).astype(np.float32) / _STORED_SCALE

    @property
    def active(self) -> bool:
        return self._reference is not None

    @property
    def stored(self) -> str:
        assert self._reference is not None
        values = np.rint(self._reference * _STORED_SCALE).clip(-127, 127).astype(np.int8)
        return base64.b64encode(zlib.compress(values.tobytes())).decode()

    def update(self, now: float, frame: np.ndarray) -> bool:
        """Whether the camera has moved. The answer changes once the frames have said otherwise for a while."""
        if now - self._checked_at < _CHECK_SECONDS or not self._area.any():
            return self._moved
        self._checked_at, edges = now, _edge_directions(frame) * self._area
        if self._reference is None:
            self._learn(edges)
        elif _is_in_place(edges, self._reference * self._area) != self._moved:
            self._differs_since = math.inf
        elif now - self._differs_since >= _MOVED_SECONDS:
            self._moved, self._differs_since = not self._moved, math.inf
        else:
            self._differs_since = min(now, self._differs_since)
        return self._moved

    def _learn(self, edges: np.ndarray) -> None:
        if not self._learning:
            self._learning_since = self._checked_at
        self._learning.append(edges)
        if self._checked_at - self._learning_since >= _LEARN_SECONDS and len(self._learning) >= _FEWEST_FRAMES:
            mean = np.mean(self._learning, axis=0)  # what moves averages out
            if np.square(mean).sum() > max(_STEADY_SHARE * np.square(edges).sum(), _LEAST_ENERGY):
                self._reference = mean
            self._learning = []


def _edge_directions(frame: np.ndarray) -> np.ndarray:
    """HxWx2. The gradient's angle is doubled, so that light on dark and dark on light give the same vector."""
    grey = cv2.GaussianBlur(prepare(frame, np.empty((_HEIGHT, _WIDTH, 1), np.uint8)).astype(np.float32), (5, 5), 1)
    across, down = cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1)
    strength = cv2.magnitude(across, down)
    weight = 1 / ((strength + 1e-3) * (cv2.blur(strength, (15, 15)) + _NOISE))
    directions = cv2.merge([(across * across - down * down) * weight, 2 * across * down * weight])
    return directions - cv2.blur(directions, (9, 9))


def _is_in_place(edges: np.ndarray, reference: np.ndarray) -> bool:
    scale = cv2.norm(edges) * cv2.norm(reference) + 1e-6
    if float((edges * reference).sum()) > _SURE_MATCH * scale:  # which spares the transforms
        return True
    spectrum = cv2.mulSpectrums(cv2.dft(edges), cv2.dft(reference), 0, conjB=True)
    by_shift = cv2.idft(spectrum, flags=cv2.DFT_SCALE)[..., 0] / scale
    near = np.arange(-_SLACK, _SLACK + 1)
    return float(by_shift[np.ix_(near, near)].max()) >= max(_WEAKEST_MATCH, _NEARLY_BEST * float(by_shift.max()))
