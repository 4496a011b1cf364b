"""The segmenters by name, and the graph that any of them is deployed as."""

from __future__ import annotations

from pkgutil import resolve_name

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from runtime.folder import WEIGHTS, ModelFolder
from train.settings import SEGMENTERS

_MOST_COMPARED = 5  # with more classes, ArgMax is faster than comparing them one by one
_MEAN, _DEVIATION = 114.0, 58.0  # ImageNet's, averaged over the three colours


def create_segmenter(arch: str, channels: int, classes: int, encoder_weights: str = "none") -> nn.Module:
    """A network that gives a list of logits, one for each supervised level, the deepest last."""
    return resolve_name(SEGMENTERS[arch])(channels, classes, encoder_weights)


def normalise(frames: Tensor) -> Tensor:
    """uint8 NHWC to float NCHW. TensorRT wants the cast to come first."""
    return (frames.float().permute(0, 3, 1, 2) - _MEAN) * (1 / _DEVIATION)


def likeliest(logits: Tensor, size: torch.Size) -> Tensor:
    """The argmax over classes of the enlarged logits, as floats."""
    if int(logits.shape[1]) > _MOST_COMPARED:
        return functional.interpolate(logits, size, mode="bilinear").argmax(1).float()
    # For a few classes it takes half the time to enlarge only their leads over class 0, and compare those.
    leads = functional.interpolate(logits[:, 1:] - logits[:, :1], size, mode="bilinear").split(1, 1)
    winner, best = (leads[0] > 0).float(), leads[0].relu()
    for index, lead in enumerate(leads[1:], 2):
        winner = torch.maximum(winner, (lead > best).float() * index)
        best = torch.maximum(best, lead)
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


def load_graph(folder: ModelFolder) -> SegmenterGraph:
    """The trained network of a model folder, in torch."""
    manifest = folder.manifest
    network = create_segmenter(manifest.arch, manifest.channels, len(manifest.classes))
    network.load_state_dict(load_file(folder.path / WEIGHTS))
    return SegmenterGraph(network).eval()
