"""The alarm threshold, from the scores of held-out normal frames."""

from __future__ import annotations

import math

import numpy as np

SHIFT_SECONDS = 8 * 3600
PHOTO_RATE = 0.01
_TAIL_SHARE = 0.25
# With fewer scores than this above it, a plain quantile is mostly chance.
_ENOUGH_EXCEEDING = 10


def alarm_threshold(scores: np.ndarray, rate: float) -> float:
    """The score that a share `rate` of normal frames will pass.

    Past the reach of the data it follows an exponential tail, which is how the maximum of many cells falls off.
    """
    ordered = np.sort(scores.astype(np.float64))[::-1]
    if rate * len(ordered) >= _ENOUGH_EXCEEDING or rate >= _TAIL_SHARE:
        return float(np.quantile(ordered, 1 - rate, method="weibull"))
    count = min(max(2, round(_TAIL_SHARE * len(ordered))), math.ceil(3 * len(ordered) ** 0.5), len(ordered) - 1)
    base, share = ordered[count], (count + 1) / (len(ordered) + 1)
    excess = float(np.sum(ordered[:count] - base))
    # The predictive quantile, which is wider than the fitted one by as much as the fit is uncertain.
    return float(base + excess * ((share / rate) ** (1 / count) - 1))


def frames_to_support(rate: float) -> int:
    """How many independent normal frames, none of them alarming, show the rate with 95 % confidence."""
    return math.ceil(3 / rate)
