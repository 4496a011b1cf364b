"""How large each stage of a single-picture pyramid is, and how long it trains."""

from __future__ import annotations

import math

RECEPTIVE_FIELD = 11
# Each stage of Var-ConSinGAN trains this many times as long as the one before.
BETA = 2


def stage_scales(arch: str, short_side: int, stages: int) -> list[float]:
    """Each stage's size as a share of the picture's, coarsest first."""
    last = stages - 1
    varied = arch == "var-consingan"
    # The papers' minimum sizes, 50 and 25, suit a short side of 167 and must shrink with a small picture.
    least = min(50, 0.3 * short_side) if varied else min(25, 0.5 * short_side)
    ratio = (least / short_side) ** (1 / max(last, 1))
    slope = (last - 1) / math.log(last) if last > 1 else 0
    scales = [
        1 - ratio ** (slope * math.log(1 + stage) + 1) if varied else ratio ** (slope * math.log(last - stage) + 1)
        for stage in range(last)
    ]
    return [min(max(scale, (RECEPTIVE_FIELD + 1) / short_side), 1.0) for scale in (*scales, 1.0)]


def stage_sizes(scales: list[float], height: int, width: int) -> list[tuple[int, int]]:
    return [(math.ceil(round(scale * height, 6)), math.ceil(round(scale * width, 6))) for scale in scales]


def stage_iterations(arch: str, stages: int) -> list[float]:
    """Each stage's iterations as a share of the last stage's."""
    return [float(BETA) ** (stage + 1 - stages) if arch == "var-consingan" else 1.0 for stage in range(stages)]
