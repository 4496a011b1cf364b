"""An inspector's build must give the trained network's scores and verdicts."""

from __future__ import annotations

import numpy as np

from runtime.backends import Backend
from runtime.build_checks import BuildChecks, Comparison, Outputs, run_frames
from runtime.folder import NORMAL, SYNTHETIC_ANOMALY
from runtime.metrics import RocCurve
from runtime.sensitivity.threshold import LEAST_MARGIN

# As a share of the alarm margin, which is the way from an ordinary frame's score to the threshold.
MAX_SCORE_DRIFT = {"fp32": 0.01, "fp16": 0.05, "int8": 0.25}
MAX_FLIPPED = 0.04  # one of the gate's 32 frames; any lower limit would allow none
# A score nearer to the threshold than INT8 may drift can fall either way, as it does with the camera's own noise.
_BORDERLINE = MAX_SCORE_DRIFT["int8"]
_NEAREST_FRAMES = 16


class InspectorChecks(BuildChecks):
    decision, dense_output, int8_aim = "score", "heatmap", 0.05
    scene_grid = 4

    def calibration_frames(self, own: np.ndarray, stored: Outputs) -> np.ndarray:
        """Ranges from normal footage alone would clip objects."""
        return np.concatenate([own, stored["frames"][stored["labels"] != NORMAL]])

    def build_threshold(self, backend: Backend, calibration: Outputs) -> float:
        """The trained threshold, moved by as much as this build moves the normal frames that score nearest to it."""
        threshold, normal = self.manifest.thresholds["alarm"], np.flatnonzero(calibration["labels"] == NORMAL)
        nearest = normal[np.argsort(np.abs(calibration["score"][normal] - threshold))[:_NEAREST_FRAMES]]
        shifts = run_frames(backend, calibration["frames"][nearest])["score"] - calibration["score"][nearest]
        return threshold + float(np.mean(shifts))

    @property
    def _alarm_margin(self) -> float:
        """In a blind model, the threshold may lie below an ordinary frame's score."""
        typical = self.manifest.thresholds["typical"]
        return max(abs(self.manifest.thresholds["alarm"] - typical), (LEAST_MARGIN - 1) * typical)

    def _compare(self, expected: Outputs, got: Outputs, precision: str) -> Comparison:
        scale = np.maximum(expected["score"] - self.manifest.thresholds["typical"], self._alarm_margin)
        drift, most = float(np.mean(np.abs(got["score"] - expected["score"]) / scale)), MAX_SCORE_DRIFT[precision]
        failure = f"its scores drift by {drift:.1%} of the alarm margin, and {most:.0%} is allowed"
        return Comparison({"score_drift": drift}, [failure] if drift > most else [])

    def _score(self, comparison: Comparison, reference: Outputs, got: Outputs, threshold: float | None) -> None:
        trained = self.manifest.thresholds["alarm"]
        decided = np.abs(reference["score"] - trained) > _BORDERLINE * self._alarm_margin
        differs = (reference["score"] > trained) != (got["score"] > threshold)
        comparison.metrics["flipped"] = flipped = float(np.mean(decided & differs))
        if flipped > MAX_FLIPPED:
            comparison.failures.append(f"it flips {flipped:.1%} of the verdicts, and {MAX_FLIPPED:.0%} is allowed")
        real = reference["labels"] != SYNTHETIC_ANOMALY  # only what the user labelled is truth
        before, after = (RocCurve(side["score"][real], reference["labels"][real]).auroc for side in (reference, got))
        comparison.add_loss("auroc", "AUROC", before, after)
