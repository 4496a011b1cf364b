"""GANomaly (Akcay et al.), and its light form for belts, whose blocks make half of their maps cheaply."""

from __future__ import annotations

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

SIDE = 64
LATENT = 100
WIDTHS = (32, 64, 128, 256)


def _finish(layer: nn.Module, width: int) -> nn.Sequential:
    return nn.Sequential(layer, nn.BatchNorm2d(width), nn.LeakyReLU(0.2))


class LightBlock(nn.Module):
    """Halves the size and doubles the width, or the reverse, with an identity path that has no weights."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.down, half = outputs > inputs, outputs // 2
        self.depthwise = nn.Conv2d(inputs, inputs, 3, 2 if self.down else 1, 1, groups=inputs, bias=False)
        self.pointwise = _finish(nn.Conv2d(inputs, half, 1, bias=False), half)
        self.cheap = _finish(nn.Conv2d(half, half, 3, 1, 1, groups=half, bias=False), half)

    def forward(self, x: Tensor) -> Tensor:
        own = self.pointwise(self.depthwise(x))
        maps = torch.cat([own, self.cheap(own)], 1)
        if self.down:
            return maps + torch.cat([functional.avg_pool2d(x, 2)] * 2, 1)
        return functional.interpolate(maps + x[:, : self.cheap[0].in_channels * 2], scale_factor=2.0)  # type: ignore[operator]


def _plain_block(inputs: int, outputs: int) -> nn.Module:
    kind = nn.Conv2d if outputs > inputs else nn.ConvTranspose2d
    return _finish(kind(inputs, outputs, 4, 2, 1, bias=False), outputs)


def encoder(channels: int, outputs: int, light: bool) -> nn.Sequential:
    blocks = ((LightBlock if light else _plain_block)(*pair) for pair in pairwise(WIDTHS))
    first = nn.Conv2d(channels, WIDTHS[0], 4, 2, 1, bias=False)
    return nn.Sequential(first, nn.LeakyReLU(0.2), *blocks, nn.Conv2d(WIDTHS[-1], outputs, 4, bias=False))


class Generator(nn.Module):
    """Gives the frame's latent, its reconstruction, and the reconstruction's latent."""

    def __init__(self, channels: int, light: bool) -> None:
        super().__init__()
        self.encode, self.encode_again = (encoder(channels, LATENT, light) for _ in range(2))
        self.decode = nn.Sequential(
            _finish(nn.ConvTranspose2d(LATENT, WIDTHS[-1], 4, bias=False), WIDTHS[-1]),
            *((LightBlock if light else _plain_block)(*pair) for pair in pairwise(reversed(WIDTHS))),
            nn.ConvTranspose2d(WIDTHS[0], channels, 4, 2, 1, bias=False),
            nn.Tanh(),
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        latent = self.encode(x)
        rebuilt = self.decode(latent)
        return latent, rebuilt, self.encode_again(rebuilt)


class GanomalyGraph(nn.Module):
    """The score is the distance between the latents; the heat map is the L1 error, scaled to peak at the score."""

    outputs = ("score", "heatmap")
    inside: Tensor

    def __init__(self, generator: Generator, inside: Tensor) -> None:
        super().__init__()
        self.generator = generator
        self.register_buffer("inside", inside.float()[None, None])

    def normalise(self, frames: Tensor) -> Tensor:
        return (frames.float().permute(0, 3, 1, 2) * (1 / 127.5) - 1) * self.inside

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        x = self.normalise(frames)
        latent, rebuilt, again = self.generator(x)
        difference = latent - again
        score = (difference * difference).mean((1, 2, 3)).sqrt()
        error = ((x - rebuilt).abs() * self.inside).mean(1)
        return score, error / (error.amax((1, 2), keepdim=True) + 1e-3) * score.view(-1, 1, 1)
