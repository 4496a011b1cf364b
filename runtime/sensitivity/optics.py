"""How blurred and how foggy a frame is. A test object is drawn with the same loss, as a real one would be seen."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from runtime.frames import prepare

_SIZE, _TILE = (480, 270), 45
_FINE, _COARSE = 0.7, 2.5  # the two Gaussians that edges are compared under, in pixels
# Blur flattens a step's gradient in proportion and a thin line's by the square. Real scenes lie between.
_FALL_OFF = 1.5
_WEAKEST_EDGE = 0.25  # grey levels a pixel; anything less is noise
_SHARP = 1.2  # the blur that this measures in a well-focused picture, in pixels


class Optics(NamedTuple):
    blur: float = 0  # a Gaussian's sigma, as a share of the frame's width
    transmission: float = 1  # the share of an object's contrast that gets through fog or dust


CLEAR_VIEW = Optics()


def measure_optics(frame: np.ndarray, usual_contrast: float | None = None) -> Optics:
    """Fog can be told only against the `contrast` that the scene has without it."""
    grey = _grey(frame)
    fine, coarse = (_steepest_by_tile(grey, sigma) for sigma in (_FINE, _COARSE))
    edges = coarse > min(_WEAKEST_EDGE, float(np.median(coarse)))
    # The sharper tiles tell of the lens, since a belt is smooth or moving. A burnt-in clock fills too few to count.
    steepening = float(np.percentile(fine[edges] / coarse[edges], 75)) if edges.any() else 1.0
    ratio = max(steepening ** (2 / _FALL_OFF), 1.05)  # of the edge's variance under the two Gaussians
    variance = (_COARSE**2 - ratio * _FINE**2) / (ratio - 1)
    blur = max(variance - _SHARP**2, 0) ** 0.5 / _SIZE[0]
    return Optics(blur, min(1.0, _contrast(grey) / usual_contrast) if usual_contrast else 1.0)


def contrast(frame: np.ndarray) -> float:
    """The spread of the frame's greys over their mean, which exposure leaves as it is and fog lowers."""
    return _contrast(_grey(frame))


def _contrast(grey: np.ndarray) -> float:
    darks, lights = np.percentile(grey[::4, ::4], [5, 95])
    return float((lights - darks) / (grey.mean() + 1))


def _grey(frame: np.ndarray) -> np.ndarray:
    return prepare(frame, np.empty((_SIZE[1], _SIZE[0], 1), np.uint8))[..., 0].astype(np.float32)


def _steepest_by_tile(grey: np.ndarray, sigma: float) -> np.ndarray:
    smooth = cv2.GaussianBlur(grey, (0, 0), sigma)
    slope = cv2.magnitude(*(cv2.Sobel(smooth, cv2.CV_32F, *axis, ksize=1, scale=0.5) for axis in ((1, 0), (0, 1))))
    return cv2.dilate(slope, np.ones((_TILE, _TILE), np.uint8))[_TILE // 2 :: _TILE, _TILE // 2 :: _TILE]
