"""The default ACGAN, made for textures.

The paper's generator draws a whole picture from one noise vector through transposed convolutions, which leaves a grid
and, with few samples, one picture for each class. This one enlarges bilinearly and takes fresh noise at every pixel
of every size. It has no batch normalisation, so that a class's brightness and contrast pass through it.
"""

from __future__ import annotations

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

_GENERATOR_WIDTHS = (4, 4, 3, 2, 1)  # times the preset's width, from 1/16 of the side to all of it
_CRITIC_WIDTHS = (1, 2, 4, 4)
_SLOPE = 0.2


class _Stage(nn.Module):
    """Adds noise, convolves, and scales and shifts by class. A blend of classes blends all three in proportion."""

    def __init__(self, classes: int, inputs: int, outputs: int, channels: int) -> None:
        super().__init__()
        self.noise = nn.Parameter(torch.randn(classes, inputs) * 0.2)
        self.convolve = nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="replicate")
        self.style = nn.Parameter(torch.zeros(classes, 2 * outputs))
        self.paint = nn.Conv2d(outputs, channels, 1)
        nn.init.kaiming_normal_(self.convolve.weight, _SLOPE)
        nn.init.normal_(self.paint.weight, 0, 0.02)

    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        x = x + torch.randn_like(x[:, :1]) * (weights @ self.noise)[..., None, None]
        scale, shift = (weights @ self.style)[..., None, None].chunk(2, 1)
        return functional.leaky_relu(shift.addcmul(self.convolve(x), 1 + scale), _SLOPE)


class TextureGenerator(nn.Module):
    def __init__(self, classes: int, channels: int, side: int, width: int) -> None:
        super().__init__()
        widths = [width * factor for factor in (_GENERATOR_WIDTHS[0], *_GENERATOR_WIDTHS)]
        self._start = widths[0], *[side >> (len(_GENERATOR_WIDTHS) - 1)] * 2
        self.stages = nn.ModuleList(_Stage(classes, *pair, channels) for pair in pairwise(widths))
        self.level = nn.Parameter(torch.zeros(classes, channels))  # of each class, before the last tanh

    def forward(self, weights: Tensor) -> Tensor:
        """`weights` is N x classes, and may blend them."""
        x = torch.randn(len(weights), *self._start, device=weights.device).contiguous(memory_format=torch.channels_last)
        picture = (weights @ self.level)[..., None, None]
        for number, stage in enumerate(self.stages):
            if number:
                x, picture = (functional.interpolate(one, scale_factor=2, mode="bilinear") for one in (x, picture))
            x = stage(x, weights)
            picture = picture + stage.paint(x)  # type: ignore[operator]
        return picture.tanh()


def texture_critic(classes: int, channels: int, width: int) -> nn.Sequential:
    """For each patch, real or fake and then the class."""
    widths = [channels, *(width * factor for factor in _CRITIC_WIDTHS)]
    layers: list[nn.Module] = []
    for number, (inputs, outputs) in enumerate(pairwise(widths)):
        # The first layer has no stride, which would favour some pixels of each 2x2 over the others.
        layers += [
            nn.Conv2d(inputs, outputs, *((4, 2, 1) if number else (3, 1, 1))),
            nn.LeakyReLU(_SLOPE, inplace=True),
        ]
        nn.init.kaiming_normal_(layers[-2].weight, _SLOPE)  # type: ignore[arg-type]
    return nn.Sequential(*layers, nn.Conv2d(widths[-1], 1 + classes, 1))
