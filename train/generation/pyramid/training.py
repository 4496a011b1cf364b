"""Training a pyramid the texture of one picture, or of several patches of one material."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from train.engine.task import TrainingTask
from train.generation.pixels import patch_distance, to_signal
from train.generation.pyramid.guided import GuidedPyramid
from train.generation.pyramid.network import FramedPyramid, Pyramid, patch_critic
from train.generation.pyramid.sources import SourceImage
from train.generation.pyramid.stages import RECEPTIVE_FIELD, stage_iterations, stage_scales, stage_sizes
from train.settings import GeneratorSettings

_WINDOW = (1, 0.1, 0.01)  # the learning rates of the newest stages
_PENALTY = 0.1


@dataclass(frozen=True)
class Preset:
    width: int
    iterations: int
    learning_rate: float
    critic_steps: int
    reconstruction: float
    crop: int | None = None  # learn from crops of this side, with a guided pyramid
    crops: int = 1
    patches: float = 0  # the weight of the patch distance, which needs no critic and so leads early on
    noise: float = 0.1  # times the reconstruction's RMSE


PRESETS = {
    "paper": Preset(64, 2000, 5e-4, 3, 10),
    "default": Preset(32, 1200, 1e-3, 1, 10, crop=48, crops=2, patches=3, noise=1),
}


class PyramidTraining(TrainingTask):
    metric = "patch distance"
    tolerance = math.inf
    mixed_precision = False  # the gradient penalty overflows in FP16

    def __init__(self, sources: Sequence[SourceImage], settings: GeneratorSettings, device: torch.device) -> None:
        self._preset = preset = PRESETS[settings.preset]
        channels, short_side = sources[0].picture.shape[2], min(min(source.masked.shape) for source in sources)
        self.scales = stage_scales(settings.arch, short_side, settings.stages)
        self._levels = [_levels(source, self.scales, device) for source in sources]
        layouts, shape = [levels[0][:, :-1] for levels in self._levels], (preset.width, settings.stages)
        self.generator: Pyramid = GuidedPyramid(layouts, *shape) if preset.crop else FramedPyramid(channels, *shape)
        self._critic = patch_critic(channels, preset.width)
        self.network = nn.ModuleDict({"generator": self.generator, "critic": self._critic})
        self.network.register_buffer("stage", torch.tensor(0))
        self.network.to(device).to(memory_format=torch.channels_last)
        parts = (self.generator.head, *self.generator.stages, self.generator.tail)
        self.optimisers = [
            torch.optim.Adam(groups, betas=(0.5, 0.999), fused=True)
            for groups in ([{"params": self._critic.parameters()}], [{"params": part.parameters()} for part in parts])
        ]
        shares = np.array(stage_iterations(settings.arch, settings.stages))
        self.steps_per_epoch = float(shares.sum())
        if not settings.epochs and not preset.crop:  # the run is shared out by time, and large stages are slower
            shares *= np.square(self.scales)
        self._ends = np.r_[0, shares.cumsum() / shares.sum()]

    @property
    def turns(self) -> list[torch.optim.Optimizer]:
        return [self.optimisers[0]] * self._preset.critic_steps + [self.optimisers[1]]

    @property
    def _stage(self) -> int:
        return int(self.network.get_buffer("stage"))

    def schedule(self, done: float) -> None:
        stage = int(np.searchsorted(self._ends[1:-1], done + 1e-9))
        self.grow_to(stage)
        through = (done - self._ends[stage]) / (self._ends[stage + 1] - self._ends[stage])
        rate = self._preset.learning_rate * (1 if through < 0.8 else 0.1)
        window = [dict(enumerate(_WINDOW)).get(stage - number, 0) for number in range(len(self.scales))]
        groups = [group for optimiser in self.optimisers for group in optimiser.param_groups]
        for group, share in zip(groups, (1, window[0], *window, 1), strict=True):  # critic, head, stages, tail
            group["lr"] = rate * share
            for parameter in group["params"]:
                parameter.requires_grad_(share > 0)

    @torch.no_grad()
    def grow_to(self, stage: int) -> None:
        for new in range(self._stage + 1, stage + 1):
            self.generator.stages[new].load_state_dict(self.generator.stages[new - 1].state_dict())
            if self._preset.crop:  # it starts as a small correction, so that what was learnt is not lost
                for parameter in self.generator.stages[new][-1].parameters():  # type: ignore[index]
                    parameter *= 0.1
            levels = self._levels[0]
            rebuilt = self.generator.reconstruct(levels[0][:, :-1], [level.shape[2:] for level in levels[: new + 1]])
            error = functional.mse_loss(rebuilt, levels[new][:, :-1]).sqrt()
            self.generator.noise_levels[new] = self._preset.noise * error
            self.network.get_buffer("stage").fill_(new)
            for optimiser in self.optimisers:
                optimiser.state.clear()

    def batch(self, rng: np.random.Generator, done: float) -> tuple[np.ndarray, ...]:
        return (rng.integers(2**62, size=1),)

    def _real(self) -> tuple[Tensor, Tensor, Tensor, list[tuple[int, int]]]:
        """Real pictures at this stage, which of their pixels count, the same at stage 0, and each stage's size."""
        stage, crop = self._stage, self._preset.crop
        if not crop:
            levels = self._levels[0][: stage + 1]
            sizes = [(level.shape[2], level.shape[3]) for level in levels]
            return levels[-1][:, :-1], levels[-1][:, -1:], levels[0][:, :-1], sizes
        height, width = (min(crop, *(own[stage].shape[axis] for own in self._levels)) for axis in (2, 3))
        crops = []
        for number in torch.randint(len(self._levels), (self._preset.crops,)):
            level = self._levels[number][stage]
            top, left = (torch.randint(spare + 1, ()) for spare in (level.shape[2] - height, level.shape[3] - width))
            crops.append(level[..., top : top + height, left : left + width])
        real = torch.cat(crops)
        sizes = stage_sizes([scale / self.scales[stage] for scale in self.scales[: stage + 1]], height, width)
        coarsest = functional.interpolate(real[:, :-1], sizes[0], mode="bilinear", antialias=True)
        return real[:, :-1], real[:, -1:], coarsest, sizes

    def losses(self, *batch: Tensor) -> Iterator[Tensor]:
        torch.manual_seed(int(batch[0]))
        real, counts, coarsest, sizes = self._real()
        # A patch counts only if no pixel of it is masked.
        clear = -functional.max_pool2d(-counts, RECEPTIVE_FIELD, 1) if counts.min() < 1 else real.new_ones(1)
        for turn in reversed(range(self._preset.critic_steps)):
            with torch.set_grad_enabled(turn == 0):
                fake = self.generator.sample(sizes, coarsest)
            between = torch.lerp(real, fake.detach(), torch.rand(len(real), 1, 1, 1, device=real.device))
            (slope,) = torch.autograd.grad(self._critic(between.requires_grad_()).sum(), between, create_graph=True)
            gap = (self._critic(fake.detach()) - self._critic(real)) * clear
            yield gap.mean() / clear.mean().clamp(min=0.1) + _PENALTY * (slope.norm(dim=1) - 1).square().mean()
        self._critic.requires_grad_(False)
        missed = (self.generator.reconstruct(coarsest, sizes) - real).square() * counts
        loss = self._preset.reconstruction * missed.mean() - self._critic(fake).mean()
        if self._preset.patches and counts.min() == 1:
            loss = loss + self._preset.patches * patch_distance(real, fake)
        yield loss

    def validate(self) -> float:
        levels = self._levels[0][: self._stage + 1]
        return float(patch_distance(levels[-1][:, :-1], self.generator.sample([level.shape[2:] for level in levels])))


def _levels(source: SourceImage, scales: list[float], device: torch.device) -> list[Tensor]:
    """The picture at each stage, with a last channel that is 1 where a pixel counts."""
    levels = []
    for height, width in stage_sizes(scales, *source.masked.shape):
        picture, masked = (
            np.atleast_3d(cv2.resize(layer, (width, height), interpolation=cv2.INTER_AREA))[None]
            for layer in (source.picture, source.masked * np.uint8(255))
        )
        levels.append(torch.cat([to_signal(picture), (to_signal(masked) == -1).float()], 1).to(device))
    return levels
