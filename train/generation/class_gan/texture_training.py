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
_SPECTRUM_WEIGHT = 0.5
_LEAST_POWER = 1e-6  # about the power of rounding to 8 bits
_SHIFTS = 8  # the critic's whole stride


class TextureGanTraining(ClassGanTraining):
    """The critic learns classes from real pictures alone. The generator also matches patches and spectra."""

    def _networks(self, classes: int, channels: int, side: int) -> tuple[nn.Module, nn.Module]:
        generator = TextureGenerator(classes, channels, side, self._preset.width)
        means = torch.stack([to_signal(self._pictures.stack(own[:64])).mean((0, 2, 3)) for own in self._members])
        generator.level.data.copy_(means.clamp(-0.97, 0.97).atanh())
        return generator, texture_critic(classes, channels, self._preset.width)

    def _draw_labels(self, rng: np.random.Generator) -> np.ndarray:
        chosen = rng.choice(len(self._members), _CLASSES_IN_A_BATCH, replace=len(self._members) < _CLASSES_IN_A_BATCH)
        return np.repeat(chosen, self._preset.batch // _CLASSES_IN_A_BATCH)

    def _judge(self, signal: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """How much each patch looks like a real one of its class, and the loss of naming the class."""
        # Cut at a random place, so that the critic's strides do not always fall on the same pixels.
        top, left = torch.randint(_SHIFTS, (2,)).tolist()
        cut = signal[..., top : top - _SHIFTS, left : left - _SHIFTS]
        shared, own, names = self._critic(cut).float().split([1, *[len(self._members)] * 2], 1)
        return shared[:, 0] + own[range(len(labels)), labels], functional.cross_entropy(names.mean((2, 3)), labels)

    def losses(self, *batch: Tensor) -> Iterator[Tensor]:
        pictures, labels, seed = batch
        torch.manual_seed(int(seed))
        real, fake = to_signal(pictures), self.generator(functional.one_hot(labels, len(self._members)).float())
        self._critic.requires_grad_(True)
        (of_real, misnamed), (of_fake, _) = self._judge(real, labels), self._judge(fake.detach(), labels)
        yield functional.softplus(-of_real).mean() + functional.softplus(of_fake).mean() + misnamed
        self._critic.requires_grad_(False)
        of_fake, misnamed = self._judge(fake, labels)
        by_class = map(_texture_distance, real.chunk(_CLASSES_IN_A_BATCH), fake.float().chunk(_CLASSES_IN_A_BATCH))
        yield functional.softplus(-of_fake).mean() + _CLASS_WEIGHT * misnamed + torch.stack(list(by_class)).mean()


def _texture_distance(real: Tensor, fake: Tensor) -> Tensor:
    """Between two batches of one class. Each spectrum meets its nearest on the other side, which keeps the variety."""
    shrink = functional.avg_pool2d
    patches = [patch_distance(shrink(real, zoom), shrink(fake, zoom)) for zoom in _PATCH_ZOOMS]
    pairs = (_log_spectra(fake)[:, None] - _log_spectra(real)).square().mean(2)
    return _PATCH_WEIGHT * torch.stack(patches).mean() + _SPECTRUM_WEIGHT * (pairs.amin(0) + pairs.amin(1)).mean()


def _log_spectra(signal: Tensor) -> Tensor:
    """Each picture's power, in squares of 4x4 frequencies."""
    window = torch.hann_window(signal.shape[2], device=signal.device)
    faded = (signal - signal.mean((2, 3), keepdim=True)) * window * window[:, None]
    power = torch.view_as_real(torch.fft.fft2(faded, norm="ortho")).square().sum(-1)
    return (functional.avg_pool2d(power, 4) + _LEAST_POWER).log().flatten(1)
