"""GANomaly's encoder and decoder, of plain blocks or of light ones, which make half of their maps cheaply."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


def normalised(layer: nn.Module, width: int) -> nn.Sequential:
    return nn.Sequential(layer, nn.BatchNorm2d(width), nn.LeakyReLU(0.2))


class LightBlock(nn.Module):
    """Halves the size and doubles the width, or the reverse, with an identity path that has no weights."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.down, half = outputs > inputs, outputs // 2
        self.depthwise = nn.Conv2d(inputs, inputs, 3, 2 if self.down else 1, 1, groups=inputs, bias=False)
        self.pointwise = normalised(nn.Conv2d(inputs, half, 1, bias=False), half)
        self.cheap = normalised(nn.Conv2d(half, half, 3, 1, 1, groups=half, bias=False), half)

    def forward(self, x: Tensor) -> Tensor:
        own = self.pointwise(self.depthwise(x))
        maps = torch.cat([own, self.cheap(own)], 1)
        if self.down:
            return maps + torch.cat([functional.avg_pool2d(x, 2)] * 2, 1)
        return functional.interpolate(maps + x[:, : self.cheap[0].in_channels * 2], scale_factor=2.0)  # type: ignore[operator]


def _plain_block(inputs: int, outputs: int) -> nn.Module:
    kind = nn.Conv2d if outputs > inputs else nn.ConvTranspose2d
    return normalised(kind(inputs, outputs, 4, 2, 1, bias=False), outputs)


def _blocks(widths: Sequence[int], light: bool) -> list[nn.Module]:
    return [(LightBlock if light else _plain_block)(*pair) for pair in pairwise(widths)]


def encoder(channels: int, widths: Sequence[int], outputs: int, reach: int, light: bool) -> nn.Sequential:
    """Halves the size for each width. Each latent is made from `reach` by `reach` cells of the last map."""
    first = nn.Conv2d(channels, widths[0], 4, 2, 1, bias=False)
    last = nn.Conv2d(widths[-1], outputs, reach, bias=False)
    return nn.Sequential(first, nn.LeakyReLU(0.2), *_blocks(widths, light), last)


def decoder(latent: int, widths: Sequence[int], channels: int, reach: int, light: bool) -> nn.Sequential:
    """The reverse of `encoder`."""
    first = normalised(nn.ConvTranspose2d(latent, widths[-1], reach, bias=False), widths[-1])
    last = nn.ConvTranspose2d(widths[0], channels, 4, 2, 1, bias=False)
    return nn.Sequential(first, *_blocks(widths[::-1], light), last)


def critic_losses(critic: nn.Sequential, real: Tensor, rebuilt: Tensor) -> tuple[Tensor, Tensor]:
    """The generator's feature-matching loss, and the critic's own."""
    features, verdict = critic[:-1], critic[-1]
    of_real = features(real)
    matching = functional.mse_loss(features(rebuilt), of_real.detach())
    of_fake = features(rebuilt.detach())
    return matching, (functional.softplus(-verdict(of_real)).mean() + functional.softplus(verdict(of_fake)).mean()) / 2
