"""How closely a build must follow the trained network. The gate and every load use these, with a file for each task."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from runtime.backends import Backend
from runtime.folder import UNFAMILIARITY, Manifest

Outputs = Mapping[str, np.ndarray]
MAX_LOSS = 0.01  # of a task's own metric, such as mIoU


@dataclass
class Comparison:
    metrics: dict[str, float] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)  # a sentence for each limit that is passed

    def add_loss(self, name: str, title: str, before: float, after: float) -> None:
        if math.isnan(before):
            return
        self.metrics |= {name: after, f"{name}_loss": before - after}
        if before - after > MAX_LOSS:
            self.failures.append(
                f"it loses {before - after:.3f} {title} (from {before:.3f}), and {MAX_LOSS} is allowed"
            )


class BuildChecks(ABC):
    decision: ClassVar[str]  # the output that is acted on, which the model folder keeps for its reference frames
    dense_output: ClassVar[str]  # the output in which a small error shows first
    int8_aim: ClassVar[float]  # of `decision_error`; well inside the gate's limits, since the gate sees other frames
    scene_grid: ClassVar[int] = 1  # the cells to a side in which it knows its scene; more for a camera that is fixed

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest

    def compare(self, expected: Outputs, got: Outputs, precision: str) -> Comparison:
        """The build's outputs against the trained network's."""
        if not all_finite(got):
            return Comparison(failures=["its outputs are not finite"])
        return self._compare(expected, got, precision)

    def gate(self, reference: Outputs, got: Outputs, precision: str, threshold: float | None) -> Comparison:
        """`compare`, and then both against the labels in `reference`."""
        comparison = self.compare(reference, got, precision)
        if all_finite(got):
            self._score(comparison, reference, got, threshold)
        return comparison

    def decision_error(self, expected: Outputs, got: Outputs) -> float:
        """0 when two graphs decide alike."""
        return self.compare(expected, got, "int8").metrics.get("score_drift", math.inf)

    def calibration_frames(self, own: np.ndarray, stored: Outputs) -> np.ndarray:
        """What to calibrate on when the user gives frames of their `own`."""
        return own

    def build_threshold(self, backend: Backend, calibration: Outputs) -> float | None:
        """For a task that has a threshold, the one for this build."""
        return None

    @abstractmethod
    def _compare(self, expected: Outputs, got: Outputs, precision: str) -> Comparison: ...

    @abstractmethod
    def _score(self, comparison: Comparison, reference: Outputs, got: Outputs, threshold: float | None) -> None: ...


def run_frames(backend: Backend, frames: np.ndarray) -> dict[str, np.ndarray]:
    """Run prepared frames one by one and stack each output."""
    runs = []
    for frame in frames:
        backend.input[0] = frame
        runs.append(backend.run())
    return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}


def all_finite(outputs: Outputs) -> bool:
    return all(np.isfinite(output).all() for output in outputs.values() if output.dtype.kind == "f")


def scene_limit(expected: Outputs, got: Outputs) -> float:
    """The `UNFAMILIARITY` that a build may give. Its rounding adds to the squared distance, and so to the limit."""
    if UNFAMILIARITY not in expected:
        return 1.0
    added = float(np.mean(np.square(got[UNFAMILIARITY]) - np.square(expected[UNFAMILIARITY])))
    return math.sqrt(1 + max(added, 0))
