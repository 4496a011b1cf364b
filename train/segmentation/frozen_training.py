"""Training a decoder on a frozen backbone that is too slow to run on every batch.

On a CPU, only some steps run the backbone, on one new augmented view. Batches are made of earlier views, kept on disk.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from runtime.metrics import Confusion
from train.augment.views import Views
from train.datasets.frame_cache import FrameCache
from train.networks.dino import LIMIT, fastest_type
from train.segmentation.graph import likeliest, normalise
from train.segmentation.networks.accurate import AccurateSegmenter
from train.segmentation.training import SegmentationTraining
from train.settings import Recipe

# A view costs the backbone about three steps of the decoder. A larger batch is slower for each view, since the
# allocator then maps its features afresh in every step.
_NEW_VIEW_CHANCE, _CPU_BATCH = 0.3, 4
_FEWEST_VIEWS, _KEPT_VIEWS = 16, 800  # about 1.3 MB each on disk at the default size
_ZERO = 128
_LEVELS = _ZERO / LIMIT  # features are kept as bytes, with this many levels to a unit


class FrozenBackboneTraining(SegmentationTraining):
    def __init__(
        self,
        whole: AccurateSegmenter,
        recipe: Recipe,
        views: Views,
        photos: int,
        held_out: dict[str, np.ndarray],
        directory: Path,
    ) -> None:
        super().__init__(whole.decoder, recipe, views, photos, held_out)
        self._device, self._directory = next(whole.parameters()).device, directory
        self._backbone = copy.deepcopy(whole.backbone).to(fastest_type(self._device)).eval()
        self._kept: list[FrameCache] = []  # the views' frames, labels and features
        self._count = 0
        self._held_out_features: list[np.ndarray] = []

    def batch(self, rng: np.random.Generator, done: float) -> tuple[np.ndarray, ...]:
        """New views, and on a CPU numbers from 0 to 1: one for whether to use the new view, and one for each pick."""
        if self._device.type == "cuda":
            return super().batch(rng, done)
        frame, labels = self._views.draw(rng, done)
        return frame[None], labels[None], rng.random(1 + _CPU_BATCH)

    def losses(self, *batch: Tensor) -> Iterator[Tensor]:
        if self._device.type == "cuda":
            frames, labels = batch
            features = self._features(frames)
        else:
            frames, labels, features = self._kept_batch(*batch)
        yield self._loss(self._decode(frames, features), labels)

    def _kept_batch(self, frame: Tensor, labels: Tensor, chances: Tensor) -> list[Tensor]:
        if self._count < _FEWEST_VIEWS or chances[0] < _NEW_VIEW_CHANCE:
            self._keep([part[0].numpy() for part in (frame, labels, self._features(frame))])
        slots = (chances[1:] * min(self._count, _KEPT_VIEWS)).long().tolist()
        return [torch.from_numpy(kept.stack(slots)) for kept in self._kept]

    @torch.no_grad()
    def confusion(self) -> Confusion:
        frames = torch.from_numpy(self._held_out["frames"]).to(self._device).split(1)
        if not self._held_out_features:
            self._held_out_features = [self._features(frame).cpu().numpy() for frame in frames]
        masks = []
        for frame, features in zip(frames, self._held_out_features, strict=True):
            logits = self._decode(frame, torch.from_numpy(features).to(self._device))
            masks.append(likeliest(logits, frame.shape[1:3]).byte().cpu().numpy())
        return Confusion(logits.shape[1]).add(self._held_out["labels"], np.concatenate(masks))

    @torch.no_grad()
    def _features(self, frames: Tensor) -> Tensor:
        """NHWC bytes."""
        features = self._backbone(normalise(frames)).permute(0, 2, 3, 1).float()
        return (features * _LEVELS + _ZERO).round().clamp(0, 255).byte().contiguous()

    def _decode(self, frames: Tensor, features: Tensor) -> Tensor:
        return self.network(normalise(frames), features.float().sub_(_ZERO).div_(_LEVELS).permute(0, 3, 1, 2))

    def _keep(self, view: list[np.ndarray]) -> None:
        self._kept = self._kept or [FrameCache(array.shape, self._directory) for array in view]
        for kept, array in zip(self._kept, view, strict=True):
            kept[self._count % _KEPT_VIEWS] = array
        self._count += 1
