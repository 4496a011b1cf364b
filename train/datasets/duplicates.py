"""Telling near-duplicate frames, and splitting a set so that neighbours stay together."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from runtime.frames import prepare

# The correlation above which two thumbnails show the same thing.
_ALIKE = 0.985


def thumbnail(frame: np.ndarray) -> np.ndarray:
    """A unit vector of the frame's detail. Light and the plain backdrop that all frames share drop out."""
    small = prepare(frame, np.empty((48, 48, 1), np.uint8))[..., 0].astype(np.float32)
    detail = (small - cv2.GaussianBlur(small, (0, 0), 2)).ravel()
    return detail / (np.linalg.norm(detail) + 1e-3)


def alike(thumbnails: np.ndarray, other: np.ndarray) -> np.ndarray:
    return thumbnails @ other > _ALIKE


def hold_out(groups: np.ndarray, share: float, runs: int = 5) -> np.ndarray:
    """A boolean pick of about `share` of the frames, in runs spread over the set, that never parts a group.

    `groups` numbers each frame's group in order of first appearance; it needs two groups at least.
    """
    count = int(groups.max()) + 1
    wanted = min(max(1, round(count * share)), count - 1)
    runs = min(runs, wanted)
    picked = np.zeros(count, bool)
    for run, members in enumerate(np.array_split(np.arange(wanted), runs)):
        start = (2 * run + 1) * count // (2 * runs) - len(members) // 2
        picked[start : start + len(members)] = True
    return picked[groups]


def group_neighbours(thumbnails: np.ndarray, longest: int) -> np.ndarray:
    """Group numbers that join each frame to the one before when they are alike, up to `longest` in a row."""
    groups, length = np.zeros(len(thumbnails), int), 1
    for index in range(1, len(thumbnails)):
        joined = length < longest and alike(thumbnails[index - 1], thumbnails[index])
        groups[index], length = groups[index - 1] + (not joined), length + 1 if joined else 1
    return groups


def group_pictures(paths: list[Path], frames: Iterable[np.ndarray]) -> np.ndarray:
    """By folder, or by the name's part before its first `_`, when that gives several groups; else by likeness."""
    for keys in ([path.parent for path in paths], [(path.parent, path.stem.split("_")[0]) for path in paths]):
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        groups = np.array([numbers[key] for key in keys])
        if 5 <= len(numbers) <= len(paths) / 1.5 and np.bincount(groups).max() <= len(paths) / 3:
            return groups
    return group_neighbours(np.stack([thumbnail(frame) for frame in frames]), max(1, len(paths) // 10))
