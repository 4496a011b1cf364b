"""Captions and contact sheets."""

from __future__ import annotations

import math
from collections.abc import Sequence

import cv2
import numpy as np

from runtime.frames import prepare

_TILE_WIDTH, _GAP = 320, 2


def caption(picture: np.ndarray, text: str, colour: tuple[int, int, int] = (255, 255, 255)) -> np.ndarray:
    """Writes in the bottom left corner, in place."""
    scale = max(0.45, picture.shape[1] / 1200)
    (width, height), below = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
    picture[-height - below - 4 :, : width + 6] = 0
    origin = 3, len(picture) - below - 2
    return cv2.putText(picture, text, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 1, cv2.LINE_AA)


def tile(frame: np.ndarray) -> np.ndarray:
    height = min(max(32, _TILE_WIDTH * frame.shape[0] // frame.shape[1]), _TILE_WIDTH)
    return prepare(frame, np.empty((height, _TILE_WIDTH, 3), np.uint8))


def sheet(tiles: Sequence[np.ndarray], columns: int) -> np.ndarray:
    """BGR `tiles` in rows, with a white line between them."""
    height, width = (max(one.shape[axis] for one in tiles) + _GAP for axis in (0, 1))
    columns = min(columns, len(tiles))
    canvas = np.full((math.ceil(len(tiles) / columns) * height, columns * width, 3), 255, np.uint8)
    for index, one in enumerate(tiles):
        row, column = divmod(index, columns)
        canvas[row * height :, column * width :][: one.shape[0], : one.shape[1]] = one
    return canvas
