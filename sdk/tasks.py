"""What the commands do differently for each kind of model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from runtime import Classification, Classifier, InputError, Inspection, Inspector, Segmentation, Segmenter
from runtime.media.images import as_bgr, encode_mask
from runtime.media.overlays import inspection_overlay, mask_overlay
from runtime.media.sheets import caption
from runtime.metrics import count_values
from runtime.model import Model
from runtime.sensitivity.pieces import PIECES
from runtime.sensitivity.trial import ESSENTIAL_KINDS, PLAIN_TONES
from sdk.monitor.belt.drawing import draw_profile
from sdk.monitor.belt.roles import shows_a_belt
from sdk.monitor.profile import Belt, Profile

if TYPE_CHECKING:
    from sdk.monitor.config import CameraConfig

Evaluation = tuple[dict[str, Any], list[str]]  # for --json, and as lines of text
_FINGERPRINT_STEP = 16


@dataclass(frozen=True)
class Prediction:
    record: dict[str, Any]  # for results.jsonl
    overlay: np.ndarray
    mask: bytes | None = field(default=None, repr=False)  # a PNG


class Task(ABC):
    """The evaluations are imported when they run, since they need more than `predict` does."""

    when_unreadable: ClassVar[dict[str, Any]] = {}  # what `predict` records for a picture that it cannot read

    def __init__(self, model: Any) -> None:
        self.model = model

    @abstractmethod
    def evaluate(self, data: Path, split: str | None, report: Path | None) -> Evaluation: ...

    @abstractmethod
    def describe(self, frame: np.ndarray, result: Any) -> Prediction: ...

    @abstractmethod
    def fingerprint(self, result: Any) -> np.ndarray:
        """A few numbers that change if the answer does. It reads the parts of the result that a caller would."""

    def heed(self, camera: CameraConfig) -> None:
        """Describe frames as this camera of the monitor would."""
        raise InputError("--config is for a segmenter over a belt")

    def acceptance_checks(self, frames: list[np.ndarray]) -> list[tuple[str, bool, str]]:
        """Conformance checks of this task's own: the name, whether it passed, and the detail."""
        return []


class SegmenterTask(Task):
    model: Segmenter

    def __init__(self, model: Segmenter) -> None:
        super().__init__(model)
        self._belt = Belt(model.classes) if shows_a_belt(model.classes) else None
        self._levels: Callable[[Profile], Mapping[str, str]] | None = None

    def heed(self, camera: CameraConfig) -> None:
        from sdk.monitor.belt.limits import levels_at_once
        from sdk.monitor.belt.profiler import configured_belt

        self._belt = configured_belt(camera, self.model.classes)
        self._levels = partial(levels_at_once, camera.profile) if camera.profile else None

    def evaluate(self, data: Path, split: str | None, report: Path | None) -> Evaluation:
        from sdk.evaluation.segmenter import evaluate_segmenter

        return evaluate_segmenter(self.model, data, split, report)

    def describe(self, frame: np.ndarray, result: Segmentation) -> Prediction:
        colours, counts = self.model.manifest.colours, count_values(result.mask)
        overlay = mask_overlay(frame, result.mask, colours)
        if result.status != "ok":
            caption(overlay, f"unknown: {result.status}")
        shares = {name: round(counts[index] / result.mask.size, 5) for index, name in enumerate(self.model.classes)}
        record: dict[str, Any] = {"shares": shares}
        if self._belt:
            profile = self._belt.profile(result.mask)
            record |= {"profile": profile.to_dict()} | ({"levels": self._levels(profile)} if self._levels else {})
            draw_profile(profile, self._belt.sideways, overlay)
        return Prediction(record, overlay, encode_mask(result.mask, colours))

    def fingerprint(self, result: Segmentation) -> np.ndarray:
        return result.mask[::_FINGERPRINT_STEP, ::_FINGERPRINT_STEP].copy()


class InspectorTask(Task):
    model: Inspector
    when_unreadable: ClassVar = {"alarm": True}

    def evaluate(self, data: Path, split: str | None, report: Path | None) -> Evaluation:
        from sdk.evaluation.inspector import evaluate_inspector

        return evaluate_inspector(self.model, data, report)

    def describe(self, frame: np.ndarray, result: Inspection) -> Prediction:
        record = {"score": result.score, "alarm": result.alarm, "boxes": result.boxes.tolist()}
        return Prediction(record, inspection_overlay(frame, result, self.model.region))

    def fingerprint(self, result: Inspection) -> np.ndarray:
        return np.array([result.score, len(result.boxes)])

    def acceptance_checks(self, frames: list[np.ndarray]) -> list[tuple[str, bool, str]]:
        pieces = [piece for piece in PIECES if piece.kind in ESSENTIAL_KINDS and piece.tone in PLAIN_TONES]
        trial, threshold = self.model.try_on_frames(frames, pieces)[0], self.model.threshold
        # A few frames of a camera may all show one object, so the false alarms are those of the held-out frames.
        blindness = trial.blindness(threshold, self.model.reference_normals()[1])
        caught = f"{trial.share_caught(threshold):.0%} of the plain ones caught at {threshold:.3g}"
        return [("test objects", not blindness, f"blind: {blindness}" if blindness else caught)]


class ClassifierTask(Task):
    model: Classifier

    def evaluate(self, data: Path, split: str | None, report: Path | None) -> Evaluation:
        from sdk.evaluation.classifier import evaluate_classifier

        return evaluate_classifier(self.model, data, split, report)

    def describe(self, frame: np.ndarray, result: Classification) -> Prediction:
        scores = dict(zip(self.model.classes, result.scores.tolist(), strict=True))
        overlay = caption(as_bgr(frame).copy(), result.label or f"unknown: {result.status}")
        return Prediction({"label": result.label, "scores": scores}, overlay)

    def fingerprint(self, result: Classification) -> np.ndarray:
        return result.scores


TASKS: dict[str, type[Task]] = {"segmenter": SegmenterTask, "inspector": InspectorTask, "classifier": ClassifierTask}


def task_of(model: Model) -> Task:
    return TASKS[model.task](model)
