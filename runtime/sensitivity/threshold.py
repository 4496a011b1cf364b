"""The alarm threshold: above the scores of normal frames where it can be, and never above what catches objects."""

from __future__ import annotations

import math

import numpy as np

from runtime.sensitivity.pieces import KINDS, Piece
from runtime.sensitivity.trial import ESSENTIAL_KINDS, PLAIN_TONES, Levels, plainest

PHOTO_RATE = 0.01
VIDEO_RATE = 1e-5  # some frames a shift, which seldom follow each other along the belt
REAL_TIME_FPS = 5  # slower video is a series of photos
SHIFT_SECONDS = 8 * 3600
_BEARABLE_RATE = 1e-3
# Over a typical score. Frames that are all the same, from a stopped belt say, would otherwise leave no margin at all.
LEAST_MARGIN = 1.02
_TAIL_SHARE = 0.25
# A frame's score is the maximum of many cells, so it follows Gumbel's law, whose quartiles are 1.57 scales apart.
_QUARTILES_APART = 1.57
_OUTLIER_SCALES = 8  # above the median; a normal frame gets there once in some thousands


def outliers(scores: np.ndarray) -> np.ndarray:
    """Which scores are too high to be of normal frames. They are likely objects in the "normal" data."""
    low, median, high = np.percentile(scores, [25, 50, 75])
    scale = max((high - low) / _QUARTILES_APART, (LEAST_MARGIN - 1) * abs(median))
    return scores > median + _OUTLIER_SCALES * scale


def quiet_threshold(scores: np.ndarray, rate: float) -> float:
    """The score that a share `rate` of normal frames pass, along an exponential tail. Outliers have no say."""
    scores = scores[~outliers(scores)].astype(np.float64)
    base = float(np.quantile(scores, 1 - max(rate, _TAIL_SHARE), method="weibull" if rate >= _TAIL_SHARE else "lower"))
    if rate < _TAIL_SHARE and len(tail := scores[scores > base]):
        share = (len(tail) + 1) / (len(scores) + 1)
        # With few scores the tail's length is uncertain, which this allows for, but only up to twice the fit.
        fitted, predicted = math.log(share / rate), len(tail) * ((share / rate) ** (1 / len(tail)) - 1)
        base += float(np.mean(tail - base)) * min(predicted, 2 * fitted)
    return max(base, LEAST_MARGIN * float(np.median(scores)))


def essential_limit(levels: Levels) -> float:
    return min(levels[plainest(levels, kind)] for kind in ESSENTIAL_KINDS)


def small_piece_limit(levels: Levels, normal_scores: np.ndarray) -> float:
    """The highest threshold that catches every kind, or infinity if some dark or bright piece is lost among normal
    frames. A dark nut among dark lumps is, and no threshold would tell it from them.
    """
    plain = np.array([[levels[Piece(kind, tone)] for tone in PLAIN_TONES] for kind in KINDS])
    if plain.min() <= np.quantile(normal_scores, 1 - _TAIL_SHARE):
        return math.inf
    return float(plain.mean(1).min())  # the two tones count alike, since one is often much like the belt's own specks


def choose_threshold(levels: Levels, normal_scores: np.ndarray, rate: float, real_time: bool) -> float:
    """The essential pieces are caught at any cost in false alarms, and the small ones at nearly any.

    Video in `real_time` shows the belt as the monitor will see it. There the small pieces may not take the threshold
    down among the normal frames: a belt that stops every few seconds has its alarm switched off.
    """
    bearable = quiet_threshold(normal_scores, _BEARABLE_RATE)
    small = max(small_piece_limit(levels, normal_scores), bearable if real_time else -math.inf)
    # Even where another kind is lost, no kind is given up that can be had for a bearable number of false alarms.
    affordable = [level for kind in KINDS if (level := levels[plainest(levels, kind)]) >= bearable]
    return min(quiet_threshold(normal_scores, rate), essential_limit(levels), small, *affordable)
