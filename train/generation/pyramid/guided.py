"""The default pyramid, which paints texture over a coarse layout.

It sees no edge, so every part of a sample is alike, a crop can teach it, and a large sample can be made in strips. A
crop is too small to show light, layers or long cracks, so those come from the layout: the picture's own at stage 0
while it learns, and afterwards a new one that is quilted from pieces of that.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from train.generation.pyramid.network import BLOCKS, Pyramid, Sizes, resize
from train.generation.pyramid.quilting import quilt

_MARGIN = 1 + BLOCKS
_DETAIL_KEPT = 0.9  # the correlation of a sample's stage-0 detail with its layout's; the rest is noise
_STRIP_PIXELS, _FEWEST_ROWS = 2**17, 48
_NOISE_ROWS = 8  # are drawn from one seed, so that strips agree where they overlap


def _shade(x: Tensor) -> Tensor:
    for _ in range(2):
        x = functional.avg_pool2d(x, 5, 1, 2, count_include_pad=False)
    return x


def _widen(x: Tensor) -> Tensor:
    return functional.pad(x, [_MARGIN] * 4, "replicate")


class GuidedPyramid(Pyramid):
    grain: Tensor

    def __init__(self, layouts: Sequence[Tensor], width: int, stages: int) -> None:
        """`layouts` are the pictures at stage 0, each 1xCxHxW."""
        channels = layouts[0].shape[1]
        super().__init__(2 * channels, channels, width, stages, normalised=False)
        self.layouts = nn.ParameterList(nn.Parameter(one.clone(), requires_grad=False) for one in layouts)
        detail = torch.cat([(one - _shade(one)).flatten() for one in layouts])
        self.register_buffer("grain", detail.std() + 0.01)

    def sample(self, sizes: Sizes, like: Tensor | None = None) -> Tensor:
        if like is None:
            like = quilt(self.layouts[int(torch.randint(len(self.layouts), ()))], sizes[0])
        detail, shade = self._split(like)
        detail = _DETAIL_KEPT * detail + math.sqrt(1 - _DETAIL_KEPT**2) * torch.randn_like(detail)
        return self(detail, shade, sizes, seed=int(torch.randint(2**31, ())))

    def reconstruct(self, coarsest: Tensor, sizes: Sizes) -> Tensor:
        return self(*self._split(coarsest), sizes, seed=None)

    def _split(self, coarsest: Tensor) -> tuple[Tensor, Tensor]:
        shade = _shade(coarsest)
        return _widen((coarsest - shade) / self.grain), shade

    def forward(self, detail: Tensor, shade: Tensor, sizes: Sizes, seed: int | None) -> Tensor:
        """Without a `seed`, no noise is added between the stages."""
        start = torch.cat([detail, _widen(shade)], 1).contiguous(memory_format=torch.channels_last)
        height, width = sizes[-1]
        step = max(_FEWEST_ROWS, _STRIP_PIXELS // width)
        # Strips are added in place. Kept in a list, each would stop the freed memory around it from being used again.
        picture = resize(shade.clamp(-0.97, 0.97).atanh(), sizes[-1])
        for top in range(0, height, step):
            bottom = min(top + step, height)
            x = self._features(start, sizes, range(max(top - 1, 0), min(bottom + 1, height)), seed)
            x = functional.pad(x, [1, 1, int(top == 0), int(bottom == height)], "replicate")
            picture[:, :, top:bottom] += self.tail(x)
        return picture.tanh_()

    def _features(self, start: Tensor, sizes: Sizes, rows: range, seed: int | None) -> Tensor:
        """These rows of the last stage's features, from as few rows of the stage before as they need."""
        if not (number := len(sizes) - 1):
            return self.stages[0](self.head(start[..., rows.start : rows.stop + 2 * _MARGIN, :]))
        (height_before, _), (height, width) = sizes[-2:]
        wanted = torch.arange(rows.start - BLOCKS, rows.stop + BLOCKS, device=start.device).clamp(0, height - 1)
        positions = ((wanted + 0.5) * height_before / height - 0.5).clamp(0, height_before - 1)
        needed = range(int(positions[0]), math.ceil(positions[-1]) + 1)
        before = resize(self._features(start, sizes[:-1], needed, seed), (len(needed), width))
        enlarged = _rows_at(functional.pad(before, [BLOCKS, BLOCKS, 0, 0], "replicate"), positions - needed.start)
        noisy = enlarged
        if seed is not None:
            noisy = enlarged.addcmul(_noise(enlarged, rows.start, seed + (number << 20)), self.noise_levels[number])
        return enlarged[..., BLOCKS:-BLOCKS, BLOCKS:-BLOCKS] + self.stages[number](noisy)


def _rows_at(x: Tensor, positions: Tensor) -> Tensor:
    """Linear interpolation between the rows of `x`."""
    weights = (1 - (positions[:, None] - torch.arange(x.shape[2], device=x.device)).abs()).relu()
    rows = weights.expand(len(x), -1, -1) @ x.permute(0, 2, 3, 1).flatten(2)
    return rows.unflatten(2, (x.shape[3], -1)).permute(0, 3, 1, 2)


def _noise(like: Tensor, top: int, seed: int) -> Tensor:
    """Uniform noise of unit variance, which costs a third as much to draw as Gaussian, for the rows from `top` on."""
    count, channels, height, width = like.shape
    first, skipped = divmod(top, _NOISE_ROWS)
    blocks = like.new_empty(math.ceil((skipped + height) / _NOISE_ROWS), _NOISE_ROWS, count, width, channels)
    for number, block in enumerate(blocks, first):
        block.uniform_(-1.73, 1.73, generator=torch.Generator(like.device).manual_seed(seed + number))
    return blocks.flatten(0, 1)[skipped : skipped + height].permute(1, 3, 0, 2)
