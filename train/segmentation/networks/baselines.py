"""U-Net and SegNet on CRPN's separable encoder, as its paper compares them."""

from __future__ import annotations

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from train.networks.blocks import resize_like, separable
from train.segmentation.networks.crpn import WIDTHS, separable_stages


def _decoder(with_skips: bool) -> nn.ModuleList:
    return nn.ModuleList(
        nn.Sequential(separable(deep + with_skips * shallow, shallow), separable(shallow, shallow))
        for deep, shallow in pairwise(reversed(WIDTHS))
    )


class UNet(nn.Module):
    def __init__(self, channels: int, classes: int, weights: str = "none") -> None:
        super().__init__()
        self.encoder = separable_stages(channels, stride=2)
        self.decoder = _decoder(with_skips=True)
        self.head = nn.Conv2d(WIDTHS[0], classes, 1)

    def forward(self, x: Tensor) -> list[Tensor]:
        skips = []
        for stage in self.encoder:
            skips.append(x := stage(x))
        for stage, skip in zip(self.decoder, skips[-2::-1], strict=True):
            x = stage(torch.cat([resize_like(x, skip), skip], 1))
        return [self.head(x)]


class SegNet(nn.Module):
    """The decoder gets back only where each maximum was. TensorRT has no MaxUnpool, so that is kept as a 0/1 map."""

    def __init__(self, channels: int, classes: int, weights: str = "none") -> None:
        super().__init__()
        self.encoder = separable_stages(channels, stride=1)
        self.decoder = _decoder(with_skips=False)
        self.refine = separable(WIDTHS[0], WIDTHS[0])
        self.head = nn.Conv2d(WIDTHS[0], classes, 1)

    def forward(self, x: Tensor) -> list[Tensor]:
        x, switches = self.encoder[0](x), []
        for stage in self.encoder[1:]:
            pooled = functional.max_pool2d(x, 2)
            # A steep ramp, not a test for equality, so that rounding to FP16 cannot throw a switch.
            switches.append(torch.relu(1 + 8 * (x - functional.interpolate(pooled, x.shape[2:]))).detach())
            x = stage(pooled)
        for stage, switch in zip(self.decoder, reversed(switches), strict=True):
            x = functional.interpolate(stage(x), switch.shape[2:]) * switch
        return [self.head(self.refine(x))]
