"""One loaded model, with what turns its result into an observation and an overlay."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from runtime import InputError, Inspector, Segmenter
from runtime.frames import resize_mask
from sdk.models import open_model
from sdk.monitor.config import BeltConfig, CameraConfig, FaceConfig
from sdk.monitor.horizon import COLUMNS, Horizon, Seam
from sdk.monitor.watch import Observation
from sdk.pictures import mask_overlay

THRESHOLDS = "thresholds.json"


class Finding(NamedTuple):
    observation: Observation
    overlay: Callable[[np.ndarray], np.ndarray]
    boxes: list[list[float]] | None = None  # as shares of the frame
    horizon: Horizon | None = None


def replayed_thresholds(folder: Path) -> dict[str, float]:
    try:
        return {key: float(value) for key, value in json.loads((folder / THRESHOLDS).read_bytes()).items()}
    except FileNotFoundError:
        return {}
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{folder / THRESHOLDS}: damaged; delete it and run `coal-run replay` again") from error


class Judge:
    def __init__(self, config: CameraConfig, log_folder: Path, threads: int | None = None) -> None:
        options = {"backend": config.backend, "precision": config.precision, "deadline_ms": config.deadline_ms}
        model = open_model(config.model, "segmenter", "inspector", threads=config.threads or threads, **options)
        assert isinstance(model, Segmenter | Inspector)
        self.model = model
        self.belt, self.face, self.threshold = config.belt or BeltConfig(), config.face or FaceConfig(), math.nan
        self.region = self.model.region if isinstance(self.model, Inspector) else None  # None on a face
        # A replayed threshold holds only for the build and the confirmation that it was found with.
        self.threshold_key = f"{config.name}/{self.model.build.key}/{self.belt.confirm} of {self.belt.of}"
        if config.face if isinstance(self.model, Inspector) else config.belt:
            wrong = "face" if config.face else "belt"
            raise InputError(f"camera {config.name}: [camera.{wrong}] does not fit its model, a {self.model.task}")
        if isinstance(self.model, Inspector):
            self.threshold = replayed_thresholds(log_folder).get(self.threshold_key, self.model.threshold)
        else:
            self._seam = Seam(self.model.classes, self.face.coal, self.face.rock, self.face.max_band)

    def look(self, frame: np.ndarray, seen_at: float) -> Finding:
        observation = Observation(seen_at, threshold=self.threshold)
        result = self.model(frame)
        if result.status != "ok":
            return Finding(replace(observation, problem=result.status), lambda small: small)
        if isinstance(self.model, Segmenter):
            mask = result.mask  # type: ignore[union-attr]
            horizon = self._seam.horizon(mask)
            return Finding(observation, partial(_draw_face, mask, self.model.manifest.colours, horizon), None, horizon)
        verdict = result.at_threshold(self.threshold)  # type: ignore[union-attr]
        boxes = (verdict.boxes / np.tile(frame.shape[1::-1], 2)).round(4).tolist()
        return Finding(replace(observation, score=verdict.score), partial(draw_boxes, boxes), boxes)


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
