"""Overlays."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from runtime.frames import resize_mask
from runtime.inspector import Inspection
from runtime.media.images import as_bgr
from runtime.media.sheets import caption, tile
from runtime.region import Region

_UNKNOWN_COLOUR, _RED, _REGION_COLOUR = (255, 0, 255), (0, 0, 255), (255, 160, 60)


def mask_overlay(frame: np.ndarray, mask: np.ndarray, colours: Sequence[Sequence[int]]) -> np.ndarray:
    """Each class tinted in its RGB colour; unknown is magenta."""
    table = np.full((256, 1, 3), _UNKNOWN_COLOUR, np.uint8)
    table[: len(colours), 0] = np.array(colours)[:, ::-1]
    tint = cv2.applyColorMap(mask, table)
    return cv2.addWeighted(as_bgr(frame), 0.7, tint, 0.6, 0, dst=tint)


def draw_boxes(boxes: Sequence[Sequence[float]], picture: np.ndarray, colour: Sequence[int] = _RED) -> np.ndarray:
    """In place. Each box is x1, y1, x2, y2 as shares of the picture."""
    for box in boxes:
        first, opposite = np.rint(np.reshape(box, (2, 2)) * picture.shape[1::-1]).astype(int).tolist()
        cv2.rectangle(picture, first, opposite, colour, max(2, picture.shape[1] // 320))
    return picture


def draw_region(region: Region | None, picture: np.ndarray) -> np.ndarray:
    """In place. The whole frame needs no outline."""
    if region and cv2.contourArea(region.corners) < 1:
        corners = np.rint(region.corners * (np.array(picture.shape[1::-1]) - 1)).astype(np.int32)
        cv2.polylines(picture, [corners], True, _REGION_COLOUR, max(1, picture.shape[1] // 640), cv2.LINE_AA)
    return picture


def inspection_overlay(frame: np.ndarray, result: Inspection, region: Region) -> np.ndarray:
    picture = draw_region(region, as_bgr(frame).copy())
    draw_boxes((result.boxes / np.tile(frame.shape[1::-1], 2)).tolist(), picture)
    if result.status != "ok":
        return caption(picture, f"unknown: {result.status}", _UNKNOWN_COLOUR)
    verdict, colour = ("ALARM", _RED) if result.alarm else ("clear", (0, 220, 0))
    return caption(picture, f"{verdict} {result.score:.2f}", colour)


def mask_tile(frame: np.ndarray, mask: np.ndarray, colours: Sequence[Sequence[int]], text: str) -> np.ndarray:
    small = tile(frame)
    return caption(mask_overlay(small, resize_mask(mask, small.shape[1], small.shape[0]), colours), text)
