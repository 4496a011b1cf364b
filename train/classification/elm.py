"""ELM-LRF: random orthogonal filters, square-root pooling, and a read-out that is solved in closed form."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

FILTERS, FIELD, REACH = 50, 4, 3


def grey_levels(frames: Tensor) -> Tensor:
    """uint8 NHWC to float NCHW from 0 to 255. TensorRT wants the cast to come first."""
    return frames.float().permute(0, 3, 1, 2)


def otsu(levels: Tensor) -> Tensor:
    """1 where a pixel of a grey NCHW batch is above its picture's Otsu threshold, else 0. It exports to ONNX."""
    cuts = torch.arange(255, device=levels.device).float().view(1, -1, 1)
    pixels = levels.flatten(1)[:, None]
    above = (pixels > cuts).float()
    # The peak is flat, so FP16 would move it. In sums this large every step stays FP32 in an FP16 build.
    area, light, whole = (above * 255).sum(2), (above * pixels).sum(2), 255.0 * int(pixels.shape[2])
    between = (light * whole - area * pixels.sum(2)).square() / (area * (whole - area) + 1)
    return (levels > between.argmax(1).float().view(-1, 1, 1, 1)).float()


class ElmLrf(nn.Module):
    """`cells` is the pooling grid's side; None pools at every pixel, as the paper does."""

    outputs = ("scores",)

    def __init__(self, shape: tuple[int, int, int], classes: int, cells: int | None, binarise: bool) -> None:
        super().__init__()
        height, width, channels = shape
        self.cells, self.binarise = cells, binarise
        self.filters = nn.Conv2d(channels, FILTERS, FIELD, bias=False)
        # There are more filters than weights in each, so it is the transpose that SVD makes orthonormal.
        left, _, right = torch.linalg.svd(torch.randn(FILTERS, channels * FIELD**2), full_matrices=False)
        weights = (left @ right).view(self.filters.weight.shape)
        # Without their mean the filters answer to texture. With it, brightness drowns all else.
        self.filters.weight.data = weights - weights.mean((2, 3), keepdim=True) if cells else weights
        if cells:
            self.filters.weight.data[:channels] = torch.eye(channels).view(channels, channels, 1, 1) / FIELD**2
        grid = cells**2 if cells else (height - FIELD + 1) * (width - FIELD + 1)
        self.readout = nn.Linear(FILTERS * grid, classes)
        self.requires_grad_(False)

    def features(self, frames: Tensor) -> Tensor:
        levels = grey_levels(frames)
        if self.binarise:
            x = otsu(levels)
        else:  # against the picture's own light, so that exposure changes nothing
            x = levels * (4 / (levels.mean((1, 2, 3), keepdim=True) + 10)) if self.cells else levels / 255
        energy = self.filters(x.contiguous(memory_format=torch.channels_last))
        energy = energy * energy
        if self.cells:
            window = [int(side) // self.cells for side in energy.shape[2:]]
            pooled = functional.avg_pool2d(energy, window)[..., : self.cells, : self.cells]
        else:
            side = 2 * REACH + 1
            box = energy.new_ones(FILTERS, 1, side, side)
            pooled = functional.conv2d(energy, box, padding=REACH, groups=FILTERS).relu()
        return pooled.sqrt().permute(0, 2, 3, 1).flatten(1)

    def forward(self, frames: Tensor) -> tuple[Tensor]:
        return (self.readout(self.features(frames)).softmax(1),)
