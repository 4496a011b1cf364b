"""What a camera does to a picture: the papers' noises, colour temperature, contrast and exposure."""

from __future__ import annotations

import cv2
import numpy as np

from train.augment.conditions import Change
from train.augment.fields import to_uint8


def gaussian_noise(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    return to_uint8(image + rng.standard_normal(image.shape, np.float32) * np.float32(8 * strength))


def uniform_noise(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    return to_uint8(image + (rng.random(image.shape, np.float32) - 0.5) * np.float32(24 * strength))


def poisson_noise(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    levels_per_photon = 0.05 + 0.5 * strength
    return to_uint8(rng.poisson(image / levels_per_photon) * levels_per_photon)


def salt_and_pepper(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    height, width = image.shape[:2]
    count = round(0.01 * strength * height * width)
    image = image.copy()
    image[rng.integers(height, size=count), rng.integers(width, size=count)] = 255 * rng.integers(2, size=(count, 1))
    return image


NOISES: dict[str, Change] = {
    change.__name__: change for change in (gaussian_noise, uniform_noise, poisson_noise, salt_and_pepper)
}


def tone(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """Exposure, gamma, contrast and colour temperature, through one look-up table."""
    gain, gamma, contrast, warmth = np.exp(strength * rng.uniform(-1, 1, 4) * (0.35, 0.2, 0.15, 0.08))
    levels = (0.4 + ((np.arange(256) / 255) ** gamma - 0.4) * contrast) * gain * 255
    balance = (1 / warmth, 1, warmth) if image.shape[2] == 3 else (1,)
    return cv2.LUT(image, to_uint8(levels[None, :, None] * balance)).reshape(image.shape)


def colour_cast(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """A drifting white balance, or the level or two by which video decoders differ."""
    gain, offset = strength * rng.uniform(-1, 1, (2, image.shape[2])) * [[0.05], [3]]
    return cv2.LUT(image, to_uint8(np.arange(256)[None, :, None] * (1 + gain) + offset)).reshape(image.shape)


def night_mode(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """Without colour, and with the sharpening that cameras add in poor light."""
    grey = image.mean(2, dtype=np.float32)
    grey += np.float32(1.5 * strength) * (grey - cv2.GaussianBlur(grey, (0, 0), rng.uniform(1, 4)))
    return np.repeat(to_uint8(grey)[..., None], image.shape[2], 2)


def defocus(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (5, 5), 0.3 + strength * rng.uniform(0.5, 0.9)).reshape(image.shape)


def compression(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, round(98 - 35 * strength)])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)).reshape(image.shape)
