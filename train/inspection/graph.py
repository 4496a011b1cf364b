"""What surrounds a network of two anomaly maps: the light, the belt region and the score's scale."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

CELL = 8
# The next two were found by trial on held-out training frames. Normal surfaces have specks too, so a suspicious cell
# scores higher the more suspicious cells there are in this window around it.
_SUSPICIOUS_LOGIT, _SUPPORT_WINDOW, _SUPPORT_WEIGHT = -1, 7, 8
_DISTANCE_WEIGHT = 0.4  # when the second map's score is added to the first's
_DARK_LEVEL = 10  # added to a frame's mean grey, so that the noise of a dark frame is not blown up


class TwoMapNetwork(nn.Module):
    """One map is learnt from synthetic anomalies. The other is a distance from normal, for things unlike those."""

    centres: Tensor
    gains: Tensor

    def __init__(self) -> None:
        super().__init__()
        # These put each map's peak on one scale, on which an ordinary normal frame scores 1.
        self.register_buffer("centres", torch.zeros(2))
        self.register_buffer("gains", torch.ones(2))

    def logits_and_distances(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each has one value for each `CELL` by `CELL` pixels."""
        raise NotImplementedError

    def anomaly_maps(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each on its own scale."""
        logits, distances = self.logits_and_distances(x)
        suspicion = logits - _SUSPICIOUS_LOGIT
        support = functional.avg_pool2d(suspicion.relu(), _SUPPORT_WINDOW, 1, _SUPPORT_WINDOW // 2)
        return logits + _SUPPORT_WEIGHT * support * suspicion.sigmoid(), distances

    def forward(self, x: Tensor) -> Tensor:
        learnt, distance = ((one - self.centres[i]) * self.gains[i] for i, one in enumerate(self.anomaly_maps(x)))
        # The distance also counts alone, for an object that the learnt map takes for normal.
        return (1 + torch.maximum(learnt + _DISTANCE_WEIGHT * distance, distance)).relu()


def relative_light(pixels: Tensor, light: Tensor, inside: Tensor | None = None) -> Tensor:
    """Float NCHW pixels against their frame's mean `light`, so that a change of exposure changes nothing."""
    x = pixels * (2 / (light + _DARK_LEVEL)) - 2
    return x if inside is None else x * inside


class AnomalyGraph(nn.Module):
    """Prepared frames in; `score` and `heatmap` out. Pixels outside the belt region are blanked before the network."""

    outputs = ("score", "heatmap")
    inside: Tensor

    def __init__(self, network: TwoMapNetwork, inside: Tensor) -> None:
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
