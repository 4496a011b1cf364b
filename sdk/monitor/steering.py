"""From each frame's horizon to steady heights and a suggested cut."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from sdk.monitor.config import FaceConfig
from sdk.monitor.face.calibration import FaceCalibration
from sdk.monitor.horizon import COLUMNS, Horizon

_MIN_KNOWN = 0.25  # of the columns
# After a longer gap the shearer is somewhere else, and old heights say nothing.
_GAP_SECONDS = 1.0


@dataclass(frozen=True)
class Machine:
    """What the PLC has said lately; None where it has not, or where that has expired."""

    belt_running: bool | None = None
    belt_speed_m_s: float | None = None
    position_mm: int | None = None
    direction: int | None = None
    camera_height_mm: int | None = None


@dataclass(frozen=True, eq=False)
class Advice:
    """Heights are millimetres if calibrated, and else thousandths of the frame from its bottom. NaN is not known."""

    unit: str
    roof_by_column: np.ndarray
    floor_by_column: np.ndarray
    roof: float
    floor: float
    thickness: float
    rock_share: float
    confidence: float
    drum_mm: float
    position_mm: int | None


def known_median(values: np.ndarray, least: float = _MIN_KNOWN) -> float:
    known = np.sort(values[~np.isnan(values)])
    return float(known[len(known) // 2]) if len(known) and len(known) >= least * len(values) else math.nan


class Steering:
    def __init__(self, config: FaceConfig) -> None:
        self._config = config
        self._calibration = config.calibration and FaceCalibration(config.calibration)
        self._heights = np.full((2, COLUMNS), np.nan)
        self._time, self._direction, self._drum = -math.inf, 0, math.nan

    def update(self, now: float, horizon: Horizon, machine: Machine = Machine()) -> Advice:
        heights, elapsed = self._to_heights(horizon, machine), max(now - self._time, 0)
        reversed_ = (machine.direction or 0) * self._direction < 0
        if not reversed_ and elapsed <= _GAP_SECONDS and self._config.smoothing_s:
            kept = math.exp(-elapsed / self._config.smoothing_s)
            # A column that is hidden now stays NaN: smoothing never fills in.
            heights = np.where(np.isnan(self._heights), heights, heights + kept * (self._heights - heights))
        self._heights, self._time, self._direction = heights, now, machine.direction or self._direction
        roof, floor = heights
        confidence = float(horizon.roof_confidence.mean())
        middle = known_median(roof) if confidence >= self._config.min_confidence else math.nan
        return Advice(
            "mm" if self._calibration else "permille",
            roof,
            floor,
            middle,
            known_median(floor),
            known_median(roof - floor),
            horizon.rock_share,
            confidence,
            self._suggest(middle, elapsed),
            machine.position_mm,
        )

    def _to_heights(self, horizon: Horizon, machine: Machine) -> np.ndarray:
        rows = np.array([horizon.roof, horizon.floor])
        if not self._calibration:
            return 1000 * (1 - rows)
        columns = np.tile((np.arange(COLUMNS) + 0.5) / COLUMNS, 2)
        heights = self._calibration.millimetres(np.c_[columns, rows.ravel()])[:, 1].reshape(rows.shape)
        if self._calibration.config.camera_moves:
            heights += math.nan if machine.camera_height_mm is None else machine.camera_height_mm
        return heights

    def _suggest(self, roof: float, elapsed: float) -> float:
        drum = self._config.drum
        if not drum or math.isnan(roof):
            return math.nan
        wanted = min(max(roof - drum.below_roof_mm, drum.min_mm), drum.max_mm)
        # The drum did not follow while nothing was suggested, so a gap earns no larger step.
        step = drum.max_rate_mm_s * min(elapsed, 0.2)
        self._drum = wanted if math.isnan(self._drum) else min(max(wanted, self._drum - step), self._drum + step)
        return self._drum
