"""GANomaly with a latent for each 16x16 tile, so that it sees a belt at full size and says where an object is."""

from __future__ import annotations

from torch import Tensor
from torch.nn import functional

from train.inspection.ganomaly.blocks import decoder, encoder
from train.inspection.graph import CELL, TwoMapNetwork

WIDTHS = (16, 32, 64, 128)
TILE = 2 ** len(WIDTHS)
_LATENT = 64
_LOGIT_OF_EQUAL_LATENTS = -8  # a distance of 1 is a logit of 0
_RESIDUAL_WINDOW = 3  # cells; a belt's own specks are too fine to be rebuilt, and are averaged away


def whole_tiles(x: Tensor) -> Tensor:
    rows, columns = (-int(side) % TILE for side in x.shape[2:])
    return functional.pad(x, (0, columns, 0, rows)) if rows or columns else x


class TiledGanomaly(TwoMapNetwork):
    """Its two maps are the distance between the latents, and the residual of the reconstruction."""

    light = False

    def __init__(self, channels: int, weights: str = "none") -> None:
        super().__init__()
        self.encode, self.encode_again = (encoder(channels, WIDTHS, _LATENT, 1, self.light) for _ in range(2))
        self.decode = decoder(_LATENT, WIDTHS, channels, 1, self.light)

    def rebuild(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The picture as it would be without anomalies, and each cell's logit from the latents' distance."""
        height, width = (int(side) for side in x.shape[2:])
        latent = self.encode(whole_tiles(x))
        rebuilt = self.decode(latent)
        difference = (latent - self.encode_again(rebuilt)).float()
        distance = ((difference * difference).mean(1, keepdim=True) + 1e-3).sqrt()
        logits = functional.interpolate(_LOGIT_OF_EQUAL_LATENTS * (1 - distance), None, TILE / CELL, "bilinear")
        return rebuilt[..., :height, :width], logits[..., : -(-height // CELL), : -(-width // CELL)]

    def logits_and_distances(self, x: Tensor) -> tuple[Tensor, Tensor]:
        rebuilt, logits = self.rebuild(x)
        residual = functional.avg_pool2d((x - rebuilt).abs(), CELL, ceil_mode=True).mean(1, keepdim=True)
        return logits, functional.avg_pool2d(residual, _RESIDUAL_WINDOW, 1, _RESIDUAL_WINDOW // 2)


class LightTiledGanomaly(TiledGanomaly):
    light = True
