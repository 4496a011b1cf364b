"""How closely a build's outputs follow the trained network's. Export and every load judge by these limits."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from runtime.folder import UNFAMILIARITY, Manifest
from runtime.sensitivity.threshold import LEAST_MARGIN

if TYPE_CHECKING:
    from runtime.backends import Backend

MIN_PIXEL_AGREEMENT = {"fp32": 0.999, "fp16": 0.995, "int8": 0.97}
# As a share of the way from an ordinary frame's score to the alarm threshold.
MAX_SCORE_DRIFT = {"fp32": 0.01, "fp16": 0.05, "int8": 0.25}
MAX_PROBABILITY_DRIFT = {"fp32": 0.002, "fp16": 0.02, "int8": 0.05}

Outputs = Mapping[str, np.ndarray]


def replay(backend: Backend, frames: np.ndarray) -> dict[str, np.ndarray]:
    """Run prepared frames one by one and stack each output."""
    runs = []
    for frame in frames:
        backend.input[0] = frame
        runs.append(backend.run())
    return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}


def all_finite(outputs: Outputs) -> bool:
    return all(np.isfinite(output).all() for output in outputs.values() if output.dtype.kind == "f")


def alarm_margin(manifest: Manifest) -> float:
    """From an ordinary frame's score to the threshold, which in a blind model may lie below it."""
    typical = manifest.thresholds["typical"]
    return max(abs(manifest.thresholds["alarm"] - typical), (LEAST_MARGIN - 1) * typical)


def scene_limit(expected: Outputs, got: Outputs) -> float:
    """The `UNFAMILIARITY` that a build may give. Its rounding adds to the squared distance, and so to the limit."""
    if UNFAMILIARITY not in expected:
        return 1.0
    added = float(np.mean(np.square(got[UNFAMILIARITY]) - np.square(expected[UNFAMILIARITY])))
    return math.sqrt(1 + max(added, 0))


def compare(manifest: Manifest, expected: Outputs, got: Outputs, precision: str) -> tuple[dict[str, float], list[str]]:
    """The figures of agreement, and a sentence for each one that is past its limit."""
    if not all_finite(got):
        return {}, ["its outputs are not finite"]
    if manifest.task == "segmenter":
        share, least = float(np.mean(got["mask"] == expected["mask"])), MIN_PIXEL_AGREEMENT[precision]
        fault = f"it agrees with the trained network on {share:.2%} of pixels, and {least:.1%} is required"
        return {"pixel_agreement": share}, [fault] if share < least else []
    if manifest.task == "classifier":
        drift, most = float(np.abs(got["scores"] - expected["scores"]).max(1).mean()), MAX_PROBABILITY_DRIFT[precision]
        fault = f"its probabilities drift by {drift:.3f}, and {most} is allowed"
        return {"score_drift": drift}, [fault] if drift > most else []
    scale = np.maximum(expected["score"] - manifest.thresholds["typical"], alarm_margin(manifest))
    drift, most = float(np.mean(np.abs(got["score"] - expected["score"]) / scale)), MAX_SCORE_DRIFT[precision]
    fault = f"its scores drift by {drift:.1%} of the alarm margin, and {most:.0%} is allowed"
    return {"score_drift": drift}, [fault] if drift > most else []
