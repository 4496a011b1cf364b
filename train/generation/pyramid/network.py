"""(Var-)ConSinGAN: a pyramid of generators that learns one picture, and its patch critic."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

_BLOCKS = 3
_MARGIN = 1 + _BLOCKS
_SHADE_CELLS = (5, 11, 25)  # the widths of light and dark patches, in pixels of stage 0


def _block(inputs: int, width: int, normalised: bool) -> nn.Sequential:
    # One picture at a time, so the statistics are always that picture's own.
    norm = nn.BatchNorm2d(width, track_running_stats=False) if normalised else nn.Identity()
    return nn.Sequential(nn.Conv2d(inputs, width, 3), norm, nn.LeakyReLU(0.05, inplace=True))


def _blocks(width: int, normalised: bool) -> nn.Sequential:
    return nn.Sequential(*(_block(width, width, normalised) for _ in range(_BLOCKS)))


def patch_critic(channels: int, width: int) -> nn.Sequential:
    """Not normalised, as in ConSinGAN's own code: one picture's statistics would hide its contrast."""
    return nn.Sequential(_block(channels, width, False), _blocks(width, False), nn.Conv2d(width, 1, 3))


def _resize(x: Tensor, size: Sequence[int], margin: int = 0) -> Tensor:
    return functional.interpolate(x, [side + 2 * margin for side in size], mode="bilinear")


def _shade(x: Tensor) -> Tensor:
    for _ in range(2):
        x = functional.avg_pool2d(x, 5, 1, 2, count_include_pad=False)
    return x


def _widen(x: Tensor) -> Tensor:
    return functional.pad(x, [_MARGIN] * 4, "replicate")


class Pyramid(nn.Module):
    """Stage 0 turns noise into features; each later stage enlarges them and adds a residual.

    The papers' pyramid is `framed`: its noise is padded with zeros, from which it learns where the edge is, and it
    is normalised over the whole picture. Ours sees no edge, so every part of a sample is alike and a crop can teach it.
    A crop is too small to show light and shade, so ours is also given those: the picture's own while it learns, and
    random ones of the same strength afterwards.
    """

    noise_levels: Tensor
    shade_mean: Tensor
    shade_axes: Tensor
    grain: Tensor

    def __init__(self, channels: int, width: int, stages: int, framed: bool) -> None:
        super().__init__()
        self.channels, self.framed = channels, framed
        self.head = _block(channels if framed else 2 * channels, width, framed)
        self.stages = nn.ModuleList(_blocks(width, framed) for _ in range(stages))
        self.tail = nn.Conv2d(width, channels, 3)
        self.register_buffer("noise_levels", torch.zeros(stages))
        self.register_buffer("shade_mean", torch.zeros(channels, 1, 1))
        self.register_buffer("shade_axes", torch.zeros(channels, channels, 1, 1))
        self.register_buffer("grain", torch.ones(()))

    def measure(self, coarsest: Sequence[Tensor]) -> None:
        """Take the strength of the shade, and of the grain on top of it, from the pictures at stage 0."""
        shades = [_shade(one)[0].flatten(1) for one in coarsest]
        shade, whole = torch.cat(shades, 1), torch.cat([one[0].flatten(1) for one in coarsest], 1)
        # One photo may be exposed more than another, and that must not come out as blotches within a sample.
        within = torch.cat([one - one.mean(1, keepdim=True) for one in shades], 1)
        variances, axes = torch.linalg.eigh(torch.atleast_2d(within.cov()))
        self.shade_axes[..., 0, 0], self.shade_mean[:, 0, 0] = axes * variances.relu().sqrt(), shade.mean(1)
        self.grain.fill_(float((whole - shade).std()) + 0.01)

    def sample(self, sizes: Sequence[Sequence[int]], lit_like: Tensor | None = None) -> Tensor:
        """One picture, or one for each of the stage-0 pictures `lit_like`."""
        count, device = 1 if lit_like is None else len(lit_like), self.grain.device
        if self.framed:
            return self(torch.randn(count, self.channels, *sizes[0], device=device), sizes, noisy=True)
        size = [side + 2 * _MARGIN for side in sizes[0]]
        shade = self._random_shade(size) if lit_like is None else _widen(_shade(lit_like))
        return self(torch.cat([torch.randn(count, self.channels, *size, device=device), shade], 1), sizes, noisy=True)

    def _random_shade(self, size: Sequence[int]) -> Tensor:
        field = self.grain.new_zeros(1, self.channels, *size)
        for cell in _SHADE_CELLS:
            coarse = torch.randn(1, self.channels, *(side // cell + 4 for side in size), device=field.device)
            top, left = torch.randint(cell, 2 * cell, (2,))
            smooth = functional.interpolate(coarse, scale_factor=cell, mode="bicubic")
            field += smooth[..., top : top + size[0], left : left + size[1]]
        return self.shade_mean + functional.conv2d((field * 0.66).clamp(-2, 2), self.shade_axes)  # of unit variance

    def reconstruct(self, coarsest: Tensor, sizes: Sequence[Sequence[int]]) -> Tensor:
        if not self.framed:
            shade = _shade(coarsest)
            coarsest = _widen(torch.cat([(coarsest - shade) / self.grain, shade], 1))
        return self(coarsest, sizes, noisy=False)

    def _noise_like(self, x: Tensor) -> Tensor:
        # Uniform noise of unit variance costs a third as much to draw as Gaussian.
        return torch.randn_like(x) if self.framed else torch.empty_like(x).uniform_(-1.73, 1.73)

    def forward(self, start: Tensor, sizes: Sequence[Sequence[int]], noisy: bool) -> Tensor:
        """One stage runs for each of `sizes`."""
        start = start.contiguous(memory_format=torch.channels_last)
        if self.framed:
            x = functional.pad(_resize(self.head(functional.pad(start, [1] * 4)), sizes[0], 1), [_BLOCKS - 1] * 4)
        else:
            x = self.head(start)
        x = self.stages[0](x)
        for number, size in enumerate(sizes[1:], 1):
            enlarged = _resize(x, size)
            wider = _resize(x, size, _BLOCKS) if self.framed else functional.pad(enlarged, [_BLOCKS] * 4, "replicate")
            if noisy:
                wider.addcmul_(self._noise_like(wider), self.noise_levels[number])
            # Without normalisation, strips give the same picture, and stay in the cache.
            rows = size[0] if self.framed else max(48, 2**16 // size[1])
            x = enlarged.clone() if torch.is_grad_enabled() else enlarged
            for top in range(0, size[0], rows):
                x[..., top : top + rows, :] += self.stages[number](wider[..., top : top + rows + 2 * _BLOCKS, :])
        if self.framed:
            return self.tail(functional.pad(x, [1] * 4)).tanh()
        shade = start[:, self.channels :, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN].clamp(-0.97, 0.97).atanh()
        return (self.tail(functional.pad(x, [1] * 4, "replicate")) + _resize(shade, sizes[-1])).tanh()
