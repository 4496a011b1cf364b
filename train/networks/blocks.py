"""The layers that the networks share."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def conv_bn(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, relu: bool = True) -> nn.Sequential:
    layers = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False), nn.BatchNorm2d(outputs)
    return nn.Sequential(*layers, nn.ReLU(inplace=True) if relu else nn.Identity())


def separable(inputs: int, outputs: int, stride: int = 1, dilation: int = 1, relu: bool = True) -> nn.Sequential:
    depthwise = nn.Conv2d(inputs, inputs, 3, stride, dilation, dilation, groups=inputs, bias=False)
    return nn.Sequential(depthwise, *conv_bn(inputs, outputs, relu=relu))


def resize_like(x: Tensor, reference: Tensor) -> Tensor:
    return functional.interpolate(x, reference.shape[2:], mode="bilinear")


class AttentionResidual(nn.Module):
    """Dilated separable convolutions whose channels are weighed by attention before the add."""

    def __init__(self, width: int, dilations: Sequence[int], reduction: int = 4) -> None:
        super().__init__()
        last = len(dilations) - 1
        self.body = nn.Sequential(*(separable(width, width, 1, rate, i < last) for i, rate in enumerate(dilations)))
        self.attention = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(width, width // reduction, 1),
            nn.ReLU(),
            nn.Conv2d(width // reduction, width, 1),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        y = self.body(x)
        return torch.relu(x + y * self.attention(y))


class PyramidPooling(nn.Module):
    """Context from 1x1, 2x2, 3x3 and 6x6 bins, concatenated with the input to twice its width."""

    BINS = (1, 2, 3, 6)

    def __init__(self, width: int) -> None:
        super().__init__()
        self.reductions = nn.ModuleList(nn.Conv2d(width, width // 4, 1) for _ in self.BINS)

    def forward(self, x: Tensor) -> Tensor:
        levels = [x]
        for bins, reduce in zip(self.BINS, self.reductions, strict=True):
            # Adaptive pooling has no ONNX form unless the bins divide the map. Equal windows that may overlap do.
            sides = [int(side) for side in x.shape[2:]]
            strides = [max(side // bins, 1) for side in sides]
            windows = [max(side - (bins - 1) * stride, 1) for side, stride in zip(sides, strides, strict=True)]
            levels.append(resize_like(torch.relu(reduce(functional.avg_pool2d(x, windows, strides))), x))
        return torch.cat(levels, 1)
