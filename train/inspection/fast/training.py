"""Training the default inspector."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import ClassVar

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from runtime.folder import Manifest
from runtime.media.footage import subsample
from runtime.region import Region
from train.augment.anomalies import add_anomaly
from train.augment.camera import colour_cast, compression, defocus, gaussian_noise, night_mode, tone
from train.augment.conditions import dust, glare, light_patch
from train.augment.fields import clouds, to_uint8
from train.datasets.survey import input_size
from train.engine.loop import TrainingRun
from train.inspection.fast.network import CELL, AnomalyGraph, AnomalyNetwork, relative_light
from train.inspection.frames import InspectionFrames
from train.inspection.training import InspectionTraining
from train.settings import InspectorSettings

_INPUT_PIXELS = 256 * 256
# The head is small, and gains nothing from more steps than these. On a belt there is more to learn to ignore.
_MINUTES, _EPOCHS, _STEPS, _BELT_STEPS = 8, 150, 3000, 6000
_CROP, _BATCH = 128, 16
_ANOMALIES_IN_A_CROP = (0, 1, 1, 2)  # equally likely
_LABELLED_FROM = 0.3  # of the training; a labelled anomaly says nothing of where it is, so the head must find it first
# The loss's weights were found by trial on held-out training frames.
_NORMAL_WEIGHT, _LABELLED_WEIGHT, _HARDEST_CELLS = 2, 0.25, 4
# A cell is anomalous, or too near to an anomaly to be normal, if this share of the anomaly's best cover is in it.
_ANOMALOUS_COVER, _NEAR_COVER = 0.3, 0.05
_LEAST_COVER = 0.04  # of a cell; anything smaller is not scaled up to count in full
_OFF_BELT_LOGIT = -100
_MIXTURE_CELLS = 60_000
# Each with its chance and its greatest strength.
_NUISANCES = (colour_cast, 0.8, 1), (defocus, 0.25, 1), (gaussian_noise, 0.12, 0.4), (compression, 0.25, 1)
# On a part under fixed lamps, such patches are the anomalies themselves.
_BELT_NUISANCES = (light_patch, 0.35, 1), (glare, 0.08, 0.6), (dust, 0.08, 0.5), (night_mode, 0.15, 1), *_NUISANCES
# Each anomaly map's spread on normal frames counts this much on the score's scale.
_GAINS = (0.1, 0.05)


class FastInspectorTraining(InspectionTraining):
    network_type: ClassVar[type[AnomalyNetwork]] = AnomalyNetwork
    network: AnomalyNetwork
    graph: AnomalyGraph
    spare_cores = 1

    def __init__(self, frames: InspectionFrames, run: TrainingRun, settings: InspectorSettings) -> None:
        super().__init__(frames, run, settings)
        if settings.encoder_weights == "none":
            run.say("Without pretrained weights the frozen encoder is random, and the inspector will be much weaker.")
        self._inside = frames.inside
        self.network = self.network_type(frames.normal.shape[2], settings.encoder_weights)
        self.graph = AnomalyGraph(self.network, torch.from_numpy(self._inside)).to(self.device)
        self.graph.to(memory_format=torch.channels_last)
        trainable = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        self.optimisers = [torch.optim.AdamW(trainable, 3e-3, weight_decay=0.02, fused=True)]
        self.steps_per_epoch = math.ceil(len(frames.train) * self._inside.size / _CROP**2 / _BATCH)
        self._fit_novelty()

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

    @torch.no_grad()
    def _fit_novelty(self) -> None:
        rng, normal = np.random.default_rng(0), self.frames.normal
        count = min(_MIXTURE_CELLS * 256 // self._inside.size + 1, 4 * len(self.frames.train))
        indices = np.resize(subsample(self.frames.train, count), count)
        frames = (self._add_nuisances(tone(normal[index], rng, 0.5), rng) for index in indices)
        features = (self.network.encoder(self.graph.normalise(batch))[-1] for batch in self.batches(frames))
        self.network.novelty.fit(torch.cat([feature[0].flatten(1).T.cpu() for feature in features]))

    def _add_nuisances(self, frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What must not alarm. It comes after the anomalies, so that they cannot be told by being crisper."""
        if rng.random() < 0.15:
            frame = to_uint8(frame * (1 + 0.1 * clouds(rng, frame.shape[1], frame.shape[0], 0))[..., None])
        for change, chance, most in _BELT_NUISANCES if self.frames.of_belt else _NUISANCES:
            if rng.random() < chance:
                frame = change(frame, rng, most * rng.random())
        return frame

    def _crop(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        frame, donor = (self.frames.normal[index] for index in rng.choice(self.frames.train, 2))
        frame, belt = tone(frame, rng, 1.5 if self.frames.of_belt else 1.0), self._inside
        if self.frames.of_belt and rng.random() < 0.6:
            frame, belt = _stretched(frame, belt, rng)
        light = np.float32(np.mean(cv2.mean(frame, belt)[: frame.shape[2]]))
        # Drawn past the edges and clipped, so that the frame's border is seen as often as its middle.
        spare = np.maximum(np.subtract(frame.shape[:2], _CROP), 0)
        top, left = np.clip(rng.integers(-_CROP // 4, spare + _CROP // 4 + 1), 0, spare)
        down, across = 2 * rng.integers(2, size=2) - 1
        window = np.s_[top : top + _CROP, left : left + _CROP]
        crop, inside = (np.ascontiguousarray(layer[window][::down, ::across]) for layer in (frame, belt))
        mask = np.zeros(inside.shape, np.float32)
        for _ in range(_ANOMALIES_IN_A_CROP[rng.integers(len(_ANOMALIES_IN_A_CROP))]):
            crop, added = add_anomaly(crop, donor, rng, self.frames.of_belt)
            mask = np.maximum(mask, added)
        return self._add_nuisances(crop, rng), light.reshape(1, 1, 1), inside[None], (mask * inside)[None]

    def batch(self, rng: np.random.Generator, done: float) -> tuple[np.ndarray, ...]:
        crops = tuple(np.stack(side) for side in zip(*(self._crop(rng) for _ in range(_BATCH)), strict=True))
        if done < _LABELLED_FROM or not len(self.train_anomalies) or rng.random() < 0.5:
            return crops
        pair = (
            self.frames.normal[rng.choice(self.frames.train)],
            self.frames.anomalies[rng.choice(self.train_anomalies)],
        )
        return (*crops, np.stack([tone(frame, rng, 1.0) for frame in pair]))

    def losses(self, *batch: Tensor) -> Iterator[Tensor]:
        crops, light, inside, masks, *pair = batch
        x = relative_light(crops.float().permute(0, 3, 1, 2), light, inside)
        logits = self.network.logits(self.network.encoder(x)).float()
        cover = functional.avg_pool2d(masks, CELL, ceil_mode=True)
        cover = cover / cover.amax((2, 3), keepdim=True).clamp(min=_LEAST_COVER)
        anomalous, near = cover > _ANOMALOUS_COVER, functional.max_pool2d(cover, 3, 1, 1) > _NEAR_COVER
        # Each anomaly counts once whatever its size, and a frame alarms by its worst cell, so those cells count extra.
        missed = (functional.softplus(-logits) * anomalous).sum((1, 2, 3)) / anomalous.sum((1, 2, 3)).clamp(min=1)
        false = (functional.softplus(logits) * ~near).flatten(1)
        loss = missed.mean() + _NORMAL_WEIGHT * false.mean() + false.topk(_HARDEST_CELLS, 1).values.mean()
        if pair:
            whole = self.network.logits(self.network.encoder(self.graph.normalise(pair[0]))).float()
            normal, anomaly = self.graph.on_belt(whole, _OFF_BELT_LOGIT).amax((1, 2, 3))
            loss = loss + _LABELLED_WEIGHT * (functional.softplus(normal) + functional.softplus(-anomaly))
        yield loss

    def validate(self) -> float:
        self._fit_scales(subsample(self.frames.held_out, 32))
        return super().validate()

    def finish(self) -> None:
        self._fit_scales(subsample(self.frames.held_out, 256))

    @torch.no_grad()
    def _fit_scales(self, indices: np.ndarray) -> None:
        frames = self.batches(self.frames.normal[index] for index in indices)
        both_maps = (torch.cat(self.network.anomaly_maps(self.graph.normalise(frame)), 1) for frame in frames)
        peaks = torch.cat([self.graph.on_belt(maps, _OFF_BELT_LOGIT).amax((2, 3)) for maps in both_maps])
        peaks = peaks.clamp(max=peaks.quantile(0.95, 0))  # a few frames with an object in them must not set the scale
        centres = peaks.median(0).values
        # The floors hold when there are few frames, or when they are all but the same.
        spreads = torch.maximum(peaks.std(0, correction=0), torch.stack([centres.new_tensor(0.5), 0.05 * centres[1]]))
        self.network.centres.copy_(centres)
        self.network.gains.copy_(spreads.new_tensor(_GAINS) / spreads)


def _stretched(frame: np.ndarray, inside: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """So that a few wet patches and scars stand for others of their kind. It never gets smaller than a crop."""
    sides = np.array(inside.shape[::-1])
    zoomed = np.maximum(sides * np.exp(rng.uniform(-0.3, 0.4, 2)), _CROP).astype(int)
    size = np.where(sides > _CROP, zoomed, sides).tolist()
    return np.atleast_3d(cv2.resize(frame, size)), cv2.resize(inside, size, interpolation=cv2.INTER_NEAREST)
