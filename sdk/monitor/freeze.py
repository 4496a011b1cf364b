"""Telling a frozen picture from a live one, also when an encoder keeps redrawing it or a clock runs over it."""

from __future__ import annotations

import math
from collections import deque

import cv2
import numpy as np

from runtime.region import Region

# Changes are in grey levels. A frozen picture behind a constant-bit-rate encoder jumps at each key frame and settles
# under `REPEAT` a few frames later. An empty, streaked belt stays at about 0.3, and a loaded one at 1 or more.
REPEAT, _PLAIN_MOTION = 0.045, 0.4
_WINDOW_SECONDS = 0.7
_FROZEN_SHARE, _LIVE_SHARE = 0.3, 0.1  # of the window's frames that are repeats; between these, the verdict stays
_TILES, _CELLS = (8, 6), (32, 24)  # across and down the region
_TILE_QUANTILE = 0.75  # a burnt-in clock fills too few tiles to reach it
_LEAST_STEP_SECONDS = 0.03  # at a high frame rate, neighbouring frames hardly differ


class ChangeMeter:
    """How much the region has changed since the frame before. Averaging over cells removes most codec noise."""

    def __init__(self, region: Region) -> None:
        self._region = region
        inside = cv2.resize(region.mask(*_CELLS).astype(np.float32), _TILES, interpolation=cv2.INTER_AREA)
        self._inside = inside >= 0.8 * inside.max()
        self._cells: np.ndarray | None = None
        self._time, self._change = -math.inf, math.inf

    def update(self, now: float, frame: np.ndarray) -> float:
        if 0 <= now - self._time < _LEAST_STEP_SECONDS:
            return self._change
        cells = _cell_means(self._region.crop(frame))
        if self._cells is not None:
            tiles = cv2.resize(cv2.absdiff(cells, self._cells), _TILES, interpolation=cv2.INTER_AREA)[self._inside]
            self._change = float(np.sort(tiles)[int(_TILE_QUANTILE * len(tiles))])
        self._cells, self._time = cells, now
        return self._change


def _cell_means(picture: np.ndarray) -> np.ndarray:
    """Exact, from the integral image: rounding to 8 bits would be as large as the changes that matter."""
    sums = cv2.integral(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), sdepth=cv2.CV_64F)
    columns, rows = (np.arange(n + 1) * side // n for n, side in zip(_CELLS, picture.shape[1::-1], strict=True))
    areas = np.maximum(np.outer(np.diff(rows), np.diff(columns)), 1)
    return np.diff(np.diff(sums[np.ix_(rows, columns)], axis=0), axis=1) / areas


class FreezeDetector:
    def __init__(self) -> None:
        self.frozen = False
        self.since = math.inf  # the first repeat that counted towards `frozen`
        self._changes: deque[tuple[float, float]] = deque()

    def update(self, now: float, change: float, standing: bool = False) -> None:
        """While the machine stands, a still picture is no evidence, and so is not held against its restart."""
        self._changes.append((now, REPEAT if standing else change))
        while now - self._changes[0][0] > _WINDOW_SECONDS:
            self._changes.popleft()
        repeats = sum(change < REPEAT for _, change in self._changes) / len(self._changes)
        moving = sum(change > _PLAIN_MOTION for _, change in self._changes) / len(self._changes)
        # A camera in poor light may send each frame twice or more, but then the new ones plainly move.
        if standing or repeats <= _LIVE_SHARE or moving >= _FROZEN_SHARE:
            self.frozen = False
        elif not self.frozen and repeats > _FROZEN_SHARE and now - self._changes[0][0] >= _WINDOW_SECONDS / 2:
            self.frozen, self.since = True, next(time for time, change in self._changes if change < REPEAT)
