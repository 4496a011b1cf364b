"""Made-up faults that teach the inspector what does not belong. They imitate no particular object."""

from __future__ import annotations

import cv2
import numpy as np

from train.augment.fields import blend, clouds, log_uniform


def add_fault(image: np.ndarray, donor: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """`image` with one fault, and the fault's float32 HxW mask. `donor` is another normal picture of the same shape."""
    height, width = image.shape[:2]
    for _ in range(8):
        shape = _SHAPES[rng.integers(len(_SHAPES))](rng, width, height)
        x, y, w, h = cv2.boundingRect(shape)
        if w == 0:
            continue
        window = np.s_[max(y - 6, 0) : y + h + 6, max(x - 6, 0) : x + w + 6]
        area = np.count_nonzero(shape)
        softness = rng.uniform(0.3, 0.8) if area < 400 or rng.random() < 0.6 else rng.uniform(1, 3)
        alpha = cv2.GaussianBlur(shape[window] * np.float32(1 / 255), (0, 0), softness)
        before = image[window]
        after = blend(before, _FILLS[rng.integers(len(_FILLS))](before, donor, rng), alpha)
        # A change that nobody could see would teach the network to alarm on normal texture.
        change = np.abs(after.astype(np.int16) - before).max(2)[shape[window] > 127]
        if change.size and change.mean() > (0.05 + 0.8 / np.sqrt(area)) * (before.mean() + 15):
            image = image.copy()
            image[window] = after
            return image, shape * np.float32(1 / 255)
    return image, np.zeros((height, width), np.float32)


def _outline(rng: np.random.Generator, width: int, height: int, radius: float, stretch: float) -> np.ndarray:
    angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(5, 14)))
    corners = np.c_[np.cos(angles) * stretch, np.sin(angles)] * radius * rng.uniform(0.7, 1.3, (len(angles), 1))
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 180), 1)[:, :2]
    corners = corners @ turn + rng.random(2) * (width, height)
    return cv2.fillPoly(np.zeros((height, width), np.uint8), [(corners * 16).astype(np.int32)], (255,), cv2.LINE_AA, 4)


def _speck(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    return _outline(rng, width, height, log_uniform(rng, 1.2, 5), rng.uniform(1, 2))


def _lump(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    return _outline(rng, width, height, log_uniform(rng, 4, 30), log_uniform(rng, 1, 4))


def _strand(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    headings = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, rng.choice([0, 0.1, 0.4]), 12))
    steps = np.c_[np.cos(headings), np.sin(headings)] * log_uniform(rng, 1.5, 14)
    path = np.cumsum(steps, 0) - steps.sum(0) / 2 + rng.random(2) * (width, height)
    thickness = round(log_uniform(rng, 0.7, 6))
    canvas = np.zeros((height, width), np.uint8)
    return cv2.polylines(canvas, [(path * 16).astype(np.int32)], False, (255,), thickness, cv2.LINE_AA, 4)


def _sheet(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    if rng.random() < 0.5:
        return (clouds(rng, width, height, rng.uniform(1, 4), rng.uniform(1, 4)) > 1.1) * np.uint8(255)
    angle = rng.uniform(0, 180) if rng.random() < 0.6 else 90 * rng.integers(2) + rng.normal(0, 3)
    box = (rng.uniform(0, width), rng.uniform(0, height)), (log_uniform(rng, 20, 300), log_uniform(rng, 5, 70)), angle
    corners = cv2.boxPoints(box).astype(np.int32)
    return cv2.fillPoly(np.zeros((height, width), np.uint8), [corners], (255,), cv2.LINE_AA)


def _paint(image: np.ndarray, donor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width, channels = image.shape
    colour = rng.uniform(0, 255) + rng.normal(0, rng.choice([4, 20, 60]), channels)
    grain = clouds(rng, width, height, width / log_uniform(rng, 1.5, 40), height / log_uniform(rng, 1.5, 40))
    return np.clip(colour * (1 + rng.uniform(0, 0.25) * grain[..., None]), 0, 255)


def _stain(image: np.ndarray, donor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    depth = log_uniform(rng, 0.1, 1.2) * (-1 if rng.random() < 0.65 else 0.7)
    return np.minimum(image * np.exp(depth + rng.normal(0, 0.05, image.shape[2])).astype(np.float32), 255)


def _graft(image: np.ndarray, donor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = image.shape[:2]
    centre = rng.random(2) * donor.shape[1::-1]
    warp = cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(0, 360), log_uniform(rng, 0.4, 3))
    warp[:, 2] += np.array([width, height]) / 2 - centre
    patch = cv2.warpAffine(donor, warp, (width, height), borderMode=cv2.BORDER_REFLECT).reshape(image.shape)
    return _stain(patch[..., rng.permutation(image.shape[2])], donor, rng)


def _roughen(image: np.ndarray, donor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = image.shape[:2]
    grain = clouds(rng, width, height, width / log_uniform(rng, 1, 8), height / log_uniform(rng, 1, 8))
    return _stain(image, donor, rng) * (1 + rng.uniform(0.05, 0.3) * grain[..., None])


_SHAPES = (_speck, _lump, _strand, _sheet)
_FILLS = (_paint, _stain, _graft, _roughen)
