"""What the inspectors' lessons share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from train.augment.faults import add_fault
from train.inspection.frames import Frames
from train.loop import Lesson
from train.metrics import Ranking
from train.store import spread

_CHECKED = 48


class InspectionLesson(Lesson):
    figure = "held-out AUROC"
    # Made-up faults are only a stand-in for real ones, so they overrule the end of training only by a wide margin.
    tolerance = 0.05
    graph: nn.Module

    def __init__(self, frames: Frames, device: torch.device) -> None:
        self.frames, self.device = frames, device
        # Every second labelled fault is kept back for the gate.
        self.taught_faults, self.held_faults = np.arange(len(frames.faults))[::2], np.arange(len(frames.faults))[1::2]

    def finish(self) -> None:
        """Whatever is fitted after the last step."""

    def batches(self, frames: Iterable[np.ndarray]) -> Iterator[Tensor]:
        """One frame at a time, as the box will see them."""
        return (torch.from_numpy(frame[None]).to(self.device) for frame in frames)

    @torch.no_grad()
    def scores(self, frames: Iterable[np.ndarray]) -> np.ndarray:
        return np.array([float(self.graph(batch)[0]) for batch in self.batches(frames)])

    @torch.no_grad()
    def heat(self, frame: np.ndarray) -> np.ndarray:
        return self.graph(next(self.batches([frame])))[1][0].cpu().numpy()

    def with_faults(self, indices: np.ndarray) -> list[np.ndarray]:
        rng, normal = np.random.default_rng(0), self.frames.normal
        donors = (normal[rng.choice(self.frames.taught)] for _ in indices)
        return [add_fault(normal[index], next(donors), rng, self.frames.of_belt)[0] for index in indices]

    @cached_property
    def _checks(self) -> tuple[list[np.ndarray], np.ndarray]:
        held = spread(self.frames.held, _CHECKED)
        faults = [self.frames.faults[index] for index in spread(self.held_faults, _CHECKED)] + self.with_faults(held)
        return [*self.frames.normal.stack(held), *faults], np.r_[np.zeros(len(held)), np.ones(len(faults))]

    def validate(self) -> float:
        frames, faults = self._checks
        return Ranking(self.scores(frames), faults).auroc
