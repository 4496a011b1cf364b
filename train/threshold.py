"""The alarm threshold, from the scores of held-out normal frames."""

from __future__ import annotations

import math

import numpy as np

SHIFT_SECONDS = 8 * 3600
PHOTO_RATE = 0.01
# Over a typical score. Frames that are all the same, from a stopped belt say, would otherwise leave no margin at all.
LEAST_MARGIN = 1.02
_TAIL_SHARE = 0.25
_FEWEST_GROUPS = 5
# With fewer scores than this above it, a plain quantile is mostly chance.
_ENOUGH_EXCEEDING = 10


def alarm_threshold(scores: np.ndarray, rate: float, groups: np.ndarray | None = None) -> float:
    """The score that a share `rate` of normal frames will pass. Frames of one group count as one piece of evidence.

    Past the reach of the data it follows an exponential tail, which is how the maximum of many cells falls off.
    """
    scores = scores.astype(np.float64)
    groups = np.arange(len(scores)) if groups is None else np.unique(groups, return_inverse=True)[1]
    peaks = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(peaks, groups, scores)
    if len(peaks) < _FEWEST_GROUPS:
        peaks = scores
    if rate * len(peaks) >= _ENOUGH_EXCEEDING or rate >= _TAIL_SHARE:
        return float(np.quantile(scores, 1 - rate, method="weibull"))
    peaks = np.sort(peaks)[::-1]
    count = min(max(_FEWEST_GROUPS, round(_TAIL_SHARE * len(peaks))), math.ceil(3 * len(peaks) ** 0.5), len(peaks) - 1)
    base = peaks[count]
    share, excess = (np.sum(scores > base) + 1) / (len(scores) + 1), np.sum(peaks[:count] - base)
    # The predictive quantile, which is wider than the fitted one by as much as the fit is uncertain.
    return float(base + excess * ((share / rate) ** (1 / max(count, 1)) - 1))


def frames_to_support(rate: float) -> int:
    """How many independent normal frames, none of them alarming, show the rate with 95 % confidence."""
    return math.ceil(3 / rate)
