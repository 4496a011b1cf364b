"""The default inspector: two anomaly maps from one frozen ImageNet encoder.

A small head, trained on synthetic anomalies, finds things that are small, thin or faint. A Gaussian mixture of the
normal features finds things unlike any of those. Training the encoder would make it forget what the mixture needs.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from train.networks.blocks import conv_bn, resize_like, separable
from train.networks.encoder import WIDE, Encoder

CELL = 8
_WIDTH = 48
_COMPONENTS = 8
# The next three were found by trial on held-out training frames. Normal surfaces have specks too, so a suspicious cell
# scores higher the more suspicious cells there are in this window around it.
_SUSPICIOUS_LOGIT, _SUPPORT_WINDOW, _SUPPORT_WEIGHT = -1, 7, 8
_MIXTURE_WEIGHT = 0.4  # when the mixture's score is added to the head's
# Added to the variances of all features together, and of one component's, so that no direction counts without limit.
_OVERALL_RIDGE, _COMPONENT_RIDGE = 0.01, 0.05
_DARK_LEVEL = 10  # added to a frame's mean grey, so that the noise of a dark frame is not blown up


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


class AnomalyNetwork(nn.Module):
    centres: Tensor
    gains: Tensor

    def __init__(self, channels: int, weights: str = "none") -> None:
        super().__init__()
        self.encoder = Encoder(WIDE, channels, weights).requires_grad_(False).eval()
        quarter, eighth, sixteenth = WIDE.widths
        self.from_quarter = nn.Sequential(conv_bn(quarter, _WIDTH), nn.MaxPool2d(2, ceil_mode=True))
        self.from_eighth = conv_bn(eighth, _WIDTH)
        self.from_sixteenth = nn.Sequential(conv_bn(sixteenth, _WIDTH), separable(_WIDTH, _WIDTH, dilation=2))
        self.head = nn.Sequential(separable(_WIDTH, _WIDTH), separable(_WIDTH, _WIDTH), nn.Conv2d(_WIDTH, 1, 1))
        self.novelty = FeatureMixture(sixteenth)
        # These put each map's peak on one scale, on which an ordinary normal frame scores 1.
        self.register_buffer("centres", torch.zeros(2))
        self.register_buffer("gains", torch.ones(2))

    def train(self, mode: bool = True) -> AnomalyNetwork:
        super().train(mode)
        self.encoder.eval()
        return self

    def logits(self, features: list[Tensor]) -> Tensor:
        quarter, eighth, sixteenth = features
        context = resize_like(self.from_sixteenth(sixteenth), eighth)
        return self.head(self.from_quarter(quarter) + self.from_eighth(eighth) + context)

    def anomaly_maps(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The head's and the mixture's, each on its own scale."""
        features = self.encoder(x)
        logits = self.logits(features)
        suspicion = logits - _SUSPICIOUS_LOGIT
        support = functional.avg_pool2d(suspicion.relu(), _SUPPORT_WINDOW, 1, _SUPPORT_WINDOW // 2)
        distances = functional.interpolate(self.novelty(features[-1]), logits.shape[2:])
        return logits + _SUPPORT_WEIGHT * support * suspicion.sigmoid(), distances

    def forward(self, x: Tensor) -> Tensor:
        head, mixture = ((one - self.centres[i]) * self.gains[i] for i, one in enumerate(self.anomaly_maps(x)))
        # The mixture's score also counts alone, for an object that the head takes for normal.
        return (1 + torch.maximum(head + _MIXTURE_WEIGHT * mixture, mixture)).relu()


def relative_light(pixels: Tensor, light: Tensor, inside: Tensor | None = None) -> Tensor:
    """Float NCHW pixels against their frame's mean `light`, so that a change of exposure changes nothing."""
    x = pixels * (2 / (light + _DARK_LEVEL)) - 2
    return x if inside is None else x * inside


class AnomalyGraph(nn.Module):
    """Prepared frames in; `score` and `heatmap` out. Pixels outside the belt region are blanked before the network."""

    outputs = ("score", "heatmap")
    inside: Tensor

    def __init__(self, network: AnomalyNetwork, inside: Tensor) -> None:
        super().__init__()
        self.network, self.share = network, float(inside.float().mean())
        self.register_buffer("inside", inside.float()[None, None])

    def normalise(self, frames: Tensor) -> Tensor:
        pixels = frames.float().permute(0, 3, 1, 2)
        if self.share == 1:
            return relative_light(pixels, pixels.mean((1, 2, 3), keepdim=True))
        return relative_light(pixels, (pixels * self.inside).mean((1, 2, 3), keepdim=True) / self.share, self.inside)

    def on_belt(self, heat: Tensor, elsewhere: float = 0) -> Tensor:
        if self.share == 1:
            return heat
        cells = functional.max_pool2d(self.inside, CELL, ceil_mode=True)
        return heat * cells + elsewhere * (1 - cells)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        heat = self.on_belt(self.network(self.normalise(frames)))[:, 0]
        return heat.amax((1, 2)), heat
