"""Is something foreign on the belt."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from runtime.build_checks.inspector import InspectorChecks
from runtime.errors import InputError
from runtime.folder import GATE, NORMAL
from runtime.frames import check_frame, fits_shape, prepare
from runtime.model import Model, Result
from runtime.region import Region
from runtime.sensitivity.optics import CLEAR_VIEW, Optics, measure_optics
from runtime.sensitivity.pieces import PIECES, BeltPainter, Piece
from runtime.sensitivity.threshold import LEAST_MARGIN, REAL_TIME_FPS, SHIFT_SECONDS, VIDEO_RATE, choose_threshold
from runtime.sensitivity.trial import Levels, Trial, piece_score

_TRIES = 20
# Shares of the way from an ordinary score up to the threshold, and up to an object's own peak. A box holds the cells
# above both: an object's edge is cooler than the threshold, and a very hot object warms its surroundings.
_OUTLINE_OF_THRESHOLD, _OUTLINE_OF_PEAK = 0.7, 0.3


@dataclass(frozen=True, eq=False)
class Inspection(Result):
    score: float
    """Higher is more foreign; infinite unless `status` is `"ok"`, so that any threshold alarms."""
    alarm: bool
    """True when the score passes the threshold, and whenever the frame could not be judged."""
    _size: tuple[int, int] = field(repr=False)
    _crop: tuple[int, int, int, int] = field(repr=False)
    _heat: np.ndarray = field(repr=False)
    _thresholds: tuple[float, float] = field(repr=False)

    @cached_property
    def heatmap(self) -> np.ndarray:
        """float32 on the score's scale at the frame's size; 0 outside the belt region, infinite unless `"ok"`."""
        if self.status != "ok":
            return np.full(self._size[::-1], np.inf, np.float32)
        x1, y1, x2, y2 = self._crop
        heat = cv2.resize(self._heat, (x2 - x1, y2 - y1))
        if heat.shape[::-1] == self._size:
            return heat
        return cv2.copyMakeBorder(heat, y1, self._size[1] - y2, x1, self._size[0] - x2, cv2.BORDER_CONSTANT)

    @property
    def boxes(self) -> np.ndarray:
        """Nx4 int32, x1 y1 x2 y2 in the frame's pixels, hottest first; empty unless an object raised the alarm."""
        return self._objects[0]

    @property
    def box_scores(self) -> np.ndarray:
        """The highest heat in each of `boxes`."""
        return self._objects[1]

    @cached_property
    def _objects(self) -> tuple[np.ndarray, np.ndarray]:
        if self.status != "ok" or not self.alarm:
            return np.empty((0, 4), np.int32), np.empty(0, np.float32)
        heat, (typical, threshold) = self._heat, self._thresholds
        typical = min(typical, threshold / LEAST_MARGIN)
        hottest = min(threshold, float(heat.max()))
        outline = min(hottest, typical + _OUTLINE_OF_THRESHOLD * (hottest - typical))
        count, labels = cv2.connectedComponents((heat >= outline).astype(np.uint8))
        labels, peaks = labels.astype(np.intp), np.zeros(count, np.float32)
        np.maximum.at(peaks, labels, heat)
        labels[heat - typical < _OUTLINE_OF_PEAK * (peaks[labels] - typical)] = 0
        hot = [index for index in np.argsort(-peaks) if index and peaks[index] >= hottest]
        cells = np.array([cv2.boundingRect((labels == index).view(np.uint8)) for index in hot], float).reshape(-1, 4)
        cells[:, 2:] += cells[:, :2]
        x1, y1, x2, y2 = self._crop
        scale = np.tile(((x2 - x1) / heat.shape[1], (y2 - y1) / heat.shape[0]), 2)
        shortfall = np.float32(max(self.score - peaks.max(), 0))  # GANomaly's map peaks a little under its score
        return np.rint(cells * scale + (x1, y1, x1, y1)).astype(np.int32), peaks[hot] + shortfall


class Inspector(Model):
    """Call it with a uint8 frame of any size, BGR or grey, from any thread."""

    task = "inspector"
    checks = InspectorChecks

    def __init__(
        self,
        path: str | os.PathLike[str] = "model",
        backend: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        deadline_ms: float | None = None,
        threshold: float | None = None,
    ) -> None:
        if threshold is not None and not 0 < threshold < math.inf:
            raise InputError(f"threshold must be a finite number above 0, or None; got {threshold!r}")
        super().__init__(path, backend, precision, threads, deadline_ms)
        self.region = Region(self.manifest.region)
        self.painter = BeltPainter(self.region, self.manifest.width, self.manifest.height)
        assert self.build.threshold is not None
        self.build_shift = self.build.threshold - self.manifest.thresholds["alarm"]
        """How much higher this build scores than the trained network, near the threshold."""
        self.levels, self.default_threshold = self._proven_threshold(self.build.threshold)
        self.threshold = self.default_threshold if threshold is None else float(threshold)
        """The score above which it alarms."""

    def _proven_threshold(self, stored: float) -> tuple[Levels, float]:
        """A folder whose training tried no test objects has them tried now, and is held to the same rule."""
        if named := self.manifest.training.get("test_object_levels"):
            return {piece: named[str(piece)] + self.build_shift for piece in PIECES}, stored
        frames, scores = self.reference_normals()
        levels = self.try_test_objects(frames).levels
        rate = self.manifest.training["false_alarm_rate"]  # for video, it was one frame a shift
        real_time = rate * SHIFT_SECONDS * REAL_TIME_FPS <= 1
        return levels, min(stored, choose_threshold(levels, scores, max(rate, VIDEO_RATE), real_time))

    def reference_normals(self) -> tuple[list[np.ndarray], np.ndarray]:
        """Prepared normal frames that training held out, and their scores."""
        gate = self.folder.samples(GATE)
        normal = gate["labels"] == NORMAL
        return list(gate["frames"][normal]), gate["score"][normal] + self.build_shift

    def prepared(self, frame: np.ndarray) -> np.ndarray:
        """The belt as the network sees it."""
        return prepare(self.region.crop(frame), np.empty_like(self._backend.input[0]))

    def optics(self, frame: np.ndarray) -> Optics:
        return measure_optics(frame, self.manifest.training.get("scene_contrast"))

    def try_test_objects(
        self, prepared: list[np.ndarray], optics: Optics = CLEAR_VIEW, pieces: Iterable[Piece] = PIECES
    ) -> Trial:
        return Trial.run(self._heat, self.painter, prepared, _TRIES, optics, pieces)

    def try_on_frames(self, frames: Iterable[np.ndarray], pieces: Iterable[Piece] = PIECES) -> tuple[Trial, np.ndarray]:
        """The trial on a user's normal frames, and their own scores. If none can be judged, the held-out ones serve."""
        prepared, scores, optics = [], [], []
        for frame in frames:
            if (result := self(frame)).status == "ok":
                prepared.append(self.prepared(frame))
                scores.append(result.score)
                optics.append(self.optics(frame))
        if not prepared:
            references, reference_scores = self.reference_normals()
            return self.try_test_objects(references, pieces=pieces), reference_scores
        return self.try_test_objects(prepared, Optics(*np.median(optics, axis=0).tolist()), pieces), np.array(scores)

    def catches(self, prepared: np.ndarray, piece: Piece, rng: np.random.Generator, optics: Optics) -> bool:
        """Whether it would alarm on `piece`, somewhere on this frame."""
        marked, mask = self.painter.draw(prepared, piece, rng, optics)
        return piece_score(self._heat(marked), mask) > self.threshold

    def _heat(self, prepared: np.ndarray) -> np.ndarray:
        """A trial has no deadline but a hung GPU's. A map that is not finite has caught nothing."""
        outputs = self._run(prepared, time.perf_counter(), timed=False)[0]
        return np.nan_to_num(outputs["heatmap"][0], posinf=0)

    def __call__(self, frame: np.ndarray) -> Inspection:
        started = time.perf_counter()
        check_frame(frame)
        outputs, status, latency_ms, stages_ms = self._run(self.region.crop(frame), started)
        if status in ("ok", "unfamiliar") and not fits_shape(frame, self.manifest.training.get("frame_aspects")):
            status = "wrong_shape"
        score = float(outputs["score"][0]) if status == "ok" else math.inf
        size = frame.shape[1], frame.shape[0]
        thresholds = self.manifest.thresholds["typical"], self.threshold
        alarm, crop, heat = score > self.threshold, self.region.box(*size), outputs["heatmap"][0]
        return Inspection(status, latency_ms, stages_ms, score, alarm, size, crop, heat, thresholds)
