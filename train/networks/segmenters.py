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
ARCHITECTURES: dict[str, Callable[[int, int], nn.Module]] = {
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
    return ARCHITECTURES[arch](channels, classes)


def normalise(frames: Tensor) -> Tensor:
    """uint8 NHWC to float NCHW with about ImageNet's mean and spread. TensorRT wants the cast to come first."""
    return (frames.float().permute(0, 3, 1, 2) - 114.0) * (1 / 58)


def likeliest(logits: Tensor, size: torch.Size) -> Tensor:
    """The argmax over classes of the enlarged logits, as floats."""
    if int(logits.shape[1]) > _MOST_COMPARED:
        return functional.interpolate(logits, size, mode="bilinear").argmax(1).float()
    # For a few classes it takes half the time to enlarge only their leads over class 0, and compare those.
    previous, *others = functional.interpolate(logits[:, 1:] - logits[:, :1], size, mode="bilinear").split(1, 1)
    winner, best = (previous > 0).float(), None
    for index, lead in enumerate(others, 2):
        best, previous = previous.relu() if best is None else torch.maximum(best, previous), lead
        winner = torch.maximum(winner, (lead > best).float() * index)
    return winner.squeeze(1)


class SegmenterGraph(nn.Module):
    """Prepared frames in; `mask` and `logits` out, from one level of the network."""

    outputs = ("mask", "logits")

    def __init__(self, network: nn.Module, level: int = -1) -> None:
        super().__init__()
        self.network, self.level = network, level

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.network(normalise(frames))[self.level]
        # TensorRT on Jetson casts to uint8 only from float.
        return likeliest(logits, frames.shape[1:3]).to(torch.uint8), logits
