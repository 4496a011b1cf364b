"""Training one generator several classes of small pictures."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from runtime.media.footage import subsample
from train.datasets.frame_cache import FrameCache
from train.engine.task import TrainingTask
from train.generation.class_gan.network import ClassGenerator, class_critic, start_as_dcgan
from train.generation.pixels import patch_distance, to_signal
from train.settings import GeneratorSettings


@dataclass(frozen=True)
class Preset:
    width: int
    side: int
    batch: int
    iterations: int
    learning_rate: float


def class_preset(settings: GeneratorSettings) -> Preset:
    paper = settings.preset == "paper"
    if settings.arch == "acgan":
        return Preset(64, 128, 64, 20_000, 2e-4) if paper else Preset(16, 64, 8, 4000, 1e-3)
    return Preset(64, 64, 64, 1000, 1e-3) if paper else Preset(16, 64, 32, 1500, 1e-3)


class ClassGanTraining(TrainingTask):
    metric = "patch distance"
    tolerance = math.inf
    steps_per_epoch = 1

    def __init__(
        self, pictures: FrameCache, labels: np.ndarray, settings: GeneratorSettings, device: torch.device
    ) -> None:
        self._pictures, self._labels, self._device = pictures, labels, device
        self._preset, self._arch, self._paper = class_preset(settings), settings.arch, settings.preset == "paper"
        self._members = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
        side, _, channels = pictures.shape
        self.generator, self._critic = self._networks(len(self._members), channels, side)
        self.network = nn.ModuleDict({"critic": self._critic, "generator": self.generator})
        self.network.to(device).to(memory_format=torch.channels_last)
        self.optimisers = [
            torch.optim.Adam(part.parameters(), self._preset.learning_rate, (0.5, 0.999), fused=True)
            for part in (self._critic, self.generator)
        ]

    def _networks(self, classes: int, channels: int, side: int) -> tuple[nn.Module, nn.Module]:
        """The generator and the critic."""
        shape = self._arch, classes, channels, side, self._preset.width
        generator, critic = ClassGenerator(*shape), class_critic(*shape, pooled=self._paper)
        if self._arch != "gan":
            critic.apply(start_as_dcgan)
            generator.apply(start_as_dcgan)
        return generator, critic

    def _draw_labels(self, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(len(self._members), size=self._preset.batch)

    def rate(self, done: float) -> float:
        return 1.0 if self._paper else min(1.0, 2.5 * (1 - done))

    def batch(self, rng: np.random.Generator, done: float) -> tuple[np.ndarray, ...]:
        labels = self._draw_labels(rng)
        pictures = self._pictures.stack(rng.choice(self._members[label]) for label in labels)
        return pictures, labels, rng.integers(2**62, size=1)

    def _verdict(self, signal: Tensor, labels: Tensor, real: bool) -> Tensor:
        """The loss of calling `signal` real or fake, and for ACGAN of naming its class."""
        outputs, sign = self._critic(signal).float(), -1 if real else 1
        if self._arch == "acgan":
            return functional.softplus(sign * outputs[:, 0]).mean() + functional.cross_entropy(outputs[:, 1:], labels)
        return functional.softplus(sign * outputs.gather(1, labels[:, None])).mean()

    def losses(self, *batch: Tensor) -> Iterator[Tensor]:
        pictures, labels, seed = batch
        torch.manual_seed(int(seed))
        fake = self.generator(functional.one_hot(labels, len(self._members)).float())
        self._critic.requires_grad_(True)
        yield self._verdict(to_signal(pictures), labels, real=True) + self._verdict(fake.detach(), labels, real=False)
        self._critic.requires_grad_(False)
        yield self._verdict(fake, labels, real=True) + self.generator.latent.penalty()  # type: ignore[union-attr, operator]

    def validate(self) -> float:
        picks = subsample(np.arange(len(self._labels)), 64)
        weights = torch.eye(len(self._members), device=self._device)[self._labels[picks]]
        return float(patch_distance(to_signal(self._pictures.stack(picks)).to(self._device), self.generator(weights)))
