"""Random patterns that the augmentations and the simulations are made of."""

from __future__ import annotations

import cv2
import numpy as np


def clouds(rng: np.random.Generator, width: int, height: int, across: float, down: float | None = None) -> np.ndarray:
    """Smooth float32 HxW noise of about unit variance, with `across` features to the width."""
    down = across * height / width if down is None else down
    coarse = rng.standard_normal((round(down) + 2, round(across) + 2), np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def spot(width: int, height: int, x: float, y: float, radius: float) -> np.ndarray:
    """A float32 HxW Gaussian that is 1 at (x, y)."""
    across = np.exp(-0.5 * ((np.arange(width, dtype=np.float32) - x) / radius) ** 2)
    down = np.exp(-0.5 * ((np.arange(height, dtype=np.float32) - y) / radius) ** 2)
    return np.outer(down, across).astype(np.float32)


def blend(image: np.ndarray, other: np.ndarray | float, alpha: np.ndarray) -> np.ndarray:
    """`other` where the HxW `alpha` is 1, and the HxWxC `image` where it is 0."""
    return to_uint8(image + (np.asarray(other, np.float32) - image) * alpha[..., None])


def to_uint8(image: np.ndarray) -> np.ndarray:
    return np.clip(image + np.float32(0.5), 0, 255).astype(np.uint8)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
