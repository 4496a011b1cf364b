"""Training the default ACGAN."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from train.generation.class_gan.texture_network import TextureGenerator, texture_critic
from train.generation.class_gan.training import ClassGanTraining
from train.generation.pixels import patch_distance, to_signal

_CLASSES_IN_A_BATCH = 2
_CLASS_WEIGHT = 0.1  # in the generator's loss; with more, it draws only the easiest picture of each class
_PATCH_WEIGHT, _PATCH_ZOOMS = 10, (1, 2, 4)


class TextureGanTraining(ClassGanTraining):
    """The critic learns classes from real pictures alone. The generator also matches each class's patches."""

    def _networks(self, classes: int, channels: int, side: int) -> tuple[nn.Module, nn.Module]:
        generator = TextureGenerator(classes, channels, side, self._preset.width)
        means = torch.stack([to_signal(self._pictures.stack(own[:64])).mean((0, 2, 3)) for own in self._members])
        generator.level.data.copy_(means.clamp(-0.97, 0.97).atanh())
        return generator, texture_critic(classes, channels, self._preset.width)

    def _draw_labels(self, rng: np.random.Generator) -> np.ndarray:
        chosen = rng.choice(len(self._members), _CLASSES_IN_A_BATCH, replace=len(self._members) < _CLASSES_IN_A_BATCH)
        return np.repeat(chosen, self._preset.batch // _CLASSES_IN_A_BATCH)

    def _judge(self, signal: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """How real each patch looks, and the loss of naming the class."""
        outputs = self._critic(signal).float()
        return outputs[:, 0], functional.cross_entropy(outputs[:, 1:].mean((2, 3)), labels)

    def losses(self, *batch: Tensor) -> Iterator[Tensor]:
        pictures, labels, seed = batch
        torch.manual_seed(int(seed))
        real, fake = to_signal(pictures), self.generator(functional.one_hot(labels, len(self._members)).float())
        self._critic.requires_grad_(True)
        (of_real, misnamed), (of_fake, _) = self._judge(real, labels), self._judge(fake.detach(), labels)
        yield functional.softplus(-of_real).mean() + functional.softplus(of_fake).mean() + misnamed
        self._critic.requires_grad_(False)
        of_fake, misnamed = self._judge(fake, labels)
        distances = [
            patch_distance(functional.avg_pool2d(own_real, zoom), functional.avg_pool2d(own_fake, zoom))
            for own_real, own_fake in zip(
                *(side.float().chunk(_CLASSES_IN_A_BATCH) for side in (real, fake)), strict=True
            )
            for zoom in _PATCH_ZOOMS
        ]
        loss = functional.softplus(-of_fake).mean() + _CLASS_WEIGHT * misnamed
        yield loss + _PATCH_WEIGHT * torch.stack(distances).mean()
