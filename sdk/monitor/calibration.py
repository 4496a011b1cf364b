"""From the picture to millimetres on a flat surface, such as a face or a belt."""

from __future__ import annotations

from typing import TYPE_CHECKING

import cv2
import numpy as np

from runtime.errors import InputError

if TYPE_CHECKING:
    from sdk.monitor.config import CalibrationConfig

_MAX_MISFIT = 0.02  # of the points' extent


class Calibration:
    """`key` is the config's table, for the messages."""

    def __init__(self, config: CalibrationConfig, key: str) -> None:
        self.config = config
        points = np.array(config.points, np.float64)
        pixels, millimetres = self._undistort(points[:, :2]), points[:, 2:].copy()
        self._homography = cv2.findHomography(pixels, millimetres)[0]
        hulls = [cv2.convexHull(side.astype(np.float32)) for side in (pixels, millimetres)]
        if self._homography is None or min(map(len, hulls)) < 4:
            raise InputError(f"{key}.points: four of them must make a quadrilateral, with no three in line")
        depths = np.c_[pixels, np.ones(len(pixels))] @ self._homography[2]
        misfit = np.abs(cv2.perspectiveTransform(pixels[None], self._homography)[0] - millimetres).max()
        if misfit > _MAX_MISFIT * np.ptp(millimetres, axis=0).max() or depths.min() * depths.max() <= 0:
            raise InputError(f"{key}.points: they do not fit one flat surface; check each one's pixels and millimetres")

    def _undistort(self, pixels: np.ndarray) -> np.ndarray:
        if not self.config.lens:
            return np.ascontiguousarray(pixels)
        fx, fy, cx, cy = self.config.lens
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        return cv2.undistortPoints(
            pixels[:, None].copy(), matrix, np.array(self.config.distortion, float), None, None, matrix
        )[:, 0]

    def millimetres(self, shares: np.ndarray) -> np.ndarray:
        """Nx2 on the surface for Nx2 (x, y) given as shares of the frame, so the stream's resolution may change."""
        pixels = self._undistort(np.nan_to_num(shares) * self.config.size)
        return np.where(
            np.isnan(shares).any(1, keepdims=True), np.nan, cv2.perspectiveTransform(pixels[None], self._homography)[0]
        )

    def shares(self, millimetres: np.ndarray) -> np.ndarray:
        """The other way round, for a lens without distortion."""
        pixels = cv2.perspectiveTransform(millimetres[None].astype(float), np.linalg.inv(self._homography))[0]
        return pixels / np.array(self.config.size)
