"""What the commands do differently for each kind of model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from runtime import Classification, Classifier, Inspection, Inspector, Segmentation, Segmenter
from runtime.media.images import as_bgr, encode_mask
from runtime.media.overlays import inspection_overlay, mask_overlay
from runtime.media.sheets import caption
from runtime.metrics import count_values
from runtime.model import Model
from runtime.sensitivity.pieces import PIECES
from runtime.sensitivity.trial import ESSENTIAL_KINDS, PLAIN_TONES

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

    def acceptance_checks(self, frames: list[np.ndarray]) -> list[tuple[str, bool, str]]:
        """Conformance checks of this task's own: the name, whether it passed, and the detail."""
        return []


class SegmenterTask(Task):
    model: Segmenter

    def evaluate(self, data: Path, split: str | None, report: Path | None) -> Evaluation:
        from sdk.evaluation.segmenter import evaluate_segmenter

        return evaluate_segmenter(self.model, data, split, report)

    def describe(self, frame: np.ndarray, result: Segmentation) -> Prediction:
        colours, counts = self.model.manifest.colours, count_values(result.mask)
        overlay = mask_overlay(frame, result.mask, colours)
        if result.status != "ok":
            caption(overlay, f"unknown: {result.status}")
        shares = {name: round(counts[index] / result.mask.size, 5) for index, name in enumerate(self.model.classes)}
        return Prediction({"shares": shares}, overlay, encode_mask(result.mask, colours))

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
        return Prediction(record, inspection_overlay(frame, result))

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
