"""The segmenters by name, and the graph that any of them is deployed as."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from train.networks.baselines import SegNet, UNet
from train.networks.crpn import Crpn
from train.networks.fast import FastSegmenter
from train.networks.unetpp import UNetPlusPlus, plain_block

_MOST_COMPARED = 5
_FROM_SCRATCH: dict[str, Callable[[int, int], nn.Module]] = {
    "crpn": Crpn,
    "crpn-dc": partial(Crpn, dilations=(2, 2, 2)),
    "unet": UNet,
    "segnet": SegNet,
    "r2unetpp": UNetPlusPlus,
    "unetpp": partial(UNetPlusPlus, block=plain_block),
}


def create_segmenter(arch: str, channels: int, classes: int, encoder_weights: str = "none") -> nn.Module:
    """A network that gives a list of logits, one for each supervised level, the deepest last."""
    if arch == "fast":
        return FastSegmenter(channels, classes, encoder_weights)
    return _FROM_SCRATCH[arch](channels, classes)


def normalise(frames: Tensor) -> Tensor:
    """uint8 NHWC to float NCHW with about ImageNet's mean and spread. TensorRT wants the cast to come first."""
    return (frames.float().permute(0, 3, 1, 2) - 114.0) * (1 / 58)


def likeliest(scores: Tensor) -> Tensor:
    """The argmax over classes, as floats. For a few classes, comparing planes takes half the time of ArgMax."""
    if int(scores.shape[1]) > _MOST_COMPARED:
        return scores.argmax(1).float()
    best, second, *others = scores.split(1, 1)
    winner, previous = (second > best).float(), second
    for index, plane in enumerate(others, 2):
        best, previous = torch.maximum(best, previous), plane
        winner = torch.maximum(winner, (plane > best).float() * index)
    return winner.squeeze(1)


class SegmenterGraph(nn.Module):
    """Prepared frames in; `mask` and `logits` out, from one level of the network."""

    outputs = ("mask", "logits")

    def __init__(self, network: nn.Module, level: int = -1) -> None:
        super().__init__()
        self.network, self.level = network, level

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.network(normalise(frames))[self.level]
        scores = functional.interpolate(logits, frames.shape[1:3], mode="bilinear")
        # TensorRT on Jetson casts to uint8 only from float.
        return likeliest(scores).to(torch.uint8), logits
