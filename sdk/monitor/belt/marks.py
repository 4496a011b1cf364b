"""Learning the scars and splices that an operator has marked false, so that each stops the belt only once.

No threshold or weight changes. A known mark is taken out of the picture, and the network judges what is left, so an
object that lies beside it or across it still alarms.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from runtime.belt_plane import BeltBox
from runtime.media.images import as_bgr
from runtime.region import Region

# As shares of the frame's width: the margin around a box, and the median filter that gives the belt behind a mark.
_MARGIN, _BACKGROUND = 0.02, 0.04
_MISPLACED = 0.012  # of the frame's width; perspective bends a mark a little from view to view
_SAME_LANE, _NEAR = 0.08, 0.3  # in belt widths
_VIEWS_TRIED = 2
_ALIKE = 0.5  # the correlation of a mark with an earlier view of it
_NOISE = 4  # grey levels; fainter detail is no part of a mark
_GAIN_TOLERANCE = 1.5  # the light, and so a mark's contrast, may have changed by this much


class View(NamedTuple):
    """A mark as it was seen in one frame."""

    detail: np.ndarray  # int16 BGR: the picture less the belt behind it, and 0 beside the belt
    lane: float
    middle: float
    scale: float  # the frame's width, times how large things look at that place


Marks = Sequence[Sequence[View]]


def _window(box: Sequence[int], margin_x: int, margin_y: int) -> tuple[slice, slice]:
    x1, y1, x2, y2 = box
    return np.s_[max(y1 - margin_y, 0) : y2 + margin_y, max(x1 - margin_x, 0) : x2 + margin_x]


@functools.lru_cache(64)
def _belt_mask(region: Region, width: int, height: int) -> np.ndarray:
    mask = np.zeros((height, width, 1), np.uint8)
    region.crop(mask)[..., 0] = region.mask(*region.crop(mask).shape[1::-1])
    return mask


def _detail(frame: np.ndarray, region: Region, window: tuple[slice, slice]) -> np.ndarray:
    """What stands beside the belt is the same in every view, and would match any mark with any other."""
    pixels, kernel = np.ascontiguousarray(as_bgr(frame[window])), round(_BACKGROUND * frame.shape[1]) | 1
    return (pixels.astype(np.int16) - cv2.medianBlur(pixels, kernel)) * _belt_mask(region, *frame.shape[1::-1])[window]


def take_view(frame: np.ndarray, region: Region, box: Sequence[int], place: BeltBox, nearness: float) -> View:
    margin = round(_MARGIN * frame.shape[1])
    return View(
        _detail(frame, region, _window(box, margin, margin)), place.lane, place.middle, nearness * frame.shape[1]
    )


def write_views(path: Path, views: Sequence[View]) -> None:
    pictures = {f"detail{index}": view.detail for index, view in enumerate(views)}
    with path.open("wb") as file:
        np.savez_compressed(file, places=np.array([view[1:] for view in views]), **pictures)  # type: ignore[arg-type]


def read_views(path: Path) -> list[View]:
    with np.load(path, allow_pickle=False) as archive:
        return [View(archive[f"detail{index}"], *place) for index, place in enumerate(archive["places"].tolist())]


def erase_mark(frame: np.ndarray, region: Region, box: Sequence[int], seen: View, marks: Marks) -> bool:
    """If what is `seen` in `box` is one of the known `marks`, take it out of the BGR `frame`."""
    matches = [_match(frame, region, box, seen, view) for views in marks for view in _nearest(views, seen)]
    best = max(matches, key=lambda match: match.likeness, default=None)
    if best is None or best.likeness < _ALIKE:
        return False
    reach = max(3, round(_MISPLACED * frame.shape[1]) | 1)
    frame[best.window] = np.clip(frame[best.window] - _explained(best.detail, best.mark, reach), 0, 255)
    return True


def _nearest(views: Sequence[View], seen: View) -> list[View]:
    near = [
        view for view in views if abs(view.lane - seen.lane) < _SAME_LANE and abs(view.middle - seen.middle) < _NEAR
    ]
    return sorted(near, key=lambda view: abs(view.middle - seen.middle))[:_VIEWS_TRIED]


class _Match(NamedTuple):
    likeness: float
    window: tuple[slice, slice]
    detail: np.ndarray  # of the frame in the window
    mark: np.ndarray  # the known mark, where it fits that best


def _match(frame: np.ndarray, region: Region, box: Sequence[int], seen: View, known: View) -> _Match:
    zoom, margin = seen.scale / known.scale, round(_MARGIN * frame.shape[1])
    mark = cv2.resize(known.detail.astype(np.float32), None, fx=zoom, fy=zoom)
    # The window holds the mark whichever part of it the box is on, and the padding lets it hang over the frame's edge.
    down, across = (np.maximum(np.subtract(mark.shape[:2], seen.detail.shape[:2]), 0) + 2 * margin).tolist()
    window = _window(box, across, down)
    detail = _detail(frame, region, window).astype(np.float32)
    padded = cv2.copyMakeBorder(detail, down, down, across, across, cv2.BORDER_CONSTANT)
    _, likeness, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(padded, mark, cv2.TM_CCOEFF_NORMED))
    placed = cv2.warpAffine(mark, np.array([[1.0, 0, x - across], [0, 1, y - down]]), detail.shape[1::-1])
    return _Match(likeness, window, detail, placed)


def _explained(detail: np.ndarray, mark: np.ndarray, reach: int) -> np.ndarray:
    """As much of `detail` as the mark accounts for, if it may lie a little off and be a little stronger."""
    mark, around = np.where(np.abs(mark) >= _NOISE, mark * _GAIN_TOLERANCE, 0), np.ones((reach, reach), np.uint8)
    return np.clip(detail, np.minimum(cv2.erode(mark, around), 0), np.maximum(cv2.dilate(mark, around), 0))
