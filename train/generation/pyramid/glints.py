"""Finding a lamp's glints, so that a generator does not learn them as texture."""

from __future__ import annotations

import cv2
import numpy as np

_BRIGHT, _LEAD = 215, 60


def find_glints(picture: np.ndarray) -> np.ndarray:
    """A boolean HxW mask of the bright blobs in an HxWxC picture, with their halos.

    Specks under 3 pixels wide are left alone: they are coal's own sparkle.
    """
    grey = picture.mean(2, dtype=np.float32)
    typical = float(np.median(grey))
    cores = (grey >= max(_BRIGHT, typical + _LEAD)).view(np.uint8)
    cores = cv2.morphologyEx(cores, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    if not cores.any():
        return cores > 0
    smooth = cv2.GaussianBlur(grey, (0, 0), 2)
    lit = smooth > typical + max(2 * float(np.median(np.abs(smooth - typical))), 10)
    # A halo is the lit surface near a core. Its reach grows with the core, but does not run along a bright band.
    reach = 3 + 3 * float(cv2.distanceTransform(cores, cv2.DIST_L2, 3).max())
    distance = cv2.distanceTransform(1 - cores, cv2.DIST_L2, 3)
    return (distance <= 2) | (lit & (distance <= reach))


def paint_over(picture: np.ndarray, glints: np.ndarray) -> np.ndarray:
    """The glints filled from their surroundings, so that they do not bleed into the pyramid's coarse stages."""
    return cv2.inpaint(picture, glints.view(np.uint8), 3, cv2.INPAINT_TELEA).reshape(picture.shape)
