"""Training GANomaly, by the belt paper's settings."""

from __future__ import annotations

import math
from collections.abc import Iterator

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from runtime.errors import InputError
from runtime.folder import Manifest
from runtime.region import Region
from train.engine.loop import TrainingRun
from train.inspection.frames import InspectionFrames
from train.inspection.ganomaly.blocks import critic_losses, encoder
from train.inspection.ganomaly.paper_network import REACH, SIDE, WIDTHS, GanomalyGraph, Generator
from train.inspection.training import InspectionTraining
from train.settings import InspectorSettings

_EPOCHS = 15
_RECONSTRUCTION_WEIGHT = 50
_BATCH = 256
# A smaller set would get a handful of steps from the paper's epochs, so an epoch is never shorter than theirs.
_PAPER_FRAMES = 1625


class PaperTraining(InspectionTraining):
    graph: GanomalyGraph
    light = False

    def __init__(self, frames: InspectionFrames, run: TrainingRun, settings: InspectorSettings) -> None:
        super().__init__(frames, run, settings)
        device = self.device
        channels = frames.normal.shape[2]
        self._generator, self._critic = (
            Generator(channels, self.light),
            encoder(channels, WIDTHS, 1, REACH, light=False),
        )
        self.network = nn.ModuleDict({"generator": self._generator, "discriminator": self._critic})
        self.graph = GanomalyGraph(self._generator, torch.from_numpy(frames.inside)).to(device)
        self.network.to(device).to(memory_format=torch.channels_last)
        self.optimisers = [torch.optim.Adam(part.parameters(), 2e-4, (0.5, 0.999)) for part in self.network.children()]
        self.steps_per_epoch = math.ceil(max(len(frames.train), _PAPER_FRAMES) / _BATCH)

    @staticmethod
    def input_size(settings: InspectorSettings, width: float, height: float) -> tuple[int, int]:
        if settings.size not in (None, (SIDE, SIDE)):
            raise InputError(f"{settings.arch} takes only {SIDE}x{SIDE}; leave out --size")
        return SIDE, SIDE

    @classmethod
    def load_graph(cls, manifest: Manifest, weights: dict[str, Tensor] | None) -> GanomalyGraph:
        inside = torch.from_numpy(Region(manifest.region).mask(manifest.width, manifest.height))
        graph = GanomalyGraph(Generator(manifest.channels, cls.light), inside)
        graph.load_state_dict(weights or {}, strict=False)  # which also has the discriminator's
        return graph.eval()

    def default_length(self) -> tuple[None, int]:
        return None, _EPOCHS

    def rate(self, done: float) -> float:
        return 1.0

    def batch(self, rng: np.random.Generator, done: float) -> tuple[np.ndarray, ...]:
        frames = self.frames.normal.stack(rng.choice(self.frames.train, _BATCH))
        for frame in frames:
            warp: np.ndarray = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), rng.uniform(-5, 5), rng.uniform(0.95, 1.1))
            warp[:, 2] += rng.uniform(-2, 2, 2)
            source = frame[:, :: rng.choice((1, -1))].copy()
            cv2.warpAffine(source, warp, (SIDE, SIDE), frame, borderMode=cv2.BORDER_REFLECT)
        return (frames,)

    def losses(self, *batch: Tensor) -> Iterator[Tensor]:
        x = self.graph.normalise(batch[0])
        latent, rebuilt, again = self._generator(x)
        matching, critic_loss = critic_losses(self._critic, x, rebuilt)
        yield matching + _RECONSTRUCTION_WEIGHT * functional.l1_loss(rebuilt, x) + functional.mse_loss(again, latent)
        yield critic_loss


class LightPaperTraining(PaperTraining):
    light = True
