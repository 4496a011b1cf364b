"""A classifier's build must give the trained network's probabilities."""

from __future__ import annotations

import numpy as np

from runtime.build_checks import BuildChecks, Comparison, Outputs

MAX_PROBABILITY_DRIFT = {"fp32": 0.002, "fp16": 0.02, "int8": 0.05}


class ClassifierChecks(BuildChecks):
    decision, dense_output, int8_aim = "scores", "scores", 0.01

    def _compare(self, expected: Outputs, got: Outputs, precision: str) -> Comparison:
        drift, most = float(np.abs(got["scores"] - expected["scores"]).max(1).mean()), MAX_PROBABILITY_DRIFT[precision]
        failure = f"its probabilities drift by {drift:.3f}, and {most} is allowed"
        return Comparison({"score_drift": drift}, [failure] if drift > most else [])

    def _score(self, comparison: Comparison, reference: Outputs, got: Outputs, threshold: float | None) -> None:
        # Not accuracy: with so few frames, one near tie would be the whole allowance.
        labels = reference["labels"]
        before, after = (float(side["scores"][np.arange(len(labels)), labels].mean()) for side in (reference, got))
        comparison.add_loss("true_class_probability", "of the true class's probability", before, after)
