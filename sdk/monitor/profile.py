"""From a mask to the belt's position, load, lumps, gangue share and named hazards."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np

from runtime.errors import InputError
from sdk.monitor.belt.edges import Edges, Line, find_edges
from sdk.monitor.belt.hazards import Box, Hazard, find_hazards
from sdk.monitor.belt.lumps import find_lumps
from sdk.monitor.belt.roles import BARE, GANGUE, HIDING, LOAD, LUMP, Roles
from sdk.monitor.belt.scale import Scale
from sdk.monitor.calibration import Calibration

if TYPE_CHECKING:
    from sdk.monitor.config import CalibrationConfig

ROWS, _COLUMNS = 180, 320
_LUMP_PIXELS = 160 * 96
# Shares of the frame. Less than these is a few stray pixels.
_LEAST_BELT, _LEAST_LOAD = 0.02, 0.002
_EMPTY = 0.02  # of the belt
_EDGE_MARGIN = 0.03  # of the frame's width
_LONGEST_SAMPLE_SECONDS = 1.0  # a frame stands for no more load than passes in this time


class Lump(NamedTuple):
    box: Box
    size: float  # the diameter of a disc of its area


@dataclass(frozen=True, eq=False, kw_only=True)
class Profile:
    """NaN is not seen. Places are shares of the frame's width. Sizes and `drift` are in `unit`."""

    unit: str  # "mm", or "frame" for shares of the frame's width
    seen: bool  # whether the picture shows the belt at all
    left: float
    right: float
    left_by_row: np.ndarray  # `ROWS` values, from the top
    right_by_row: np.ndarray
    drift: float  # from the belt's position; positive to the right
    load: float  # the share of the belt that is covered
    load_offset: float  # of the load's middle from the belt's, in belt widths; positive to the right
    load_area: float  # as a share of the frame
    gangue_share: float  # of the load's area
    lumps: list[Lump]  # the largest first
    lump_size: float  # of the largest, or 0
    lump_count: float  # of those over `big_lump`
    hazards: list[Hazard]
    scale: Scale = field(repr=False)

    @property
    def centre(self) -> float:
        return (self.left + self.right) / 2

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def centre_by_row(self) -> np.ndarray:
        return (self.left_by_row + self.right_by_row) / 2

    @property
    def width_by_row(self) -> np.ndarray:
        return self.right_by_row - self.left_by_row

    @property
    def empty(self) -> bool | None:
        return None if math.isnan(self.load) else self.load < _EMPTY

    @property
    def has_no_load(self) -> bool:
        """The belt is seen to carry nothing, so there is no load to have an offset or a gangue share."""
        return self.load_area < _LEAST_LOAD or self.empty is True

    def to_dict(self) -> dict[str, Any]:
        places = "centre", "width", "left", "right", "drift"
        loads = "load", "empty", "load_offset", "lump_size", "lump_count", "gangue_share"
        figures = {name: getattr(self, name) for name in ("unit", *places, *loads)}
        return figures | {"hazards": [hazard._asdict() for hazard in self.hazards]}


class Belt:
    """`belt`, `load`, `gangue`, `lumps` and `hazards` name the model's classes.

    Sizes are millimetres with `width_mm` or `calibration`. `position` is where the belt's centre should be: one share
    of the frame's width, or an earlier `centre_by_row`. A `sideways` belt runs across the picture; its rows are then
    the picture's columns, and its left is the picture's top.
    """

    def __init__(
        self,
        classes: Sequence[str],
        belt: Sequence[str] | None = None,
        load: Sequence[str] | None = None,
        gangue: Sequence[str] | None = None,
        lumps: Sequence[str] | None = None,
        hazards: Iterable[str] = (),
        *,
        width_mm: float | None = None,
        calibration: CalibrationConfig | None = None,
        position: float | np.ndarray | None = None,
        big_lump: float | None = None,
        sideways: bool = False,
    ) -> None:
        self.roles = Roles(classes, hazards, belt=belt, load=load, gangue=gangue, lumps=lumps)
        if not self.roles.has(BARE | LOAD | HIDING):
            raise InputError(f"profile: say which of {', '.join(classes)} are the belt, the load or hazards")
        self.position, self.sideways = position, sideways
        self.unit = "mm" if width_mm or calibration else "frame"
        self._width_mm, self._big_lump = width_mm, big_lump
        self._calibration = calibration and Calibration(calibration, "belt.calibration")
        self._knows_belt, self._knows_load, self._knows_lumps = map(self.roles.has, (BARE, LOAD, LUMP))
        self._knows_gangue = self.roles.has(GANGUE)

    def profile(self, mask: np.ndarray) -> Profile:
        if not isinstance(mask, np.ndarray) or mask.ndim != 2 or mask.dtype != np.uint8 or not mask.size:
            raise InputError("a mask must be an HxW array of uint8 class indices, as a Segmenter gives")
        roles = (
            self._roles_at(mask, (ROWS, _COLUMNS)).T.copy() if self.sideways else self._roles_at(mask, (_COLUMNS, ROWS))
        )
        edges = find_edges(roles & (BARE | LOAD), roles & BARE, roles & HIDING)
        lines = (edges.left.line, edges.right.line) if edges.left and edges.right else None
        if lines:
            roles &= _between(*lines)
        bare, load, gangue, hidden = (cv2.countNonZero(roles & bit) for bit in (BARE, LOAD, GANGUE, HIDING))
        seen = bare + load >= _LEAST_BELT * roles.size if self._knows_belt else hidden < roles.size / 2
        loaded = seen and load >= _LEAST_LOAD * roles.size
        left_by_row, right_by_row = (
            edge.by_row if edge else np.full(ROWS, np.nan) for edge in (edges.left, edges.right)
        )
        scale = self._scale(lines, edges.middle_row, mask.shape[0] / mask.shape[1])
        measurable = seen and self._knows_lumps and scale is not None
        scale = scale or Scale.unknown()
        lumps = self._lumps(mask, scale) if measurable else []
        return Profile(
            unit=self.unit,
            seen=seen,
            left=edges.left.mean if edges.left else math.nan,
            right=edges.right.mean if edges.right else math.nan,
            left_by_row=left_by_row,
            right_by_row=right_by_row,
            drift=self._drift(edges, scale),
            load=load / (bare + load) if seen and self._knows_belt and self._knows_load else math.nan,
            load_offset=_offset(roles & LOAD, *lines) if lines and loaded else math.nan,
            load_area=load / roles.size if seen and self._knows_load else math.nan,
            gangue_share=gangue / load if loaded and self._knows_gangue else math.nan,
            lumps=lumps,
            lump_size=max((lump.size for lump in lumps), default=0.0) if measurable else math.nan,
            lump_count=sum(one.size > self._big_lump for one in lumps) if measurable and self._big_lump else math.nan,
            hazards=[
                one for index, name in self.roles.hazards.items() for one in find_hazards(mask, index, name, scale)
            ],
            scale=scale,
        )

    def _roles_at(self, mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        return cv2.LUT(cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT), self.roles.table)

    def _scale(self, lines: tuple[Line, Line] | None, row: float, aspect: float) -> Scale | None:
        if self._calibration:
            return Scale(self._calibration.millimetres)
        if not self._width_mm:
            return Scale.of_frame(aspect)
        return Scale.of_edges(*lines, row, self._width_mm, aspect, self.sideways) if lines else None

    def _drift(self, edges: Edges, scale: Scale) -> float:
        left, right = edges.left, edges.right
        if self.position is None or not left or not right:
            return math.nan
        centre, row = (left.mean + right.mean) / 2, edges.middle_row
        if isinstance(self.position, np.ndarray):
            shifts = (left.by_row + right.by_row) / 2 - self.position
            if not len(rows := np.flatnonzero(~np.isnan(shifts))):
                return math.nan
            shift, row = float(shifts[rows].mean()), float(rows.mean() + 0.5) / ROWS
        else:
            shift = centre - self.position
        if self.unit == "frame":
            return shift
        here, further = (((left.line.at(y) + right.line.at(y)) / 2, y) for y in (row, row + 1 / ROWS))
        places = [(here[0] - shift, row), here, further]
        return math.copysign(scale.distance_to_line(*(one[:: -1 if self.sideways else 1] for one in places)), shift)

    def _lumps(self, mask: np.ndarray, scale: Scale) -> list[Lump]:
        shrink = math.sqrt(_LUMP_PIXELS / mask.size)
        width, height = (max(1, round(side * shrink)) for side in mask.shape[::-1])
        if not (patches := find_lumps(((self._roles_at(mask, (width, height)) & LUMP) > 0).view(np.uint8))):
            return []
        shares = np.array(patches, float) / (width, height, width, height, width * height)
        sizes = 2 * np.sqrt(scale.areas((shares[:, :2] + shares[:, 2:4]) / 2, shares[:, 4]) / np.pi)
        lumps = map(Lump, map(tuple, shares[:, :4].clip(0, 1).tolist()), sizes.tolist())
        return sorted(lumps, key=lambda lump: -lump.size)


def _between(left: Line, right: Line) -> np.ndarray:
    """255 on the belt, and a little beyond since its edges need not be straight."""
    corners = [
        (left.at(0) - _EDGE_MARGIN, 0),
        (right.at(0) + _EDGE_MARGIN, 0),
        (right.at(1) + _EDGE_MARGIN, 1),
        (left.at(1) - _EDGE_MARGIN, 1),
    ]
    pixels = np.rint(np.multiply(corners, (_COLUMNS, ROWS))).astype(np.int32)
    return cv2.fillPoly(np.zeros((ROWS, _COLUMNS), np.uint8), [pixels], (255,))


def _offset(load: np.ndarray, left: Line, right: Line) -> float:
    moments = cv2.moments(load)
    x, y = (moments["m10"] / moments["m00"] + 0.5) / _COLUMNS, (moments["m01"] / moments["m00"] + 0.5) / ROWS
    width = right.at(y) - left.at(y)
    return (x - left.at(y)) / width - 0.5 if width > 0 else math.nan


class RecentGangue:
    """The gangue share of all the load in the last `minutes`. Give it frames only while the belt runs."""

    def __init__(self, minutes: float = 5) -> None:
        self._window_seconds = 60 * minutes
        self._samples: deque[np.ndarray] = deque()  # seconds, load and gangue
        self._totals = np.zeros(3)
        self._last: float | None = None

    @property
    def share(self) -> float:
        """NaN if the belt has carried next to nothing."""
        seconds, load, gangue = self._totals.tolist()
        return min(max(gangue / load, 0), 1) if load > _LEAST_LOAD * seconds > 0 else math.nan

    def update(self, now: float, profile: Profile) -> float:
        elapsed, self._last = math.inf if self._last is None else now - self._last, now
        if profile.seen and elapsed > 0:
            load, share = (0, 0) if profile.has_no_load else (profile.load_area, profile.gangue_share)
            if not math.isnan(load * share):
                self._samples.append(min(elapsed, _LONGEST_SAMPLE_SECONDS) * np.array([1, load, load * share]))
                self._totals += self._samples[-1]
        while self._totals[0] > self._window_seconds and len(self._samples) > 1:
            self._totals -= self._samples.popleft()
        return self.share
