"""The default inspector: two anomaly maps from one frozen ImageNet encoder.

A small head, trained on synthetic anomalies, finds things that are small, thin or faint. A Gaussian mixture of the
normal features finds things unlike any of those. Training the encoder would make it forget what the mixture needs.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from train.inspection.graph import TwoMapNetwork
from train.networks.blocks import conv_bn, resize_like, separable
from train.networks.encoder import WIDE, Encoder

_WIDTH = 48
_COMPONENTS = 8
# Added to the variances of all features together, and of one component's, so that no direction counts without limit.
_OVERALL_RIDGE, _COMPONENT_RIDGE = 0.01, 0.05


class FeatureMixture(nn.Module):
    """The Mahalanobis distance to the nearest component, with every component's whitening in one convolution."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.whiten = nn.Conv2d(width, _COMPONENTS * width, 1).requires_grad_(False)

    def forward(self, features: Tensor) -> Tensor:
        rows, columns = features.shape[2:]
        whitened = self.whiten(features)
        squares = (whitened * whitened).reshape(-1, _COMPONENTS, self.whiten.in_channels, rows * columns)
        return squares.mean(2).amin(1).sqrt().reshape(-1, 1, rows, columns)

    @torch.no_grad()
    def fit(self, cells: Tensor) -> None:
        """`cells` is N x width. k-means on the whitened cells finds the components."""
        cells = cells.double()
        mean = cells.mean(0)
        overall = _whitening(cells - mean, _OVERALL_RIDGE * float(cells.var(0).mean()) + 1e-9)
        cells = (cells - mean) @ overall
        centres = cells[torch.randperm(len(cells))[:_COMPONENTS]]
        for _ in range(10):
            nearest = torch.cdist(cells, centres).argmin(1)
            groups = [cells[nearest == number] for number in range(_COMPONENTS)]
            # A handful of cells cannot give a covariance; the whole set stands in for such a component.
            groups = [group if len(group) > 2 * cells.shape[1] else cells for group in groups]
            centres = torch.stack([group.mean(0) for group in groups])
        own = [_whitening(group - centre, _COMPONENT_RIDGE) for group, centre in zip(groups, centres, strict=True)]
        weight = torch.cat([overall @ matrix for matrix in own], 1)
        shift = torch.cat([centre @ matrix for centre, matrix in zip(centres, own, strict=True)])
        self.whiten.load_state_dict({"weight": weight.T[..., None, None], "bias": -mean @ weight - shift})


def _whitening(centred: Tensor, ridge: float) -> Tensor:
    variances, axes = torch.linalg.eigh(centred.T @ centred / len(centred))
    return axes / (variances + ridge).sqrt()


class AnomalyNetwork(TwoMapNetwork):
    def __init__(self, channels: int, weights: str = "none") -> None:
        super().__init__()
        self.encoder = Encoder(WIDE, channels, weights).requires_grad_(False).eval()
        quarter, eighth, sixteenth = WIDE.widths
        self.from_quarter = nn.Sequential(conv_bn(quarter, _WIDTH), nn.MaxPool2d(2, ceil_mode=True))
        self.from_eighth = conv_bn(eighth, _WIDTH)
        self.from_sixteenth = nn.Sequential(conv_bn(sixteenth, _WIDTH), separable(_WIDTH, _WIDTH, dilation=2))
        self.head = nn.Sequential(separable(_WIDTH, _WIDTH), separable(_WIDTH, _WIDTH), nn.Conv2d(_WIDTH, 1, 1))
        self.novelty = FeatureMixture(sixteenth)

    def train(self, mode: bool = True) -> AnomalyNetwork:
        super().train(mode)
        self.encoder.eval()
        return self

    def logits(self, features: list[Tensor]) -> Tensor:
        quarter, eighth, sixteenth = features
        context = resize_like(self.from_sixteenth(sixteenth), eighth)
        return self.head(self.from_quarter(quarter) + self.from_eighth(eighth) + context)

    def logits_and_distances(self, x: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encoder(x)
        logits = self.logits(features)
        return logits, functional.interpolate(self.novelty(features[-1]), logits.shape[2:])
