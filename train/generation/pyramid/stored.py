"""Opening a model folder's pyramids."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from runtime.folder import Manifest
from train.generation.pyramid.guided import GuidedPyramid
from train.generation.pyramid.network import FramedPyramid, Pyramid

_SHADE_SIDE, _SHADE_CELLS = 200, (5, 11, 25)  # in pixels of stage 0


def load_pyramids(manifest: Manifest, weights: dict[str, Tensor]) -> nn.ModuleList:
    """One for each class."""
    record, pyramids = manifest.training, nn.ModuleList()
    shape = record["network_width"], len(record["scales"][0])
    for number in range(len(manifest.classes)):
        own = {key.partition(".")[2]: value for key, value in weights.items() if key.startswith(f"{number}.")}
        if "shade_axes" in own:
            _migrate(own, record["framed"])
        layouts = [own[f"layouts.{index}"] for index in range(sum(key.startswith("layouts.") for key in own))]
        pyramid: Pyramid = (
            FramedPyramid(manifest.channels, *shape) if record["framed"] else GuidedPyramid(layouts, *shape)
        )
        pyramid.load_state_dict(own)
        pyramids.append(pyramid)
    return pyramids


def _migrate(weights: dict[str, Tensor], framed: bool) -> None:
    """Version 0.1.0 stored only the strength of the shade and of the grain, so a layout is made up to match them."""
    mean, axes = weights.pop("shade_mean"), weights.pop("shade_axes")
    if framed:
        del weights["grain"]
        return
    generator = torch.Generator().manual_seed(0)

    def field(cell: int) -> Tensor:
        coarse = torch.randn(1, len(mean), *[_SHADE_SIDE // cell] * 2, generator=generator)
        return functional.interpolate(coarse, [_SHADE_SIDE] * 2, mode="bicubic")

    shade = (0.66 * torch.stack([field(cell) for cell in _SHADE_CELLS]).sum(0)).clamp(-2, 2)  # of unit variance
    weights["layouts.0"] = mean + functional.conv2d(shade, axes) + weights["grain"] * field(1)
