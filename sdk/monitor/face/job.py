"""A segmenter on a coal face."""

from __future__ import annotations

from functools import partial
from typing import Any

import cv2
import numpy as np

from runtime import Segmenter
from runtime.frames import fits_shape, resize_mask
from runtime.media.overlays import mask_overlay
from sdk.monitor.config import CameraConfig, FaceConfig
from sdk.monitor.face.watch import FaceWatch
from sdk.monitor.horizon import COLUMNS, Horizon, Seam
from sdk.monitor.job import Finding, Job, Site

_ROOF_COLOUR, _FLOOR_COLOUR = (0, 255, 255), (255, 255, 0)


class FaceJob(Job[Horizon]):
    model_types = (Segmenter,)

    def __init__(self, config: CameraConfig, site: Site) -> None:
        super().__init__(config, site)
        self._face = face = config.face or FaceConfig()
        self._aspects = [face.calibration.size[0] / face.calibration.size[1]] if face.calibration else None
        self.watch = FaceWatch(config, site.clock, site.machine_s)

    def use(self, model: Segmenter) -> dict[str, Any]:
        # One assignment, so that the camera's thread never pairs a model with another's classes.
        self._in_use = model, Seam(model.classes, self._face.coal, self._face.rock, self._face.max_band)
        self.models = (model,)
        return {"build": model.build.key}

    def analyse(self, frame: np.ndarray, now: float) -> Finding[Horizon]:
        if not fits_shape(frame, self._aspects):
            return Finding("wrong_shape")
        model, seam = self._in_use
        if (result := model(frame)).status != "ok":
            return Finding(result.status)
        horizon = seam.horizon(result.mask)
        overlay = partial(_draw_face, result.mask, model.manifest.colours, horizon)
        return Finding(self._problem(result.status, result.latency_ms), horizon, overlay)


def _draw_face(mask: np.ndarray, colours: list[list[int]], horizon: Horizon, picture: np.ndarray) -> np.ndarray:
    height, width = picture.shape[:2]
    picture = mask_overlay(picture, resize_mask(mask, width, height), colours)
    for line, colour in ((horizon.roof, _ROOF_COLOUR), (horizon.floor, _FLOOR_COLOUR)):
        for column in np.flatnonzero(~np.isnan(line)):
            cv2.circle(picture, (round((column + 0.5) * width / COLUMNS), round(line[column] * height)), 2, colour, -1)
    return picture
