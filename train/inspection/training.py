"""What the inspectors' training tasks share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from runtime.folder import Manifest
from runtime.media.footage import subsample
from runtime.metrics import RocCurve
from train.augment.anomalies import add_anomaly
from train.engine.loop import TrainingRun
from train.engine.task import TrainingTask
from train.inspection.frames import MOST_FRAMES, InspectionFrames
from train.settings import InspectorSettings

_VALIDATION_FRAMES = 48


class InspectionTraining(TrainingTask):
    metric = "held-out AUROC"
    # Synthetic anomalies are only a stand-in for real ones, so they overrule the end of training only by a wide margin.
    tolerance = 0.05
    graph: nn.Module
    tries = 50  # of each test object
    most_ranked = MOST_FRAMES  # of the training frames, for the sheet of unusual ones

    def __init__(self, frames: InspectionFrames, run: TrainingRun, settings: InspectorSettings) -> None:
        self.frames, self.device = frames, run.processes.device
        # Every second labelled anomaly is kept back for the gate.
        self.train_anomalies, self.held_out_anomalies = (
            np.arange(len(frames.anomalies))[::2],
            np.arange(len(frames.anomalies))[1::2],
        )

    @staticmethod
    @abstractmethod
    def input_size(settings: InspectorSettings, width: float, height: float) -> tuple[int, int]:
        """The network's input for a belt region of this size."""

    @classmethod
    @abstractmethod
    def load_graph(cls, manifest: Manifest, weights: dict[str, Tensor] | None) -> nn.Module:
        """The trained network of a model folder, in torch; or without `weights`, an untrained one."""

    @abstractmethod
    def default_length(self) -> tuple[float | None, int]:
        """The minutes and the epochs. Training ends at whichever comes first."""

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

    def with_anomalies(self, indices: np.ndarray) -> list[np.ndarray]:
        rng, normal = np.random.default_rng(0), self.frames.normal
        donors = (normal[rng.choice(self.frames.train)] for _ in indices)
        return [add_anomaly(normal[index], next(donors), rng, self.frames.of_belt)[0] for index in indices]

    @cached_property
    def _checks(self) -> tuple[list[np.ndarray], np.ndarray]:
        held_out = subsample(self.frames.held_out, _VALIDATION_FRAMES)
        anomalies = [
            self.frames.anomalies[index] for index in subsample(self.held_out_anomalies, _VALIDATION_FRAMES)
        ] + self.with_anomalies(held_out)
        return [*self.frames.normal.stack(held_out), *anomalies], np.r_[
            np.zeros(len(held_out)), np.ones(len(anomalies))
        ]

    def validate(self) -> float:
        frames, anomalies = self._checks
        return RocCurve(self.scores(frames), anomalies).auroc
