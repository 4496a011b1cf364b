"""CRPN (Gao Feng et al.): a separable encoder to 1/8, hybrid dilation, channel attention and pyramid pooling."""

from __future__ import annotations

from torch import Tensor, nn

from train.networks.blocks import AttentionResidual, PyramidPooling, conv_bn, separable

WIDTHS = (24, 48, 96)


def separable_stages(channels: int, stride: int) -> nn.ModuleList:
    """The encoder that the paper's U-Net and SegNet share with CRPN; the first stage always halves the input."""
    first, second, third = WIDTHS
    return nn.ModuleList(
        [
            nn.Sequential(conv_bn(channels, first, 3, 2), separable(first, first)),
            nn.Sequential(separable(first, second, stride), separable(second, second)),
            nn.Sequential(separable(second, third, stride), separable(third, third)),
        ]
    )


class Crpn(nn.Module):
    dilations = (1, 2, 3)

    def __init__(self, channels: int, classes: int, weights: str = "none") -> None:
        super().__init__()
        width = WIDTHS[-1]
        self.encoder = nn.Sequential(*separable_stages(channels, stride=2))
        self.dilated = nn.Sequential(*(AttentionResidual(width, self.dilations) for _ in range(2)))
        self.pyramid = PyramidPooling(width)
        self.head = nn.Sequential(separable(2 * width, width), nn.Conv2d(width, classes, 1))

    def forward(self, x: Tensor) -> list[Tensor]:
        return [self.head(self.pyramid(self.dilated(self.encoder(x))))]


class FixedDilationCrpn(Crpn):
    """The paper's ablation, which shows gridding."""

    dilations = (2, 2, 2)
