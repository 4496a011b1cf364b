"""The training frames as the same scene may look on another day, for a model to know that scene by."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from train.augment.camera import colour_cast, compression, defocus, tone
from train.augment.conditions import dust, glare, low_light, mesh, motion_blur, water
from train.augment.fields import to_uint8
from train.datasets.frame_cache import FrameCache

_FRAMES = 600


def _dim(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """Low light as a large frame shows it, whose noise averages out when it is reduced."""
    return to_uint8(image * np.float32(0.15**strength))


# Each with its greatest strength. A frame gets one at most, since stacked changes would make any scene look familiar.
_AIR_AND_CAMERA = (dust, 1.0), (low_light, 1.0), (_dim, 1.0), (colour_cast, 1.0), (compression, 0.7), (defocus, 0.3)
_IN_FRONT_OF_THE_LENS = (glare, 1.0), (mesh, 1.0), (motion_blur, 1.0), (water, 1.0)


def scene_variants(frames: FrameCache, indices: np.ndarray, fixed_camera: bool = False) -> Iterator[np.ndarray]:
    """In the order of `indices`. An inspector's `fixed_camera` is not mirrored, and has nothing in front of it."""
    rng, changes = np.random.default_rng(0), _AIR_AND_CAMERA + (() if fixed_camera else _IN_FRONT_OF_THE_LENS)
    for index in indices[np.arange(_FRAMES) * len(indices) // _FRAMES]:
        mirrored = not fixed_camera and rng.random() < 0.5
        frame = tone(np.ascontiguousarray(frames[index][:, :: -1 if mirrored else 1]), rng, 0.7)
        change, strongest = changes[rng.integers(len(changes))]
        yield change(frame, rng, strongest * rng.random())
