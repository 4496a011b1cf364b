"""(Var-)ConSinGAN as its papers have it: a pyramid of generators that learns one picture, and its patch critic."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

BLOCKS = 3
Sizes = Sequence[Sequence[int]]  # each stage's height and width; one stage runs for each


def _block(inputs: int, width: int, normalised: bool) -> nn.Sequential:
    # One picture at a time, so the statistics are always that picture's own.
    norm = nn.BatchNorm2d(width, track_running_stats=False) if normalised else nn.Identity()
    return nn.Sequential(nn.Conv2d(inputs, width, 3), norm, nn.LeakyReLU(0.05, inplace=True))


def _blocks(width: int, normalised: bool) -> nn.Sequential:
    return nn.Sequential(*(_block(width, width, normalised) for _ in range(BLOCKS)))


def patch_critic(channels: int, width: int) -> nn.Sequential:
    """Not normalised, as in ConSinGAN's own code: one picture's statistics would hide its contrast."""
    return nn.Sequential(_block(channels, width, False), _blocks(width, False), nn.Conv2d(width, 1, 3))


def resize(x: Tensor, size: Sequence[int], margin: int = 0) -> Tensor:
    return functional.interpolate(x, [side + 2 * margin for side in size], mode="bilinear")


class Pyramid(nn.Module):
    """Stage 0 turns noise into features; each later stage enlarges them and adds a residual."""

    noise_levels: Tensor

    def __init__(self, inputs: int, channels: int, width: int, stages: int, normalised: bool) -> None:
        super().__init__()
        self.channels = channels
        self.head = _block(inputs, width, normalised)
        self.stages = nn.ModuleList(_blocks(width, normalised) for _ in range(stages))
        self.tail = nn.Conv2d(width, channels, 3)
        self.register_buffer("noise_levels", torch.zeros(stages))

    def sample(self, sizes: Sizes, like: Tensor | None = None) -> Tensor:
        """One picture, or one for each of the stage-0 pictures `like`."""
        raise NotImplementedError

    def reconstruct(self, coarsest: Tensor, sizes: Sizes) -> Tensor:
        """The pictures that these stage-0 pictures were made from, as nearly as it can."""
        raise NotImplementedError


class FramedPyramid(Pyramid):
    """Its noise is padded with zeros, from which it learns where the edge is, and it is normalised as a whole."""

    def __init__(self, channels: int, width: int, stages: int) -> None:
        super().__init__(channels, channels, width, stages, normalised=True)

    def sample(self, sizes: Sizes, like: Tensor | None = None) -> Tensor:
        count = 1 if like is None else len(like)
        return self(torch.randn(count, self.channels, *sizes[0], device=self.noise_levels.device), sizes, noisy=True)

    def reconstruct(self, coarsest: Tensor, sizes: Sizes) -> Tensor:
        return self(coarsest, sizes, noisy=False)

    def forward(self, start: Tensor, sizes: Sizes, noisy: bool) -> Tensor:
        x = self.head(functional.pad(start.contiguous(memory_format=torch.channels_last), [1] * 4))
        x = self.stages[0](functional.pad(resize(x, sizes[0], 1), [BLOCKS - 1] * 4))
        for number, size in enumerate(sizes[1:], 1):
            wider = resize(x, size, BLOCKS)
            if noisy:
                wider.addcmul_(torch.randn_like(wider), self.noise_levels[number])
            x = resize(x, size) + self.stages[number](wider)
        return self.tail(functional.pad(x, [1] * 4)).tanh()
