"""The larger segmenter: frozen DINOv2 features say what is where, and a small trained branch sharpens the edges."""

from __future__ import annotations

from torch import Tensor, nn

from train.networks.blocks import conv_bn, resize_like, separable
from train.networks.dino import CHANNELS, Dino
from train.networks.encoder import SMALL, Encoder

_DROPOUT = 0.2  # of the features, since a few hundred photos are soon learnt by heart


class Decoder(nn.Module):
    def __init__(self, channels: int, classes: int, weights: str) -> None:
        super().__init__()
        self.detail = Encoder(SMALL, channels, weights).stages[:2]
        quarter, eighth, _ = SMALL.widths
        self.context = nn.Sequential(nn.Dropout2d(_DROPOUT), conv_bn(CHANNELS, 128), separable(128, 64))
        self.from_eighth, self.at_eighth = conv_bn(eighth, 64), separable(64, 32)
        self.from_quarter, self.at_quarter = conv_bn(quarter, 32), separable(32, 32)
        self.head = nn.Conv2d(32, classes, 1)

    def forward(self, x: Tensor, features: Tensor) -> Tensor:
        quarter = self.detail[0](x)
        eighth = self.detail[1](quarter)
        x = self.at_eighth(resize_like(self.context(features), eighth) + self.from_eighth(eighth))
        return self.head(self.at_quarter(resize_like(x, quarter) + self.from_quarter(quarter)))


class AccurateSegmenter(nn.Module):
    input_pixels = 512 * 288

    def __init__(self, channels: int, classes: int, weights: str = "none") -> None:
        super().__init__()
        self.backbone, self.decoder = Dino(channels, weights), Decoder(channels, classes, weights)

    def forward(self, x: Tensor) -> list[Tensor]:
        return [self.decoder(x, self.backbone(x))]
