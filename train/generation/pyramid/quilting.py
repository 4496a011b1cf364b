"""A picture of any size from overlapping pieces of another, after Efros and Freeman's image quilting."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

_PIECE_SHARE, _LARGEST_PIECE = 0.6, 30  # of the source's short side, and in pixels
_CANDIDATES = 24  # for each place; more would fit better, and repeat more of the source


def quilt(source: Tensor, size: Sequence[int]) -> Tensor:
    """`source` is 1xCxHxW. Pieces are never turned, so layers and cracks keep their direction."""
    side = min(round(_PIECE_SHARE * min(source.shape[2:])), _LARGEST_PIECE)
    overlap = max(side // 4, 1)
    pieces = source[0].cpu().unfold(1, side, 1).unfold(2, side, 1)
    fade = (torch.arange(1, side + 1) / (overlap + 1)).clamp(max=1)
    # It starts at a random place outside the picture, so that the joins are not always in the same places.
    skipped = (overlap + torch.randint(side - overlap, (2,))).tolist()
    height, width = (length + skip for length, skip in zip(size, skipped, strict=True))
    canvas = torch.zeros(source.shape[1], height + side, width + side)
    for top, left in itertools.product(*(range(0, length - overlap, side - overlap) for length in (height, width))):
        place = canvas[:, top : top + side, left : left + side]
        share = (fade if top else torch.ones(side))[:, None] * (fade if left else torch.ones(side))
        rows, columns = (torch.randint(count, (_CANDIDATES,)) for count in pieces.shape[1:3])
        candidates = pieces[:, rows, columns].transpose(0, 1)
        misfit = ((candidates - place).square() * (share < 1)).sum((1, 2, 3))
        place.lerp_(candidates[misfit.argmin()], share)
    return canvas[None, :, skipped[0] : height, skipped[1] : width].to(source.device)
