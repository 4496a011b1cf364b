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
_GRID = 4
_LATENT = 4  # values for a whole picture, by which the pictures of a class differ in grain and contrast


class _Stage(nn.Module):
    """Adds noise, convolves, and scales and shifts by class. A blend of classes blends all three in proportion."""

    def __init__(self, classes: int, inputs: int, outputs: int, channels: int) -> None:
        super().__init__()
        self.noise = nn.Parameter(torch.randn(classes, inputs) * 0.2)
        self.convolve = nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="replicate")
        self.style = nn.Parameter(torch.zeros(classes, 1 + _LATENT, 2 * outputs))
        self.paint = nn.Conv2d(outputs, channels, 1)
        nn.init.kaiming_normal_(self.convolve.weight, _SLOPE)
        nn.init.normal_(self.paint.weight, 0, 0.02)

    def forward(self, x: Tensor, weights: Tensor, latent: Tensor) -> Tensor:
        x = x + torch.randn_like(x[:, :1]) * (weights @ self.noise)[..., None, None]
        scale, shift = torch.einsum("nc,nl,clo->no", weights, latent, self.style)[..., None, None].chunk(2, 1)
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
        latent = functional.pad(torch.randn(len(weights), _LATENT, device=weights.device), (1, 0), value=1)
        picture = (weights @ self.level)[..., None, None]
        for number, stage in enumerate(self.stages):
            if number:
                x, picture = (functional.interpolate(one, scale_factor=2, mode="bilinear") for one in (x, picture))
            x = stage(x, weights, latent)
            picture = picture + stage.paint(x)  # type: ignore[operator]
        return _without_grid(picture).tanh()


def _without_grid(x: Tensor) -> Tensor:
    """Enlarging leaves a faint pattern that repeats every 2 or 4 pixels. This takes out what all such cells share."""
    cells = x.unflatten(3, (-1, _GRID)).unflatten(2, (-1, _GRID))
    shared = cells.mean((2, 4), keepdim=True)
    return (cells - shared + shared.mean((3, 5), keepdim=True)).reshape(x.shape)


def texture_critic(classes: int, channels: int, width: int) -> nn.Sequential:
    """For each patch: real or fake, what each class adds to that verdict, and then the class."""
    widths = [channels, *(width * factor for factor in _CRITIC_WIDTHS)]
    layers: list[nn.Module] = []
    for number, (inputs, outputs) in enumerate(pairwise(widths)):
        # The first layer has no stride, which would favour some pixels of each 2x2 over the others.
        layers += [
            nn.Conv2d(inputs, outputs, *((4, 2, 1) if number else (3, 1, 1))),
            nn.LeakyReLU(_SLOPE, inplace=True),
        ]
        nn.init.kaiming_normal_(layers[-2].weight, _SLOPE)  # type: ignore[arg-type]
    return nn.Sequential(*layers, nn.Conv2d(widths[-1], 1 + 2 * classes, 1))
