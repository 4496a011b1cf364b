"""The default inspector, and beside it the distance of each DINOv2 patch to the nearest normal one, as in PatchCore.

The two miss different things: the head is better at small specks, and the memory at changes of texture.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from train.inspection.fast.network import AnomalyNetwork
from train.networks.blocks import resize_like
from train.networks.dino import WIDTH, Dino

MEMORY_PATCHES = 12_288
_ZOOM = 1.32  # a patch is 14 pixels wide, which is coarse at the head's input size


class MemoryAnomalyNetwork(AnomalyNetwork):
    memory: Tensor
    memory_centre: Tensor
    memory_gain: Tensor

    def __init__(self, channels: int, weights: str = "none") -> None:
        super().__init__(channels, weights)
        self.backbone = Dino(channels, weights)
        self.uses_memory = True  # not while the head trains, for which it would only cost time
        self.register_buffer("memory", torch.randn(WIDTH, MEMORY_PATCHES) / WIDTH)
        self.register_buffer("memory_centre", torch.zeros(()))
        self.register_buffer("memory_gain", torch.ones(()))

    def patches(self, x: Tensor) -> Tensor:
        """The last block's features as N x rows x columns x `WIDTH`, each of length about 1."""
        zoomed = functional.interpolate(x, [round(_ZOOM * int(side)) for side in x.shape[2:]], mode="bilinear")
        return self.backbone(zoomed)[:, -WIDTH:].permute(0, 2, 3, 1) * WIDTH**-0.5

    def memory_distances(self, x: Tensor) -> Tensor:
        return 1 - (self.patches(x) @ self.memory).amax(3)[:, None]

    def forward(self, x: Tensor) -> Tensor:
        heat = super().forward(x)
        if not self.uses_memory:
            return heat
        head, memory = heat - 1, resize_like((self.memory_distances(x) - self.memory_centre) * self.memory_gain, heat)
        # Where both are above an ordinary frame's peak they add up, and otherwise the higher one counts.
        return (1 + torch.maximum(head + memory, torch.maximum(head, memory))).relu()
