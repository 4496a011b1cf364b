"""A segmenter's build must give the trained network's masks."""

from __future__ import annotations

import numpy as np

from runtime.build_checks import BuildChecks, Comparison, Outputs
from runtime.metrics import Confusion

MIN_PIXEL_AGREEMENT = {"fp32": 0.999, "fp16": 0.995, "int8": 0.97}


class SegmenterChecks(BuildChecks):
    decision, dense_output, int8_aim = "mask", "logits", 0.025

    def decision_error(self, expected: Outputs, got: Outputs) -> float:
        """It goes by class, so that a small class is not lost in a large one."""
        return 1 - self._miou(expected["mask"], got["mask"])

    def _compare(self, expected: Outputs, got: Outputs, precision: str) -> Comparison:
        share, least = float(np.mean(got["mask"] == expected["mask"])), MIN_PIXEL_AGREEMENT[precision]
        failure = f"it agrees with the trained network on {share:.2%} of pixels, and {least:.1%} is required"
        return Comparison({"pixel_agreement": share}, [failure] if share < least else [])

    def _score(self, comparison: Comparison, reference: Outputs, got: Outputs, threshold: float | None) -> None:
        before, after = (self._miou(reference["labels"], side["mask"]) for side in (reference, got))
        comparison.add_loss("miou", "mIoU", before, after)

    def _miou(self, truth: np.ndarray, answer: np.ndarray) -> float:
        return Confusion(len(self.manifest.classes)).add(truth, answer).miou
