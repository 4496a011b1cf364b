"""Generators of small pictures by class: a plain GAN, DCGAN, GMM-DCGAN and ACGAN."""

from __future__ import annotations

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

NOISE = {"gan": 100, "dcgan": 100, "gmm-dcgan": 100, "acgan": 110}
_COMPONENTS = 24


class Latent(nn.Module):
    """Gaussian noise, moved by a vector for each class. `weights` is N x classes, and may blend them."""

    def __init__(self, classes: int, size: int) -> None:
        super().__init__()
        self.shifts = nn.Parameter(torch.randn(classes, size))

    def forward(self, weights: Tensor) -> Tensor:
        shift = weights @ self.shifts
        return shift + torch.randn_like(shift)

    def penalty(self) -> Tensor | float:
        return 0.0


class MixtureLatent(nn.Module):
    """An equal-weight Gaussian mixture for each class, whose means and spreads are learnt as in DeLiGAN."""

    def __init__(self, classes: int, size: int) -> None:
        super().__init__()
        self.means = nn.Parameter(2 * torch.rand(_COMPONENTS, classes, size) - 1)
        self.spreads = nn.Parameter(torch.full((_COMPONENTS, classes, size), 0.2))

    def forward(self, weights: Tensor) -> Tensor:
        picks = torch.randint(_COMPONENTS, (len(weights),))
        mean, spread = (torch.einsum("nc,ncz->nz", weights, own[picks]) for own in (self.means, self.spreads))
        return mean + spread * torch.randn_like(mean)

    def penalty(self) -> Tensor | float:
        return 0.01 * (1 - self.spreads).square().mean()


class ClassGenerator(nn.Module):
    def __init__(self, arch: str, classes: int, channels: int, side: int, width: int) -> None:
        super().__init__()
        self.latent = (MixtureLatent if arch == "gmm-dcgan" else Latent)(classes, NOISE[arch])
        layers: list[nn.Module]
        if arch == "gan":
            layers = [nn.Linear(NOISE[arch], 8 * width), nn.ReLU(), nn.Linear(8 * width, 16 * width), nn.ReLU()]
            layers += [nn.Linear(16 * width, channels * side**2), nn.Unflatten(1, (channels, side, side))]
        else:
            widths = [8 * width] * (arch == "acgan") + [8 * width, 4 * width, 2 * width, width, channels]
            start = widths[0], *[side >> (len(widths) - 1)] * 2
            layers = [nn.Linear(NOISE[arch], math.prod(start)), nn.Unflatten(1, start)]
            for inputs, outputs in pairwise(widths):
                layers += [nn.BatchNorm2d(inputs), nn.ReLU(inplace=True), nn.ConvTranspose2d(inputs, outputs, 4, 2, 1)]
        self.body = nn.Sequential(*layers, nn.Tanh())

    def forward(self, weights: Tensor) -> Tensor:
        return self.body(self.latent(weights))


def start_as_dcgan(layer: nn.Module) -> None:
    """DCGAN's small first weights. From torch's own, the generator is slow to tell the classes apart."""
    if isinstance(layer, (nn.Conv2d, nn.ConvTranspose2d, nn.Linear)):
        nn.init.normal_(layer.weight, 0, 0.02)


def class_critic(arch: str, classes: int, channels: int, side: int, width: int, pooled: bool) -> nn.Sequential:
    """ACGAN's gives real or fake and then the class. The others' give real or fake for each class.

    The papers' critics are `pooled` over the whole picture, which leaves them nearly blind to where things are.
    """
    leaky = nn.LeakyReLU(0.2, inplace=True)
    layers: list[nn.Module] = []
    if arch == "gan":
        layers = [nn.Flatten(), nn.Linear(channels * side**2, 16 * width), leaky, nn.Linear(16 * width, 8 * width)]
        return nn.Sequential(*layers, leaky, nn.Linear(8 * width, classes))
    widths = [channels, width, 2 * width, 4 * width, 8 * width] + [8 * width] * 2 * (arch == "acgan")
    for number, (inputs, outputs) in enumerate(pairwise(widths)):
        layers.append(nn.Conv2d(inputs, outputs, 4, 2, 1) if number < 4 else nn.Conv2d(inputs, outputs, 3, 1, 1))
        layers += [nn.BatchNorm2d(outputs) if number else nn.Identity(), leaky]
        layers += [nn.Dropout2d(0.1)] * (arch == "acgan")
    verdicts = nn.Linear(widths[-1] * (1 if pooled else side // 16) ** 2, classes + (arch == "acgan"))
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1) if pooled else nn.Identity(), nn.Flatten(), verdicts)
