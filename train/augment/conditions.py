"""What a mine does to a picture. Each takes a strength from 0 to 1, and looks the same at any picture size."""

from __future__ import annotations

from collections.abc import Callable

import cv2
import numpy as np

from train.augment.fields import blend, clouds, log_uniform, spot, to_uint8

Change = Callable[[np.ndarray, np.random.Generator, float], np.ndarray]


def dust(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    height, width = image.shape[:2]
    haze = np.clip(strength * (0.6 + 0.1 * clouds(rng, width, height, 3)), 0, 0.9)
    return blend(image, rng.uniform(110, 190), haze)


def glare(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    height, width = image.shape[:2]
    lamp = spot(width, height, rng.uniform(0, width), rng.uniform(0, height), rng.uniform(0.05, 0.15) * width)
    return blend(image, 255, strength * lamp)


def light_patch(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """A shadow, a sunbeam or a lens's flare: large, with soft edges, and the surface still shows through it."""
    height, width = image.shape[:2]
    corners = (rng.uniform(-0.4, 1.4, (rng.integers(3, 6), 2)) * (width, height)).astype(np.int32)
    patch = cv2.fillConvexPoly(np.zeros((height, width), np.float32), cv2.convexHull(corners), (1.0,))
    edge = round(log_uniform(rng, 0.015, 0.3) * width) | 1
    patch = cv2.blur(cv2.blur(patch, (edge, edge)), (3, 3))[..., None] * np.float32(strength)
    tint = np.exp(rng.normal(0, 0.15, image.shape[2])).astype(np.float32)
    if rng.random() < 0.5:
        return to_uint8(image * (1 + np.float32(rng.uniform(-0.45, 0.6)) * tint * patch))
    return to_uint8(image + np.float32(rng.uniform(10, 80)) * tint * patch)


def low_light(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    noise = rng.standard_normal((*image.shape[:2], 1), np.float32) * np.float32(2.5 * strength)
    return to_uint8(image * np.float32(0.2**strength) + noise)


def motion_blur(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    reach = max(1, round(0.012 * strength * image.shape[1]))
    angle = rng.uniform(0, np.pi)
    step = np.rint(reach * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    kernel = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
    cv2.line(kernel, (reach - step).tolist(), (reach + step).tolist(), (1.0,))
    return cv2.filter2D(image, -1, kernel / kernel.sum()).reshape(image.shape)


def water(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    height, width = image.shape[:2]
    drops = np.clip(4 * (clouds(rng, width, height, 12) - 1.8 + strength), 0, 1)
    smear = cv2.blur(image, (1 + width // 30, 1 + width // 30)).reshape(image.shape)
    return blend(image, smear * np.float32(1.1), drops)


def mesh(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    height, width = image.shape[:2]
    pitch, angle = rng.uniform(0.05, 0.12) * width, rng.uniform(0, np.pi / 2)
    wires = np.zeros((height, width), np.uint8)
    centre, reach = np.array([width, height]) / 2, float(np.hypot(width, height)) / 2
    for turn in (angle, angle + np.pi / 2):
        along, normal = np.array([np.cos(turn), np.sin(turn)]), np.array([-np.sin(turn), np.cos(turn)])
        for offset in np.arange(-reach, reach, pitch):
            start, end = ((centre + offset * normal + side * reach * along).astype(int).tolist() for side in (-1, 1))
            cv2.line(wires, start, end, (255,), max(1, round(width / 350)), cv2.LINE_AA)
    return blend(image, rng.uniform(30, 200), wires * np.float32(strength / 255))


CONDITIONS: dict[str, Change] = {
    change.__name__: change for change in (dust, glare, low_light, motion_blur, water, mesh)
}
