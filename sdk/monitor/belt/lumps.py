"""Single lumps in a mask, in which those that touch make one patch."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

_LEAST_RADIUS = 1.5  # pixels
_CONVEX = 0.93  # a patch that fills this much of its hull is one lump; two equal discs that touch fill 0.88
_NECK = 0.88  # of a lump's thickness; where a patch is narrower than this, the lump ends
_MOST_PATCHES, _MOST_IN_A_HEAP = 64, 16  # the largest are measured, which bounds the time
_FLOOD = 8 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY | 1 << 8


class Patch(NamedTuple):
    """In pixels."""

    x1: float
    y1: float
    x2: float
    y2: float
    area: float


def find_lumps(mask: np.ndarray) -> list[Patch]:
    outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    by_area = sorted(((cv2.contourArea(outline), outline) for outline in outlines), key=lambda pair: -pair[0])
    lumps = []
    for area, outline in by_area[:_MOST_PATCHES]:
        if area < math.pi * _LEAST_RADIUS**2:
            break
        x, y, width, height = cv2.boundingRect(outline)
        own = cv2.drawContours(np.zeros((height, width), np.uint8), [outline], -1, (1,), cv2.FILLED, offset=(-x, -y))
        whole = cv2.countNonZero(own)
        own = cv2.bitwise_and(own, mask[y : y + height, x : x + width])  # with the gaps within a heap
        pixels = cv2.countNonZero(own)
        if area * pixels / whole >= _CONVEX * cv2.contourArea(cv2.convexHull(outline)):
            lumps.append(Patch(x, y, x + width, y + height, pixels))
        else:
            lumps += _part_heap(cv2.copyMakeBorder(own, 1, 1, 1, 1, cv2.BORDER_CONSTANT), x - 1, y - 1)
    return lumps


def _part_heap(heap: np.ndarray, left: int, top: int) -> Iterator[Patch]:
    """A lump's core is what lies around a thickest point, up to the necks. The lump is that core, grown back."""
    depth = cv2.distanceTransform(heap, cv2.DIST_L2, 5)
    rows, columns = np.nonzero((depth >= cv2.dilate(depth, np.ones((5, 5), np.uint8))) & (depth >= _LEAST_RADIUS))
    order = np.argsort(-depth[rows, columns], kind="stable")
    taken, found = np.zeros((heap.shape[0] + 2, heap.shape[1] + 2), np.uint8), 0
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if taken[row + 1, column + 1]:
            continue
        peak, core = float(depth[row, column]), np.zeros_like(taken)
        x, y, width, height = cv2.floodFill(depth, core, (column, row), (0,), ((1 - _NECK) * peak,), (1e9,), _FLOOD)[3]
        window = np.s_[y + 1 : y + 1 + height, x + 1 : x + 1 + width]
        is_shoulder = (core[window] & taken[window]).any()  # of a thicker lump, with no neck between
        taken[window] |= core[window]
        if is_shoulder:
            continue
        outline, rim = cv2.findContours(core[window], cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0], _NECK * peak
        area = cv2.contourArea(outline) + cv2.arcLength(outline, True) * rim + math.pi * rim**2
        yield Patch(left + x - rim, top + y - rim, left + x + width + rim, top + y + height + rim, area)
        if (found := found + 1) == _MOST_IN_A_HEAP:
            return
