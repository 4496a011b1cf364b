"""The belt's two edges in a mask in which it runs up and down. All places are shares of that mask."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

_LEAST_PART = 0.1  # of the largest patch of belt; a smaller one is a mistake of the network's, or spilt coal
_FEWEST_ROWS = 0.08  # of the mask, in which an edge must be seen
_LEAST_KNOWN = 0.25  # of the rows that show belt
_STRAY = 0.03  # an edge this far off its line is the outline of something in front of the belt
_RIM = 2  # pixels; a network may take the belt's very rim for load


class Line(NamedTuple):
    top: float  # x at y = 0
    slope: float

    def at(self, y: float) -> float:
        return self.top + self.slope * y


@dataclass(frozen=True, eq=False)
class Edge:
    by_row: np.ndarray  # NaN where it is hidden or out of the picture
    line: Line
    mean: float  # over the rows that show belt, with the line standing in for the hidden ones


@dataclass(frozen=True, eq=False)
class Edges:
    left: Edge | None
    right: Edge | None
    middle_row: float


def row_places(rows: int) -> np.ndarray:
    return (np.arange(rows) + 0.5) / rows


def find_edges(surface: np.ndarray, bare: np.ndarray, hiding: np.ndarray) -> Edges:
    """Three masks of one size: the belt with its load, the bare belt, and what may hide an edge."""
    outlines = cv2.findContours(surface, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    areas = [cv2.contourArea(outline) for outline in outlines]
    least = _LEAST_PART * max(areas, default=0)
    kept = [outline for outline, area in zip(outlines, areas, strict=True) if area > least]
    if not kept:
        return Edges(None, None, 0.5)
    belt = cv2.drawContours(np.zeros_like(surface), kept, -1, (1,), cv2.FILLED)
    height, width = belt.shape
    firsts = belt.view(bool).argmax(1)
    rows = np.flatnonzero(belt[np.arange(height), firsts])
    lasts = width - 1 - cv2.flip(belt, 1).view(bool).argmax(1)

    def edge(outermost: np.ndarray, outwards: int) -> Edge | None:
        beyond, within = outermost + outwards, outermost - _RIM * outwards
        in_picture = (np.minimum(beyond, within) >= 0) & (np.maximum(beyond, within) < width)
        seen = in_picture & (bare[rows, within % width] > 0) & (hiding[rows, beyond % width] == 0)
        return _fit((outermost + 0.5 + outwards / 2) / width, rows, seen, height)

    return Edges(edge(firsts[rows], -1), edge(lasts[rows], 1), float(rows.mean() + 0.5) / height)


def _fit(x: np.ndarray, rows: np.ndarray, seen: np.ndarray, height: int) -> Edge | None:
    """The line goes by medians, so that rows in which something covers the edge do not pull it."""
    fewest = max(_FEWEST_ROWS * height, _LEAST_KNOWN * len(rows))
    if (half := np.count_nonzero(seen) // 2) < fewest / 2:
        return None
    y = (rows + 0.5) / height
    known_x, known_y = x[seen], y[seen]
    slope = _median((known_x[-half:] - known_x[:half]) / (known_y[-half:] - known_y[:half]))
    line = Line(_median(known_x - slope * known_y), slope)
    on_line = line.top + slope * y
    seen = seen & (np.abs(x - on_line) <= _STRAY)
    if np.count_nonzero(seen) < fewest:
        return None
    by_row = np.full(height, np.nan)
    by_row[rows[seen]] = x[seen]
    return Edge(by_row, line, float(np.where(seen, x, on_line).mean()))


def _median(values: np.ndarray) -> float:
    return float(np.sort(values)[len(values) // 2])  # for so few, several times as fast as np.median
