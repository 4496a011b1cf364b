"""Overlays and contact sheets."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from runtime.frames import prepare, resize_mask
from runtime.inspector import Inspection
from train.readers.images import as_bgr

_UNKNOWN_COLOUR = (255, 0, 255)
_TILE_WIDTH = 320


def mask_overlay(frame: np.ndarray, mask: np.ndarray, colours: Sequence[Sequence[int]]) -> np.ndarray:
    """Each class tinted in its RGB colour; unknown is magenta."""
    table = np.full((256, 1, 3), _UNKNOWN_COLOUR, np.uint8)
    table[: len(colours), 0] = np.array(colours)[:, ::-1]
    tint = cv2.applyColorMap(mask, table)
    return cv2.addWeighted(as_bgr(frame), 0.7, tint, 0.6, 0, dst=tint)


def inspection_overlay(frame: np.ndarray, result: Inspection) -> np.ndarray:
    picture = as_bgr(frame).copy()
    line = max(1, picture.shape[1] // 400)
    for x1, y1, x2, y2 in result.boxes.tolist():
        cv2.rectangle(picture, (x1, y1), (x2 - 1, y2 - 1), (0, 0, 255), line)
    if result.status != "ok":
        return caption(picture, f"unknown: {result.status}", _UNKNOWN_COLOUR)
    verdict, colour = ("ALARM", (0, 0, 255)) if result.alarm else ("clear", (0, 220, 0))
    return caption(picture, f"{verdict} {result.score:.2f}", colour)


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


def mask_tile(frame: np.ndarray, mask: np.ndarray, colours: Sequence[Sequence[int]], text: str) -> np.ndarray:
    small = tile(frame)
    return caption(mask_overlay(small, resize_mask(mask, small.shape[1], small.shape[0]), colours), text)


def sheet(tiles: Sequence[np.ndarray], columns: int) -> np.ndarray:
    height, columns = max(len(one) for one in tiles) + 2, min(columns, len(tiles))
    page = np.full((-(-len(tiles) // columns) * height, columns * (_TILE_WIDTH + 2), 3), 255, np.uint8)
    for index, one in enumerate(tiles):
        page[index // columns * height :, index % columns * (_TILE_WIDTH + 2) :][: len(one), :_TILE_WIDTH] = one
    return page
