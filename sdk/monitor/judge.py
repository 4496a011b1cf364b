"""One loaded model, with what turns its result into an observation and an overlay."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from runtime import InputError, Inspector, Segmenter
from runtime.frames import resize_mask
from sdk.models import open_model
from sdk.monitor.commissioned import stored_threshold
from sdk.monitor.config import BeltConfig, CameraConfig, FaceConfig
from sdk.monitor.horizon import COLUMNS, Horizon, Seam
from sdk.monitor.lookout import look
from sdk.monitor.marks import Marks
from sdk.monitor.self_test import SelfTest
from sdk.monitor.watch import Observation
from sdk.pictures import mask_overlay


class Finding(NamedTuple):
    observation: Observation
    overlay: Callable[[np.ndarray], np.ndarray]
    boxes: list[list[float]] | None = None  # as shares of the frame
    horizon: Horizon | None = None


class Judge:
    def __init__(self, config: CameraConfig, log_folder: Path, threads: int | None = None) -> None:
        options: dict[str, Any] = {
            "backend": config.backend,
            "precision": config.precision,
            "deadline_ms": config.deadline_ms,
        }
        model = open_model(config.model, "segmenter", "inspector", threads=config.threads or threads, **options)
        assert isinstance(model, Segmenter | Inspector)
        self.model = model
        self.belt, self.face, self.threshold = config.belt or BeltConfig(), config.face or FaceConfig(), math.nan
        self.region = self.model.region if isinstance(self.model, Inspector) else None  # None on a face
        self.self_test: SelfTest | None = None
        if config.face if isinstance(self.model, Inspector) else config.belt:
            wrong = "face" if config.face else "belt"
            raise InputError(f"camera {config.name}: [camera.{wrong}] does not fit its model, a {self.model.task}")
        if isinstance(self.model, Inspector):
            chosen = self.belt.threshold or stored_threshold(log_folder, config.name, self.model)
            self.threshold = self.model.threshold = chosen or self.model.threshold
            self.self_test = SelfTest(self.model, config.fps)
        else:
            self._seam = Seam(self.model.classes, self.face.coal, self.face.rock, self.face.max_band)

    def look(self, frame: np.ndarray, seen_at: float, marks: Marks = ()) -> Finding:
        observation = Observation(seen_at, threshold=self.threshold)
        if isinstance(self.model, Inspector):
            verdict, sightings = look(self.model, frame, marks)
            if (status := verdict.status) == "ok":
                boxes = (verdict.boxes / np.tile(frame.shape[1::-1], 2)).round(4).tolist()
                observation = replace(observation, score=verdict.score, sightings=sightings)
                return Finding(observation, partial(draw_boxes, boxes), boxes)
        elif (status := (result := self.model(frame)).status) == "ok":
            horizon, colours = self._seam.horizon(result.mask), self.model.manifest.colours
            return Finding(observation, partial(_draw_face, result.mask, colours, horizon), None, horizon)
        return Finding(replace(observation, problem=status), lambda small: small)


def draw_boxes(boxes: list[list[float]], picture: np.ndarray) -> np.ndarray:
    for box in boxes:
        corners = (np.reshape(box, (2, 2)) * picture.shape[1::-1]).astype(int).tolist()
        cv2.rectangle(picture, corners[0], corners[1], (0, 0, 255), max(2, picture.shape[1] // 320))
    return picture


def _draw_face(mask: np.ndarray, colours: list[list[int]], horizon: Horizon, picture: np.ndarray) -> np.ndarray:
    height, width = picture.shape[:2]
    picture = mask_overlay(picture, resize_mask(mask, width, height), colours)
    for line, colour in ((horizon.roof, (0, 255, 255)), (horizon.floor, (255, 255, 0))):
        for column in np.flatnonzero(~np.isnan(line)):
            cv2.circle(picture, (round((column + 0.5) * width / COLUMNS), round(line[column] * height)), 2, colour, -1)
    return picture
