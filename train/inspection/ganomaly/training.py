"""Training the tiled GANomaly.

From normal frames alone it learns to rebuild objects too. So it is also shown synthetic anomalies, which it must
leave out of the reconstruction, and over which its two latents must differ.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from runtime.folder import Manifest
from train.engine.loop import TrainingRun
from train.inspection.crop_training import CropTraining
from train.inspection.crops import Crops, cell_loss
from train.inspection.frames import InspectionFrames
from train.inspection.ganomaly.blocks import critic_losses, encoder
from train.inspection.ganomaly.network import WIDTHS, LightTiledGanomaly, TiledGanomaly, whole_tiles
from train.inspection.graph import AnomalyGraph, relative_light
from train.settings import InspectorSettings

_RECONSTRUCTION_WEIGHT, _MATCHING_WEIGHT = 2.5, 0.05  # in the paper's ratio, against a latent loss of 1
_CRITICS_VIEW = np.s_[:4, :, :64, :64]  # of a batch; all of it would take a third of the time


class GanomalyTraining(CropTraining):
    network_type = TiledGanomaly
    _generator: TiledGanomaly

    def __init__(self, frames: InspectionFrames, run: TrainingRun, settings: InspectorSettings) -> None:
        super().__init__(frames, run, settings)
        self._crops = Crops(frames, with_clean=True)
        self._generator = self.graph.network  # type: ignore[assignment]
        self._critic = encoder(frames.normal.shape[2], WIDTHS, 1, 1, light=False).to(self.device)
        self.network = nn.ModuleDict({"generator": self._generator, "discriminator": self._critic})
        self.optimisers = [
            torch.optim.AdamW(self._generator.parameters(), 5e-3, fused=True),
            torch.optim.Adam(self._critic.parameters(), 2e-4, (0.5, 0.999), fused=True),
        ]

    @classmethod
    def load_graph(cls, manifest: Manifest, weights: dict[str, Tensor] | None) -> AnomalyGraph:
        graph = super().load_graph(manifest, None)
        if weights:
            nn.ModuleDict({"generator": graph.network}).load_state_dict(weights, strict=False)
        return graph

    def batch(self, rng: np.random.Generator, done: float) -> tuple[np.ndarray, ...]:
        return self._crops.batch(rng)

    def losses(self, *batch: Tensor) -> Iterator[Tensor]:
        crops, light, inside, masks, clean = batch
        x, normal = (relative_light(one.float().permute(0, 3, 1, 2), light, inside) for one in (crops, clean))
        rebuilt, logits = self._generator.rebuild(x)
        matching, critic_loss = critic_losses(self._critic, *(whole_tiles(y[_CRITICS_VIEW]) for y in (normal, rebuilt)))
        reconstruction = functional.l1_loss(rebuilt, normal)
        yield cell_loss(logits, masks) + _RECONSTRUCTION_WEIGHT * reconstruction + _MATCHING_WEIGHT * matching
        yield critic_loss


class LightGanomalyTraining(GanomalyTraining):
    network_type = LightTiledGanomaly
