"""Faults that only show over time: a frozen picture, and a camera knocked out of place."""

from __future__ import annotations

from collections import deque

import cv2
import numpy as np

from runtime.region import Region

_FREEZE_SECONDS = 0.7
_SIZE, _GRID = (128, 72), (16, 9)
_LEARN_SECONDS, _MOVED_SECONDS = 3.0, 0.4
_FEWEST_TILES = 4


class Freeze:
    """A frozen picture repeats, but for key frames, which a re-encoder draws afresh."""

    def __init__(self) -> None:
        self._last: np.ndarray | None = None
        self._changes: deque[tuple[float, bool]] = deque()

    def update(self, now: float, picture: np.ndarray, machine_stopped: bool = False) -> bool:
        """While the machine stands, a still picture is no evidence, and so is not held against its restart."""
        sample = cv2.resize(picture, (96, 54), interpolation=cv2.INTER_NEAREST)
        changed = self._last is None or cv2.norm(sample, self._last, cv2.NORM_L1) > 0.02 * sample.size
        self._last = sample
        self._changes.append((now, changed or machine_stopped))
        while now - self._changes[0][0] > _FREEZE_SECONDS:
            self._changes.popleft()
        return not machine_stopped and sum(changed for _, changed in self._changes) < len(self._changes) / 4


def landmark_area(region: Region | None, box: tuple[float, float, float, float] | None) -> np.ndarray:
    """The tiles that should show something fixed to the camera: `box`, or what lies beside a belt."""
    x, y = np.meshgrid(*((np.arange(count) + 0.5) / count for count in _GRID))
    if box:
        return (x >= box[0]) & (y >= box[1]) & (x <= box[2]) & (y <= box[3])
    if region is None:  # a shearer's camera travels, so nothing is fixed unless the user says so
        return np.zeros_like(x, bool)
    outside = np.vectorize(lambda *point: cv2.pointPolygonTest(region.corners, point, False) < 0)(x, y)
    return outside if outside.mean() > 0.1 else np.abs(x - 0.5) > 0.375


class Landmarks:
    """Learns which tiles of `area` hold still, unless given a `reference`, and notices when most no longer match."""

    def __init__(self, area: np.ndarray, reference: np.ndarray | None = None) -> None:
        self._area, self.reference = area, reference
        self._learning: list[np.ndarray] = []
        self._since: float | None = None

    @property
    def active(self) -> bool:
        return self.reference is not None and int(self.reference.any(2).sum()) >= _FEWEST_TILES

    def update(self, now: float, frame: np.ndarray) -> bool:
        """Whether the camera has moved."""
        if not self._area.any():
            return False
        if self.reference is None:
            self._learn(now, _tiles(frame))
        if self.reference is None or not self.active:
            return False
        matches = (_tiles(frame) * self.reference).sum(2)[self.reference.any(2)] > 0.5
        # A worker or a cloud of dust hides some of the tiles; a knock spoils nearly all.
        if matches.mean() >= 0.3:
            self._since = None
        elif self._since is None:
            self._since = now
        return self._since is not None and now - self._since >= _MOVED_SECONDS

    def _learn(self, now: float, tiles: np.ndarray) -> None:
        self._since = now if self._since is None else self._since
        self._learning.append(tiles)
        if now - self._since >= _LEARN_SECONDS and len(self._learning) >= 10:
            mean = np.mean(self._learning, axis=0)
            steadiness = np.linalg.norm(mean, axis=2, keepdims=True)
            self.reference = np.where((steadiness > 0.8) & self._area[..., None], mean / (steadiness + 1e-6), 0)
            self._learning, self._since = [], None


def _tiles(frame: np.ndarray) -> np.ndarray:
    """Each tile's detail as a vector of length 1, or shorter where there is hardly any."""
    sparse = cv2.resize(frame, (4 * _SIZE[0], 4 * _SIZE[1]), interpolation=cv2.INTER_NEAREST)
    grey = cv2.resize(cv2.cvtColor(sparse, cv2.COLOR_BGR2GRAY), _SIZE, interpolation=cv2.INTER_AREA).astype(np.float32)
    detail = (grey - cv2.GaussianBlur(grey, (9, 9), 0)).reshape(_GRID[1], 8, _GRID[0], 8)
    tiles = detail.transpose(0, 2, 1, 3).reshape(_GRID[1], _GRID[0], 64)
    return tiles / (np.linalg.norm(tiles, axis=2, keepdims=True) + 1)
