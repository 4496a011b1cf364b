"""Training the default inspector."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from runtime.media.footage import subsample
from train.augment.camera import tone
from train.engine.loop import TrainingRun
from train.inspection.crop_training import OFF_BELT_LOGIT, CropTraining
from train.inspection.crops import Crops, cell_loss
from train.inspection.fast.network import AnomalyNetwork
from train.inspection.frames import InspectionFrames
from train.inspection.graph import relative_light
from train.settings import InspectorSettings

_LABELLED_FROM = 0.3  # of the training; a labelled anomaly says nothing of where it is, so the head must find it first
_LABELLED_WEIGHT = 0.25  # found by trial on held-out training frames
_MIXTURE_CELLS = 60_000


class FastInspectorTraining(CropTraining):
    network_type = AnomalyNetwork
    network: AnomalyNetwork

    def __init__(self, frames: InspectionFrames, run: TrainingRun, settings: InspectorSettings) -> None:
        if settings.encoder_weights == "none":
            run.say("Without pretrained weights the frozen encoder is random, and the inspector will be much weaker.")
        super().__init__(frames, run, settings)
        self._crops = Crops(frames)
        trainable = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        self.optimisers = [torch.optim.AdamW(trainable, 3e-3, weight_decay=0.02, fused=True)]
        self._fit_novelty()

    @torch.no_grad()
    def _fit_novelty(self) -> None:
        rng, normal = np.random.default_rng(0), self.frames.normal
        count = min(_MIXTURE_CELLS * 256 // self.frames.inside.size + 1, 4 * len(self.frames.train))
        indices = np.resize(subsample(self.frames.train, count), count)
        frames = (self._crops.add_nuisances(tone(normal[index], rng, 0.5), rng) for index in indices)
        features = (self.network.encoder(self.graph.normalise(batch))[-1] for batch in self.batches(frames))
        self.network.novelty.fit(torch.cat([feature[0].flatten(1).T.cpu() for feature in features]))

    def batch(self, rng: np.random.Generator, done: float) -> tuple[np.ndarray, ...]:
        crops = self._crops.batch(rng)
        if done < _LABELLED_FROM or not len(self.train_anomalies) or rng.random() < 0.5:
            return crops
        pair = (
            self.frames.normal[rng.choice(self.frames.train)],
            self.frames.anomalies[rng.choice(self.train_anomalies)],
        )
        return (*crops, np.stack([tone(frame, rng, 1.0) for frame in pair]))

    def losses(self, *batch: Tensor) -> Iterator[Tensor]:
        crops, light, inside, masks, _, *pair = batch
        x = relative_light(crops.float().permute(0, 3, 1, 2), light, inside)
        loss = cell_loss(self.network.logits(self.network.encoder(x)).float(), masks)
        if pair:
            whole = self.network.logits(self.network.encoder(self.graph.normalise(pair[0]))).float()
            normal, anomaly = self.graph.on_belt(whole, OFF_BELT_LOGIT).amax((1, 2, 3))
            loss = loss + _LABELLED_WEIGHT * (functional.softplus(normal) + functional.softplus(-anomaly))
        yield loss
