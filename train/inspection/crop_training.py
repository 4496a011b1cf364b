"""What the inspectors that learn from crops share: their input size, their length and the scale of their score."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from runtime.folder import Manifest
from runtime.media.footage import subsample
from runtime.region import Region
from train.datasets.survey import input_size
from train.engine.loop import TrainingRun
from train.inspection.crops import BATCH, CROP
from train.inspection.frames import InspectionFrames
from train.inspection.graph import AnomalyGraph, TwoMapNetwork
from train.inspection.training import InspectionTraining
from train.settings import InspectorSettings

OFF_BELT_LOGIT = -100
_INPUT_PIXELS = 256 * 256
# These small networks gain nothing from more steps. On a belt there is more to learn to ignore.
_MINUTES, _EPOCHS, _STEPS, _BELT_STEPS = 8, 150, 3000, 6000
# Each anomaly map's spread on normal frames counts this much on the score's scale.
_GAINS = (0.1, 0.05)


class CropTraining(InspectionTraining):
    network_type: ClassVar[Callable[..., TwoMapNetwork]]  # takes the channels and the encoder's weights
    graph: AnomalyGraph
    spare_cores = 1

    def __init__(self, frames: InspectionFrames, run: TrainingRun, settings: InspectorSettings) -> None:
        super().__init__(frames, run, settings)
        self.network = type(self).network_type(frames.normal.shape[2], settings.encoder_weights)
        self.graph = AnomalyGraph(self.network, torch.from_numpy(frames.inside)).to(self.device)
        self.graph.to(memory_format=torch.channels_last)
        self.steps_per_epoch = math.ceil(len(frames.train) * frames.inside.size / CROP**2 / BATCH)

    @staticmethod
    def input_size(settings: InspectorSettings, width: float, height: float) -> tuple[int, int]:
        return settings.size or input_size(width, height, _INPUT_PIXELS)

    @classmethod
    def load_graph(cls, manifest: Manifest, weights: dict[str, Tensor] | None) -> AnomalyGraph:
        network = cls.network_type(manifest.channels)
        if weights:
            network.load_state_dict(weights)
        inside = torch.from_numpy(Region(manifest.region).mask(manifest.width, manifest.height))
        return AnomalyGraph(network, inside).eval()

    def default_length(self) -> tuple[float, int]:
        steps = _BELT_STEPS if self.frames.of_belt else _STEPS
        return _MINUTES, min(_EPOCHS, math.ceil(steps / self.steps_per_epoch))

    def validate(self) -> float:
        self._fit_scales(subsample(self.frames.held_out, 32))
        return super().validate()

    def finish(self) -> None:
        self._fit_scales(subsample(self.frames.held_out, 256))

    @torch.no_grad()
    def _fit_scales(self, indices: np.ndarray) -> None:
        frames = self.batches(self.frames.normal[index] for index in indices)
        both_maps = (torch.cat(self.graph.network.anomaly_maps(self.graph.normalise(frame)), 1) for frame in frames)
        peaks = torch.cat([self.graph.on_belt(maps, OFF_BELT_LOGIT).amax((2, 3)) for maps in both_maps])
        peaks = peaks.clamp(max=peaks.quantile(0.95, 0))  # a few frames with an object in them must not set the scale
        centres = peaks.median(0).values
        # The floors hold when there are few frames, or when they are all but the same.
        spreads = torch.maximum(peaks.std(0, correction=0), torch.stack([centres.new_tensor(0.5), 0.05 * centres[1]]))
        self.graph.network.centres.copy_(centres)
        self.graph.network.gains.copy_(spreads.new_tensor(_GAINS) / spreads)
