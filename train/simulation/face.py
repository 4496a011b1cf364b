"""A simulated longwall face: a seam with dirt bands between roof and floor, under a lamp."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from runtime.media.images import write_image
from runtime.media.video import VideoWriter
from train.augment import conditions
from train.augment.fields import clouds, spot, to_uint8

CLASSES = ("coal", "rock", "shadow")


class Face(NamedTuple):
    frame: np.ndarray  # BGR
    mask: np.ndarray  # indices into CLASSES
    roof: np.ndarray  # for each column, as a share of the height from the top; also under a shadow
    floor: np.ndarray


def seam_geometry(rng: np.random.Generator, width: int, height: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where the rock is, then the roof and the floor as `Face` has them."""

    def horizon(level: float) -> np.ndarray:
        return level + 0.025 * clouds(rng, width, 1, 4, 0) + 0.004 * clouds(rng, width, 1, 30, 0)

    depth = np.linspace(0, 1, height)[:, None] + rng.uniform(-0.08, 0.08) * np.linspace(-1, 1, width)
    roof, floor = horizon(rng.uniform(0.15, 0.35)), horizon(rng.uniform(0.7, 0.9))
    rock = (depth < roof) | (depth > floor)
    for _ in range(rng.integers(3)):
        rock |= np.abs(depth - roof - rng.uniform(0.2, 0.8) * (floor - roof)) < rng.uniform(0.006, 0.018)
    return rock, roof[0] - depth[0], floor[0] - depth[0]


def simulate_face(rng: np.random.Generator, width: int = 640, height: int = 360) -> Face:
    def noise(across: float, down: float | None = None) -> np.ndarray:
        return clouds(rng, width, height, across, down)

    rock, roof, floor = seam_geometry(rng, width, height)
    coal = 42 + 6 * noise(25) + 9 * noise(160) + 60 * np.clip(noise(220) - 1.6, 0, 1)
    strata = rng.uniform(85, 135) + 9 * noise(5, 45) + 6 * noise(30) + 3 * noise(200)
    surface = np.where(rock[..., None], strata[..., None] * (0.9, 0.98, 1.05), coal[..., None] * (1.04, 1, 0.98))
    lamp = 0.5 + 0.75 * spot(width, height, rng.uniform(0.2, 0.8) * width, height / 2, 0.4 * width)
    shade = np.clip(8 * (noise(3) - 1.15), 0, 1)
    light = lamp * (1 - 0.9 * shade) * rng.uniform(0.7, 1.2)
    frame = to_uint8(surface * light[..., None] + 1.5 * rng.standard_normal((height, width, 1)))
    for condition, chance in ((conditions.mesh, 0.4), (conditions.glare, 0.3)):
        if rng.random() < chance:
            frame = condition(frame, rng, rng.uniform(0.4, 0.8))
    return Face(frame, np.where(shade > 0.6, 2, rock).astype(np.uint8), roof, floor)


def write_faces(folder: Path, count: int, seed: int, width: int = 640, height: int = 360) -> None:
    """A data set of images/, masks/ and classes.txt."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        frame, mask, *_ = simulate_face(rng, width, height)
        write_image(folder / "images" / f"{index:03}.jpg", frame)
        write_image(folder / "masks" / f"{index:03}.png", mask)
    (folder / "classes.txt").write_text("\n".join(CLASSES) + "\n", encoding="utf-8")


def write_face_video(path: Path, seconds: float, seed: int, width: int = 640, height: int = 360) -> None:
    """A camera that travels along one face and its mirror image, so that the video can loop."""
    frame, count = simulate_face(np.random.default_rng(seed), width, height).frame, round(25 * seconds)
    face = np.hstack([frame, frame[:, ::-1], frame])
    with closing(VideoWriter(path, 25, quality=18)) as writer:
        for index in range(count):
            writer.write(face[:, 2 * width * index // count :][:, :width].copy())
