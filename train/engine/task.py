"""What the training loop asks of each kind of network."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn


class TrainingTask(ABC):
    """What is learnt, and from what. `network` holds every weight that training changes."""

    network: nn.Module
    optimisers: list[torch.optim.Optimizer]
    steps_per_epoch: float
    metric: str
    mixed_precision = True
    spare_cores = 0  # for making batches, where that is nearly as much work as learning from them
    # A small held-out set is noisy, so a later checkpoint wins unless it is worse than the best by more than this.
    tolerance = 0.01

    @abstractmethod
    def batch(self, rng: np.random.Generator, done: float) -> tuple[np.ndarray, ...]:
        """One batch; `done` runs from 0 to 1 over the training. May be called from several threads."""

    @abstractmethod
    def losses(self, *batch: Tensor) -> Iterator[Tensor]:
        """One loss for each of `turns`, which steps before the next loss is asked for."""

    @abstractmethod
    def validate(self) -> float:
        """The figure that picks the weights to keep; higher is better. With an infinite `tolerance` it picks none."""

    @property
    def turns(self) -> list[torch.optim.Optimizer]:
        return self.optimisers

    def schedule(self, done: float) -> None:
        """Set whatever changes over the training, before each step."""
        for group in (group for optimiser in self.optimisers for group in optimiser.param_groups):
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * self.rate(done)

    def rate(self, done: float) -> float:
        """The learning rate as a share of each optimiser's own: a short warm-up, then a cosine."""
        return min(1.0, 0.02 + done / 0.05) * (1 + math.cos(math.pi * done)) / 2
