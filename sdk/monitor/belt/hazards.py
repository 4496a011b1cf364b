"""The things of one class in a mask, each with its box and size."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from sdk.monitor.belt.scale import Scale

_LEAST_HAZARD = 0.0002  # of the frame; less is a few stray pixels
_MOST_HAZARDS = 12  # of one class; the largest

Box = tuple[float, float, float, float]  # x1, y1, x2, y2 as shares of the frame


class Hazard(NamedTuple):
    name: str
    box: Box
    length: float
    breadth: float
    area: float  # as a share of the frame


def find_hazards(mask: np.ndarray, index: int, name: str, scale: Scale) -> list[Hazard]:
    """In the mask at its own size, since a rod may be thinner than a pixel of a smaller one."""
    own = (mask == index).view(np.uint8)
    left, top, width, height = cv2.boundingRect(own)
    if not width:
        return []
    window = own[top : top + height, left : left + width]
    outlines = cv2.findContours(window, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top))[0]
    # An outline runs through the middles of the outermost pixels, and so leaves out half of each.
    areas = [cv2.contourArea(outline) + cv2.arcLength(outline, True) / 2 for outline in outlines]
    hazards, size = [], np.array(mask.shape[::-1])
    for number in sorted(range(len(areas)), key=lambda number: -areas[number])[:_MOST_HAZARDS]:
        if areas[number] >= _LEAST_HAZARD * mask.size:
            hull = cv2.convexHull(outlines[number])[:, 0]
            corners = np.concatenate([hull, hull + 1]) / size
            x1, y1, x2, y2 = np.r_[corners.min(0), corners.max(0)].round(4).tolist()
            hazards.append(Hazard(name, (x1, y1, x2, y2), *scale.extent(corners), areas[number] / mask.size))
    return hazards
