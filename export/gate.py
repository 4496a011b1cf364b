"""The accuracy gate: a build must decide as the trained network did, on frames that it was not calibrated on."""

from __future__ import annotations

import math

import numpy as np
import onnx

from export.half import with_real_rounding
from runtime.agreement import Outputs, alarm_margin, all_finite, compare, replay
from runtime.backends import Backend
from runtime.backends.cpu import CpuBackend
from runtime.folder import Manifest
from train.metrics import Confusion, Ranking

MAX_LOSS = 0.01  # of mIoU or AUROC
MAX_FLIPPED = 0.04
# A score this close to the threshold, as a share of the alarm margin, falls either way with the camera's noise.
_BORDERLINE = 0.25
_NEAREST_FRAMES = 16


def open_simulation(model: onnx.ModelProto) -> CpuBackend:
    """Runs a graph with the rounding that it spells out, which the CPU's own optimisations would skip or change."""
    return CpuBackend(with_real_rounding(model).SerializeToString(), optimise=False)


def decision_error(manifest: Manifest, expected: Outputs, got: Outputs) -> float:
    """0 when two graphs decide alike. For masks it goes by class, so that a small class is not lost in a large one."""
    if manifest.task == "segmenter":
        return 1 - Confusion(len(manifest.classes)).add(expected["mask"], got["mask"]).miou
    return compare(manifest, expected, got, "int8")[0].get("score_drift", math.inf)


def carry_threshold(manifest: Manifest, backend: Backend, calibration: Outputs) -> float:
    """The trained threshold, moved by as much as this build moves the normal frames that score nearest to it."""
    threshold, normal = manifest.thresholds["alarm"], np.flatnonzero(calibration["labels"] == 0)
    nearest = normal[np.argsort(np.abs(calibration["score"][normal] - threshold))[:_NEAREST_FRAMES]]
    shifts = replay(backend, calibration["frames"][nearest])["score"] - calibration["score"][nearest]
    return threshold + float(np.mean(shifts))


def judge(
    manifest: Manifest, backend: Backend, gate: Outputs, precision: str, threshold: float | None
) -> tuple[dict[str, float], list[str]]:
    """The gate's figures, and a sentence for each limit that is passed."""
    got = replay(backend, gate["frames"])
    figures, faults = compare(manifest, gate, got, precision)
    if not all_finite(got):
        return figures, faults
    labels, sides = gate["labels"], (gate, got)
    if manifest.task == "classifier":
        # With so few frames one near tie would be the whole allowance, so a tie counts for its probability.
        name, title = "true_class_probability", "of the true class's probability"
        before, after = (float(side["scores"][np.arange(len(labels)), labels].mean()) for side in sides)
    elif threshold is None:
        name, title = "miou", "mIoU"
        before, after = (Confusion(len(manifest.classes)).add(labels, side["mask"]).miou for side in sides)
    else:
        # Label 1 is a fault that the user labelled and 2 one that training made up; only the first is truth.
        name, title = "auroc", "AUROC"
        before, after = (Ranking(side["score"][labels < 2], labels[labels < 2]).auroc for side in sides)
        trained = manifest.thresholds["alarm"]
        decided = np.abs(gate["score"] - trained) > _BORDERLINE * alarm_margin(manifest)
        figures["flipped"] = flipped = float(
            np.mean(decided & ((gate["score"] > trained) != (got["score"] > threshold)))
        )
        if flipped > MAX_FLIPPED:
            faults.append(f"it flips {flipped:.1%} of the verdicts, and {MAX_FLIPPED:.0%} is allowed")
    if not math.isnan(before):
        figures |= {name: after, f"{name}_loss": before - after}
        if before - after > MAX_LOSS:
            faults.append(f"it loses {before - after:.3f} {title} (from {before:.3f}), and {MAX_LOSS} is allowed")
    return figures, faults
