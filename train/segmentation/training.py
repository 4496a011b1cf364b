"""A segmenter's loss, batches and validation."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from runtime.frames import UNKNOWN
from runtime.metrics import Confusion
from train.augment.views import Views
from train.engine.task import TrainingTask
from train.segmentation.graph import SegmenterGraph, normalise
from train.settings import Recipe

_FEWEST_TO_PICK = 8  # fewer held-out photos favour a half-trained network by chance, so the last is kept


def segmentation_loss(logits: Tensor, labels: Tensor, dice: bool, weights: Tensor | float = 1) -> Tensor:
    """Cross-entropy, plus Dice so that a small class counts as much as a large one. `UNKNOWN` is left out.

    `weights` has one for each class's cross-entropy, as Cx1x1.
    """
    logits = functional.interpolate(logits.float().contiguous(), labels.shape[1:], mode="bilinear")
    truth = (labels[:, None] == torch.arange(logits.shape[1], device=labels.device).view(-1, 1, 1)).float()
    log_chances, labelled = logits.log_softmax(1), (labels != UNKNOWN)[:, None]
    loss = -(log_chances * truth * weights).sum() / labelled.sum().clamp(min=1)
    if dice:
        chances, over = log_chances.exp() * labelled, (0, 2, 3)
        loss = loss + 1 - ((2 * (chances * truth).sum(over) + 1) / (chances.sum(over) + truth.sum(over) + 1)).mean()
    return loss


class SegmentationTraining(TrainingTask):
    metric = "held-out mIoU"

    def __init__(
        self, network: nn.Module, recipe: Recipe, views: Views, photos: int, held_out: dict[str, np.ndarray]
    ) -> None:
        self.network, self._recipe, self._views, self._held_out = network, recipe, views, held_out
        options = {"weight_decay": 0.02, "fused": True} if recipe.optimiser == "AdamW" else {}
        self.optimisers = [
            getattr(torch.optim, recipe.optimiser)(network.parameters(), recipe.learning_rate, **options)
        ]
        self.steps_per_epoch = math.ceil(photos * recipe.growth / recipe.batch)
        if len(held_out["frames"]) < _FEWEST_TO_PICK:
            self.tolerance = math.inf

    def batch(self, rng: np.random.Generator, done: float) -> tuple[np.ndarray, ...]:
        views = [self._views.draw(rng, done) for _ in range(self._recipe.batch)]
        return tuple(np.stack(side) for side in zip(*views, strict=True))

    def losses(self, *batch: Tensor) -> Iterator[Tensor]:
        frames, labels = batch
        levels = self.network(normalise(frames))
        yield torch.stack([self._loss(logits, labels) for logits in levels]).mean()

    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        weights = torch.from_numpy(self._views.class_weights).to(logits.device).view(-1, 1, 1)
        return segmentation_loss(logits, labels, self._recipe.dice, weights)

    def validate(self) -> float:
        return self.confusion().miou

    @torch.no_grad()
    def confusion(self) -> Confusion:
        graph, device = SegmenterGraph(self.network), next(self.network.parameters()).device
        runs = [graph(frames.to(device)) for frames in torch.from_numpy(self._held_out["frames"]).split(8)]
        masks = torch.cat([mask for mask, _ in runs]).cpu().numpy()
        return Confusion(runs[0][1].shape[1]).add(self._held_out["labels"], masks)
