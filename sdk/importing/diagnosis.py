"""Scoring an imported network on labelled photos, and finding the likely mistake when it scores badly."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from export.graph.foreign import ForeignNetwork, Preprocessing
from runtime.errors import CheckError
from runtime.media.footage import subsample
from runtime.metrics import Confusion
from sdk.importing.samples import Samples

_TRIAL_FRAMES = 12
_NEAR_CHANCE = 0.1  # of mIoU
_CLEARLY_BETTER, _BETTER = 0.15, 0.04  # another set-up that gains the first is an error, and the second a warning


def check_accuracy(
    network: ForeignNetwork, preprocessing: Preprocessing, samples: Samples, say: Callable[[str], None]
) -> dict[str, float]:
    def confusion(own: Preprocessing, indices: np.ndarray) -> Confusion:
        result = Confusion(len(samples.classes.names))
        for index in indices:
            result.add(samples.labels[index], network.masks(samples.frames[index][None], own)[0])
        return result

    whole, few = confusion(preprocessing, samples.scored), subsample(samples.scored, _TRIAL_FRAMES)
    baseline = confusion(preprocessing, few).miou
    gains = {advice: confusion(other, few).miou - baseline for advice, other in _alternatives(preprocessing)}
    order, reordered = _best_order(whole)
    gains[f"the class order: try --classes {','.join(samples.classes.names[i] for i in order)}"] = (
        reordered - whole.miou
    )
    advice, chance = max(gains, key=gains.__getitem__), _chance(whole)
    cause = f"The likely cause is {advice}, which gains {gains[advice]:.2f}"
    if whole.miou < chance + _NEAR_CHANCE or gains[advice] > _CLEARLY_BETTER:
        if gains[advice] <= _BETTER:
            cause = "No other colour order, scaling or class order helps, so check --mean, --std and the weights"
        raise CheckError(
            f"the network scores mIoU {whole.miou:.3f} on these labels, and chance is {chance:.3f}. {cause}"
        )
    if gains[advice] > _BETTER:
        say(f"The network may score less than it could. {cause}.")
    return {"miou": whole.miou, "pixel_accuracy": whole.pixel_accuracy}


def _alternatives(given: Preprocessing) -> Iterator[tuple[str, Preprocessing]]:
    swapped = replace(given, bgr=not given.bgr, mean=given.mean[::-1], std=given.std[::-1])
    yield f"the colour order: try {'without' if given.bgr else 'with'} --bgr", swapped
    scalings = {
        "without --mean, --std and --range": Preprocessing.imagenet(given.bgr),
        "--mean 0 --std 1": Preprocessing((0,), (1,), given.bgr),
        "--mean 0.5 --std 0.5": Preprocessing((0.5,), (0.5,), given.bgr),
        "--range 255 --mean 0 --std 1": Preprocessing((0,), (1,), given.bgr, scale=1),
    }
    yield from ((f"the scaling: try {options}", other) for options, other in scalings.items())


def _chance(confusion: Confusion) -> float:
    """The mIoU of guessing with no look at the picture: always the commonest class, or each as often as it occurs."""
    shares = confusion.counts.sum(1) / confusion.counts.sum()
    shares = shares[shares > 0]
    return float(max(shares.max() / len(shares), np.mean(shares / (2 - shares))))


def _best_order(confusion: Confusion) -> tuple[list[int], float]:
    """For each of the network's outputs the class that it fits best, matched greedily; and the mIoU in that order."""
    counts = confusion.counts[:, :-1]
    overlaps = counts / np.maximum(counts.sum(1, keepdims=True) + counts.sum(0) - counts, 1)
    order = [0] * len(counts)
    for _ in order:
        true_class, output = np.unravel_index(overlaps.argmax(), overlaps.shape)
        order[output] = int(true_class)
        overlaps[true_class, :] = overlaps[:, output] = -1
    reordered = Confusion(len(counts))
    reordered.counts[:, order] = counts
    return order, reordered.miou
