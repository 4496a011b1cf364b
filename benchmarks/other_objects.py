"""Drawn objects for scoring only, which share no code with the test objects or with the anomalies of training."""

from __future__ import annotations

import cv2
import numpy as np

# Each kind's length, as a share of the frame's width.
KINDS = {
    "nut": (0.02, 0.02),
    "bolt": (0.05, 0.09),
    "wrench": (0.12, 0.2),
    "plank": (0.25, 0.45),
    "rod": (0.35, 0.7),
    "wire": (0.25, 0.45),
    "bottle": (0.08, 0.13),
}
_SIDE = 400


def _draw(kind: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Colour and coverage on a square canvas, lying along x."""
    cover = np.zeros((_SIDE, _SIDE), np.uint8)
    y, x = np.mgrid[-200:200, -200:200].astype(np.float32)
    steel, rust = np.array([150, 145, 140]), np.array([45, 70, 125])
    colour = (steel if rng.random() < 0.65 else rust) * rng.uniform(0.75, 1.25)
    shading = np.ones_like(x)
    if kind == "nut":
        cv2.fillPoly(cover, [np.array(cv2.ellipse2Poly((200, 200), (198, 198), 0, 0, 360, 60))], (255,))
        cv2.circle(cover, (200, 200), 70, (0,), -1)
    elif kind == "bolt":
        cover[165:235], cover[130:270, :70] = 255, 255
        shading = (1.2 - (y / 90) ** 2) * (1 + 0.2 * np.sin(x / 3) * (x > 0))
    elif kind == "wrench":
        cover[180:220, 50:350] = 255
        for centre, jaw in ((50, np.s_[:55]), (350, np.s_[345:])):
            cv2.circle(cover, (centre, 200), 48, (255,), -1)
            cover[180:220, jaw] = 0
        shading = 1 + y / 250
    elif kind == "plank":
        cover[170:230] = 255
        colour = np.array([85, 125, 160]) * rng.uniform(0.7, 1.2)
        shading = 1 + 0.1 * np.sin(y / 1.6 + 2 * np.sin(x / 50))
    elif kind == "rod":
        cover[196:204] = 255
        shading = 1.15 - (y / 7) ** 2 + 0.1 * np.sin(x)
    elif kind == "wire":
        cover[np.abs(y - 45 * np.sin(x / rng.uniform(40, 90) + rng.uniform(0, 6))) < 3] = 255
    else:
        cover[140:260, :290], cover[175:225, 290:] = 255, 255
        colour = np.array([200, 150, 70]) * rng.uniform(0.7, 1.2)
        shading = 0.9 + 0.4 * np.exp(-(((y + 25) / 10) ** 2))
    return (np.maximum(shading, 0.3)[..., None] * colour).astype(np.float32), cover * np.float32(1 / 255)


def paste_object(
    frame: np.ndarray,
    kind: str,
    rng: np.random.Generator,
    across: tuple[float, float] = (0.1, 0.9),
    down: tuple[float, float] = (0.15, 0.85),
) -> tuple[np.ndarray, np.ndarray]:
    """A BGR frame with the object and its shadow, centred within those shares, and the object's 0/255 mask."""
    height, width = frame.shape[:2]
    side = max(3, round(rng.uniform(*KINDS[kind]) * width))
    colour, cover = (cv2.resize(layer, (side, side), interpolation=cv2.INTER_AREA) for layer in _draw(kind, rng))
    place = cv2.getRotationMatrix2D((side / 2, side / 2), rng.uniform(0, 360), 1)
    place[:, 2] += np.array([rng.uniform(*across) * width, rng.uniform(*down) * height]) - side / 2
    colour = cv2.warpAffine(colour, place, (width, height), borderMode=cv2.BORDER_REPLICATE)
    cover = cv2.warpAffine(cover, place, (width, height))
    drop = 1 + width // 400
    shadow = cv2.blur(np.roll(cover, (drop, drop), (0, 1)), (2 * drop + 1, 2 * drop + 1))
    lit = colour * np.clip(0.55 + frame.mean() / 250, 0.6, 1.1)
    scene = frame * (1 - 0.4 * shadow[..., None]) * (1 - cover[..., None]) + lit * cover[..., None]
    return np.clip(scene, 0, 255).astype(np.uint8), (cover > 0.3) * np.uint8(255)
