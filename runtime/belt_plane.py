"""From a picture's pixels to places on the belt, with perspective allowed for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from runtime.region import Region

# A region's slanted end makes rows that are narrower than the belt is. None counts as narrower than this share.
_NARROWEST_SHARE = 0.25


class BeltBox(NamedTuple):
    """In belt widths: `left` and `right` from the belt's edge, `start` and `end` along it from the region's end."""

    left: float
    start: float
    right: float
    end: float

    @property
    def lane(self) -> float:
        return (self.left + self.right) / 2

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2

    @property
    def size(self) -> tuple[float, float]:
        """Across and along the belt."""
        return self.right - self.left, self.end - self.start


class BeltPlane:
    """For pictures of `region`'s box at this size. Its arrays are `upright`, with a value for each row."""

    def __init__(self, region: Region, width: int, height: int) -> None:
        self._sideways = region.direction == "sideways"
        self.inside = self.upright(region.mask(width, height))
        counts = self.inside.sum(1, dtype=np.float32)
        self.widths = np.maximum(counts, _NARROWEST_SHARE * counts.max())
        self.lefts = (self.inside.argmax(1) - (self.widths - counts) / 2).astype(np.float32)
        # A row that is further away shows more of the belt's length, by the square of the distance.
        self.travel = np.cumsum(self.widths.max() / self.widths**2)

    def upright(self, picture: np.ndarray) -> np.ndarray:
        """A view in which the belt runs up and down."""
        return picture.swapaxes(0, 1) if self._sideways else picture

    def locate(self, box: Sequence[float]) -> tuple[BeltBox, float]:
        """Where x1, y1, x2, y2 (as shares of the picture) lies, and how large things look there; 1 at the nearest."""
        x1, y1, x2, y2 = (box[1], box[0], box[3], box[2]) if self._sideways else box
        height, width = self.inside.shape
        first, middle, last = (min(max(round(y * height), 0), height - 1) for y in (y1, (y1 + y2) / 2, y2))
        left, right = (float((x * width - self.lefts[middle]) / self.widths[middle]) for x in (x1, x2))
        place = BeltBox(left, float(self.travel[first]), right, float(self.travel[last]))
        return place, float(self.widths[middle] / self.widths.max())
