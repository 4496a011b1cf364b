"""Which one class a whole picture shows."""

from __future__ import annotations

import time
from dataclasses import dataclass

import numpy as np

from runtime.build_checks.classifier import ClassifierChecks
from runtime.frames import UNKNOWN
from runtime.model import Model, Result


@dataclass(frozen=True, eq=False)
class Classification(Result):
    index: int
    """Into the classifier's `classes`; `UNKNOWN` unless `status` is `"ok"`."""
    label: str | None
    """The class's name; None unless `status` is `"ok"`."""
    scores: np.ndarray
    """float32 probabilities by class; all 0 unless `status` is `"ok"`."""


class Classifier(Model):
    """Call it with a uint8 frame of any size, BGR or grey, from any thread."""

    task = "classifier"
    checks = ClassifierChecks

    @property
    def classes(self) -> list[str]:
        return list(self.manifest.classes)

    def __call__(self, frame: np.ndarray) -> Classification:
        outputs, status, latency_ms, stages_ms = self._run(frame, time.perf_counter())
        scores = outputs["scores"][0]
        if status != "ok":
            return Classification(status, latency_ms, stages_ms, UNKNOWN, None, np.zeros_like(scores))
        index = int(scores.argmax())
        return Classification(status, latency_ms, stages_ms, index, self.manifest.classes[index], scores)
