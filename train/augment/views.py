"""Random views of labelled photos, for training a segmenter."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from runtime.frames import UNKNOWN
from train.augment.camera import NOISES, tone
from train.augment.conditions import CONDITIONS
from train.datasets.frame_cache import FrameCache

SCENE_SHARE = 0.4
# A class with under this share of the pixels, such as a rod, is too rare to be met by chance or to count in the loss.
_RARE_SHARE, _RARE_FOCUS, _GREATEST_WEIGHT = 0.01, 0.7, 10
_NOISES, _CONDITIONS = list(NOISES.values()), list(CONDITIONS.values())


class Views:
    """Frames at the network's size with labels at half of it, which is as fine as any network here resolves."""

    def __init__(
        self,
        frames: FrameCache,
        labels: FrameCache,
        indices: np.ndarray,
        shares: np.ndarray,
        mine: bool,
        scenes: Sequence[int] = (),
    ) -> None:
        self._scenes = scenes
        self._frames, self._labels, self._indices, self._mine = frames, labels, indices, mine
        self._appeal = np.zeros(UNKNOWN + 1)
        self._appeal[: len(shares)] = 1 / np.maximum(shares, _RARE_SHARE)
        self._is_rare = np.zeros(UNKNOWN + 1, np.uint8)
        self._is_rare[: len(shares)] = (shares > 0) & (shares < _RARE_SHARE)
        # For the loss: 1 for all but the rare classes.
        weights = np.sqrt(_RARE_SHARE / np.maximum(shares, 1e-9)).clip(1, _GREATEST_WEIGHT)
        self.class_weights = (weights if mine else np.ones_like(weights)).astype(np.float32)

    def draw(self, rng: np.random.Generator, done: float) -> tuple[np.ndarray, np.ndarray]:
        height, width, channels = self._frames.shape
        frame = np.empty((height + height % 2, width + width % 2, channels), np.uint8)
        labels = np.empty((len(frame) // 2, frame.shape[1] // 2), np.uint8)
        # Mosaics spend the pixels on rare classes. They thin out at the end, so that whole frames are what is known.
        pieces = 2 if self._mine and rng.random() < (0.75 if done < 0.85 else 0.3) else 1
        rows, columns = ([side * piece // pieces for piece in range(pieces + 1)] for side in labels.shape)
        for top, bottom in pairwise(rows):
            for left, right in pairwise(columns):
                view = self._view(rng, right - left, bottom - top, focus=pieces > 1)
                frame[2 * top : 2 * bottom, 2 * left : 2 * right], labels[top:bottom, left:right] = view
        if self._mine and rng.random() < 0.3:
            frame = _CONDITIONS[rng.integers(len(_CONDITIONS))](frame, rng, rng.uniform(0.2, 1))
        if rng.random() < (0.08 if self._mine else 0.4):
            frame = _NOISES[rng.integers(len(_NOISES))](frame, rng, rng.random())
        return frame[:height, :width], labels

    def _view(self, rng: np.random.Generator, width: int, height: int, focus: bool) -> tuple[np.ndarray, np.ndarray]:
        indices = self._scenes if self._scenes and rng.random() < SCENE_SHARE else self._indices
        index = indices[int(rng.integers(len(indices)))]
        frame, labels = self._frames[index], self._labels[index]
        zoom, aspect, turn, flip, *shift = rng.uniform(-1, 1, 6)
        cos, sin = np.cos(turn * 0.26), np.sin(turn * 0.26)
        scale = np.exp(0.3 * zoom + 0.15 * np.array([aspect, -aspect])) * (np.sign(flip), 1)
        linear = np.array([[cos, -sin], [sin, cos]]) * scale
        if focus:
            centre = self._point_of_interest(labels, rng) + np.multiply(shift, (width / 2, height / 2))
        else:
            centre = (0.5 + 0.15 * np.array(shift)) * labels.shape[::-1]
        warp = np.column_stack([linear, (width, height) - linear @ centre])
        frame = cv2.warpAffine(frame, warp, (2 * width, 2 * height), borderMode=cv2.BORDER_REFLECT)
        warp[:, 2] -= 0.5  # a label's centre lies between four of the frame's pixels
        labels = cv2.warpAffine(labels, warp / 2, (width, height), None, cv2.INTER_NEAREST, cv2.BORDER_REFLECT)
        return tone(frame.reshape(2 * height, 2 * width, -1), rng, 1.0), labels

    def _point_of_interest(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self._is_rare.any() and rng.random() < _RARE_FOCUS:
            rare = cv2.findNonZero(cv2.LUT(labels, self._is_rare))
            if rare is not None:
                return rare.reshape(-1, 2)[rng.integers(len(rare))]
        points = (rng.random((64, 2)) * labels.shape[::-1]).astype(int)
        appeal = self._appeal[labels[points[:, 1], points[:, 0]]].cumsum()
        return points[appeal.searchsorted(rng.random() * appeal[-1])]
