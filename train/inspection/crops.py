"""Crops of normal frames with synthetic anomalies in them, and the loss of a network that looks for those."""

from __future__ import annotations

import copy
from typing import NamedTuple

import cv2
import numpy as np
from torch import Tensor
from torch.nn import functional

from train.augment.anomalies import add_anomaly
from train.augment.camera import colour_cast, compression, defocus, gaussian_noise, night_mode, tone
from train.augment.conditions import dust, glare, light_patch
from train.augment.fields import clouds, to_uint8
from train.inspection.frames import InspectionFrames
from train.inspection.graph import CELL

CROP, BATCH = 128, 16
_ANOMALIES_IN_A_CROP = (0, 1, 1, 2)  # equally likely
# Each with its chance and its greatest strength.
_NUISANCES = (colour_cast, 0.8, 1), (defocus, 0.25, 1), (gaussian_noise, 0.12, 0.4), (compression, 0.25, 1)
# On a part under fixed lamps, such patches are the anomalies themselves.
_BELT_NUISANCES = (light_patch, 0.35, 1), (glare, 0.08, 0.6), (dust, 0.08, 0.5), (night_mode, 0.15, 1), *_NUISANCES
_NORMAL_WEIGHT, _HARDEST_CELLS = 2, 4  # found by trial on held-out training frames
# A cell is anomalous, or too near to an anomaly to be normal, if this share of the anomaly's best cover is in it.
_ANOMALOUS_COVER, _NEAR_COVER = 0.3, 0.05
_LEAST_COVER = 0.04  # of a cell; anything smaller is not scaled up to count in full


class Crop(NamedTuple):
    picture: np.ndarray  # HxWxC
    light: np.ndarray  # 1x1x1, the mean of the whole frame's belt
    inside: np.ndarray  # 1xHxW, the belt region
    mask: np.ndarray  # 1xHxW, the anomalies
    clean: np.ndarray  # the picture without the anomalies, if that was asked for


class Crops:
    def __init__(self, frames: InspectionFrames, with_clean: bool = False) -> None:
        self._frames, self._inside, self._with_clean = frames, frames.inside, with_clean

    def batch(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Each field of `Crop`, stacked."""
        return tuple(np.stack(field) for field in zip(*(self._crop(rng) for _ in range(BATCH)), strict=True))

    def add_nuisances(self, frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What must not alarm. It comes after the anomalies, so that they cannot be told by being crisper."""
        if rng.random() < 0.15:
            frame = to_uint8(frame * (1 + 0.1 * clouds(rng, frame.shape[1], frame.shape[0], 0))[..., None])
        for change, chance, most in _BELT_NUISANCES if self._frames.of_belt else _NUISANCES:
            if rng.random() < chance:
                frame = change(frame, rng, most * rng.random())
        return frame

    def _crop(self, rng: np.random.Generator) -> Crop:
        frames = self._frames
        frame, donor = (frames.normal[index] for index in rng.choice(frames.train, 2))
        frame, belt = tone(frame, rng, 1.5 if frames.of_belt else 1.0), self._inside
        if frames.of_belt and rng.random() < 0.6:
            frame, belt = _stretched(frame, belt, rng)
        light = np.float32(np.mean(cv2.mean(frame, belt)[: frame.shape[2]]))
        # Drawn past the edges and clipped, so that the frame's border is seen as often as its middle.
        spare = np.maximum(np.subtract(frame.shape[:2], CROP), 0)
        top, left = np.clip(rng.integers(-CROP // 4, spare + CROP // 4 + 1), 0, spare)
        down, across = 2 * rng.integers(2, size=2) - 1
        window = np.s_[top : top + CROP, left : left + CROP]
        clean, inside = (np.ascontiguousarray(layer[window][::down, ::across]) for layer in (frame, belt))
        picture, mask = clean, np.zeros(inside.shape, np.float32)
        for _ in range(_ANOMALIES_IN_A_CROP[rng.integers(len(_ANOMALIES_IN_A_CROP))]):
            picture, added = add_anomaly(picture, donor, rng, frames.of_belt)
            mask = np.maximum(mask, added)
        # A copy of the generator gives both the same nuisances.
        clean = self.add_nuisances(clean, copy.deepcopy(rng)) if self._with_clean else np.empty(0, np.uint8)
        return Crop(
            self.add_nuisances(picture, rng), light.reshape(1, 1, 1), inside[None], (mask * inside)[None], clean
        )


def _stretched(frame: np.ndarray, inside: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """So that a few wet patches and scars stand for others of their kind. It never gets smaller than a crop."""
    sides = np.array(inside.shape[::-1])
    zoomed = np.maximum(sides * np.exp(rng.uniform(-0.3, 0.4, 2)), CROP).astype(int)
    size = np.where(sides > CROP, zoomed, sides).tolist()
    return np.atleast_3d(cv2.resize(frame, size)), cv2.resize(inside, size, interpolation=cv2.INTER_NEAREST)


def cell_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Each anomaly counts once whatever its size, and a frame alarms by its worst cell, so those cells count extra."""
    cover = functional.avg_pool2d(masks, CELL, ceil_mode=True)
    cover = cover / cover.amax((2, 3), keepdim=True).clamp(min=_LEAST_COVER)
    anomalous, near = cover > _ANOMALOUS_COVER, functional.max_pool2d(cover, 3, 1, 1) > _NEAR_COVER
    missed = (functional.softplus(-logits) * anomalous).sum((1, 2, 3)) / anomalous.sum((1, 2, 3)).clamp(min=1)
    false = (functional.softplus(logits) * ~near).flatten(1)
    return missed.mean() + _NORMAL_WEIGHT * false.mean() + false.topk(_HARDEST_CELLS, 1).values.mean()
