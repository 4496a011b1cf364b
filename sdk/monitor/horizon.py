"""From a mask to the seam's roof and floor in each column."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from runtime.errors import InputError
from runtime.frames import resize_mask

COLUMNS, _ROWS = 160, 270
# The rock beyond a boundary must be thicker than any dirt band, or a band under a shadow would pass for the roof.
_BEYOND, _MIN_ROCK = 1.5, 0.75
_MIN_COAL = 0.5


@dataclass(frozen=True, eq=False)
class Horizon:
    """`COLUMNS` values from left to right, as shares of the frame's height from its top; NaN where not seen."""

    roof: np.ndarray
    floor: np.ndarray
    roof_confidence: np.ndarray
    floor_confidence: np.ndarray
    rock_share: float  # of the coal and rock in the picture


class Seam:
    """`coal` and `rock` name the model's classes; any other class, such as shadow, hides what is behind it."""

    def __init__(
        self,
        classes: Sequence[str],
        coal: Sequence[str] = ("coal",),
        rock: Sequence[str] = ("rock",),
        max_band: float = 0.05,
    ) -> None:
        known = [name.casefold() for name in classes]
        self._sign = np.zeros(256, np.int8)
        for key, names, sign in (("coal", coal, 1), ("rock", rock, -1)):
            for name in names:
                if name.casefold() not in known or self._sign[known.index(name.casefold())] == -sign:
                    raise InputError(f"face.{key} names {name!r}; give each its own of {', '.join(classes)}")
                self._sign[known.index(name.casefold())] = sign
        self._band = math.ceil(max_band * _ROWS) | 1

    def binary_image(self, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shearer's image, 0 only for coal and else 255, and a mask that is 255 where coal or rock was seen."""
        binary, valid = (cv2.LUT(mask, table * np.uint8(255)) for table in (self._sign <= 0, self._sign != 0))
        return binary, valid

    def horizon(self, mask: np.ndarray) -> Horizon:
        signs = cv2.LUT(resize_mask(mask, COLUMNS, _ROWS), self._sign)
        solid: np.ndarray = (signs > 0).view(np.uint8)
        rock = signs < 0
        seen = np.count_nonzero(signs)
        # Fill the wires that cross coal, drop the wires that were taken for coal, then fill the dirt bands.
        for step, rows in ((cv2.MORPH_CLOSE, 3), (cv2.MORPH_OPEN, 5), (cv2.MORPH_CLOSE, self._band)):
            solid = cv2.morphologyEx(solid, step, np.ones((rows, 3), np.uint8), borderType=cv2.BORDER_REPLICATE)
        rock &= solid == 0
        # The seam is the stretch of each column in which coal most outweighs rock.
        rocks, coals, reach = _running_total(rock.view(np.uint8)), _running_total(solid), round(_BEYOND * self._band)
        total = coals - rocks
        bottom = (total - np.minimum.accumulate(total)).argmax(0)
        above = np.where(np.arange(_ROWS + 1)[:, None] <= bottom, total, _ROWS)
        top = _ROWS - above[::-1].argmin(0)
        roof = _boundary(top, _share(rocks, top - reach, reach), _share(coals, top, self._band))
        floor = _boundary(bottom, _share(rocks, bottom, reach), _share(coals, bottom - self._band, self._band))
        return Horizon(roof[0], floor[0], roof[1], floor[1], np.count_nonzero(signs < 0) / seen if seen else math.nan)


def _running_total(values: np.ndarray) -> np.ndarray:
    """Down each column, from a first row of zeros. OpenCV's integral image is faster than `cumsum`."""
    return np.diff(cv2.integral(values))


def _share(totals: np.ndarray, start: np.ndarray, length: int) -> np.ndarray:
    first, last = (totals[np.clip(row, 0, _ROWS), np.arange(COLUMNS)] for row in (start, start + length))
    return (last - first) / length


def _boundary(rows: np.ndarray, rock: np.ndarray, coal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # A lone column that disagrees with its neighbours is a wire or a crack.
    steady = cv2.medianBlur(rows.astype(np.float32)[None], 5)[0]
    known = (rock >= _MIN_ROCK) & (coal >= _MIN_COAL) & (np.abs(rows - steady) <= 0.02 * _ROWS)
    return np.where(known, steady / _ROWS, np.nan), np.where(known, rock * coal, 0)
