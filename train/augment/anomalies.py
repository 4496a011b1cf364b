"""Synthetic anomalies that teach the inspector what does not belong. They imitate no particular object."""

from __future__ import annotations

import cv2
import numpy as np

from train.augment.fields import blend, clouds, log_uniform

_SMALL_AREA = 400  # pixels


def add_anomaly(
    image: np.ndarray, donor: np.ndarray, rng: np.random.Generator, on_belt: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """`image` with one anomaly, and its float32 HxW mask. `donor` is another normal picture of the same shape.

    An anomaly `on_belt` is a solid thing: unlike a patch of light, it has sharp edges and may cast a shadow.
    """
    height, width = image.shape[:2]
    shapes = _BELT_SHAPES if on_belt else _SHAPES
    for _ in range(8):
        shape = shapes[rng.integers(len(shapes))](rng, width, height)
        x, y, w, h = cv2.boundingRect(shape)
        if w == 0:
            continue
        window = np.s_[max(y - 6, 0) : y + h + 6, max(x - 6, 0) : x + w + 6]
        area = np.count_nonzero(shape)
        softness = rng.uniform(0.3, 0.8) if on_belt or area < _SMALL_AREA or rng.random() < 0.6 else rng.uniform(1, 3)
        alpha = cv2.GaussianBlur(shape[window] * np.float32(1 / 255), (0, 0), softness)
        before = image[window]
        fills = _FILLS if not on_belt else _SMALL_BELT_FILLS if area < _SMALL_AREA else _LARGE_BELT_FILLS
        beneath = _with_shadow(before, alpha, rng) if on_belt and rng.random() < 0.35 else before
        after = blend(beneath, fills[rng.integers(len(fills))](before, donor, rng), alpha)
        # A change that nobody could see would teach the network to alarm on normal texture.
        change = np.abs(after.astype(np.int16) - before).max(2)[shape[window] > 127]
        if change.size and change.mean() > (0.05 + 0.8 / np.sqrt(area)) * (before.mean() + 15):
            image = image.copy()
            image[window] = after
            return image, shape * np.float32(1 / 255)
    return image, np.zeros((height, width), np.float32)


def _with_shadow(image: np.ndarray, alpha: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    shadow = np.roll(alpha, rng.integers(-2, 3, 2).tolist(), (0, 1))
    return blend(image, 0, shadow * np.float32(rng.uniform(0.1, 0.5)))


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


def _slit(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    """A thin line that runs roughly with one of the picture's axes, as a belt's own streaks do, but ends."""
    heading = np.pi / 2 * (rng.random() < 0.75) + rng.normal(0, rng.choice([0.03, 0.25]))
    headings = heading + rng.normal(0, rng.uniform(0, 0.25), 12)
    steps = np.c_[np.cos(headings), np.sin(headings)] * log_uniform(rng, 2, 10)
    path = np.cumsum(steps, 0) - steps.sum(0) / 2 + rng.random(2) * (width, height)
    canvas, thickness = np.zeros((height, width), np.uint8), round(log_uniform(rng, 0.7, 3.4))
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


def _camouflage(image: np.ndarray, donor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Nearly the colour of what it hides."""
    height, width = image.shape[:2]
    colour = (image.mean((0, 1)) + 5) * np.exp(log_uniform(rng, 0.1, 0.8) * rng.choice((-1, 1)))
    return np.clip(colour * (1 + rng.uniform(0, 0.15) * clouds(rng, width, height, 2, 2)[..., None]), 0, 255)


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
# On a belt, the small and the lengthwise are the hard ones.
_BELT_SHAPES = (*_SHAPES, _speck, _slit, _slit)
_SMALL_BELT_FILLS = (*_FILLS, _camouflage)
# A large stain, through which the belt shows, is what a shadow looks like.
_LARGE_BELT_FILLS = (_paint, _graft, _camouflage)
