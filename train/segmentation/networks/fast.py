"""The default segmenter: CRPN's ideas at 1/16 on a pretrained encoder, and a thin decoder back to 1/4."""

from __future__ import annotations

from torch import Tensor, nn

from train.networks.blocks import AttentionResidual, PyramidPooling, conv_bn, resize_like, separable
from train.networks.encoder import SMALL, Encoder


class FastSegmenter(nn.Module):
    def __init__(self, channels: int, classes: int, weights: str = "none") -> None:
        super().__init__()
        self.encoder = Encoder(SMALL, channels, weights)
        quarter, eighth, sixteenth = SMALL.widths
        self.context = nn.Sequential(
            conv_bn(sixteenth, 64), AttentionResidual(64, (1, 2, 3)), PyramidPooling(64), conv_bn(128, 48)
        )
        self.from_eighth, self.at_eighth = conv_bn(eighth, 48), separable(48, 32)
        self.from_quarter, self.at_quarter = conv_bn(quarter, 32), separable(32, 32)
        self.head = nn.Conv2d(32, classes, 1)

    def forward(self, x: Tensor) -> list[Tensor]:
        quarter, eighth, sixteenth = self.encoder(x)
        x = self.at_eighth(resize_like(self.context(sixteenth), eighth) + self.from_eighth(eighth))
        x = self.at_quarter(resize_like(x, quarter) + self.from_quarter(quarter))
        return [self.head(x)]
