"""A simulated conveyor seen from above: a moving load of lumps under changing light, a walkway and a clock."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from train.augment.fields import clouds, spot, to_uint8
from train.readers.images import write_image
from train.readers.video import VideoWriter
from train.simulation.objects import KINDS, paste_object

FPS = 25
REGION = ((0.2, 0.0), (0.8, 0.0), (0.8, 1.0), (0.2, 1.0))


def belt_frames(seed: int, width: int = 640, height: int = 360, step: int = 1) -> Iterator[np.ndarray]:
    """Normal BGR frames without end; the load never repeats. `step` takes every step-th frame."""
    rng = np.random.default_rng(seed)
    left, right = round(REGION[0][0] * width), round(REGION[1][0] * width)
    scene = np.repeat(70 + 8 * clouds(np.random.default_rng(0), width, height, 40)[..., None], 3, 2)
    lamp = (0.6 + 0.6 * spot(width, height, width / 2, height / 2, 0.35 * width))[..., None]
    grain = 1.5 * rng.standard_normal((2 * height, width, 1), np.float32)
    travel, phase, index = step * max(1, height // 24), rng.uniform(0, 100), 0
    load = np.empty((0, right - left, 3), np.float32)
    while True:
        while len(load) < height + travel:
            load = np.concatenate([load, _stretch(rng, right - left, 4 * height)])
        scene[:, left:right], load = load[:height], load[travel:]
        seconds = index / FPS
        light = np.float32(1 + 0.25 * np.sin(phase + seconds / 3) + rng.normal(0, 0.02))
        frame = to_uint8(scene * lamp * light + grain[rng.integers(height) :][:height])
        walker = round(0.9 * width), round(seconds * 0.2 % 2 * height)
        cv2.circle(frame, walker, width // 25, (0, 140, 255), -1)
        cv2.putText(frame, f"{seconds:08.2f}", (4, height // 14), 0, width / 1200, (255, 255, 255))
        yield frame
        index += step


def _stretch(rng: np.random.Generator, width: int, length: int) -> np.ndarray:
    belt = to_uint8(np.repeat(38 + 3 * clouds(rng, width, length, 50, 3)[..., None], 3, 2))
    for _ in range(round(rng.uniform(80, 420) * length / width)):
        radius = width * min(0.008 + rng.exponential(0.014), 0.07)
        centre = np.array([np.clip(rng.normal(0.5, 0.17), 0.06, 0.94) * width, rng.uniform(0, length)])
        angles = np.linspace(0, 2 * np.pi, 7)[:-1] + rng.uniform(-0.4, 0.4, 6) + rng.uniform(0, 1)
        corners = centre + radius * rng.uniform(0.7, 1.2, (6, 1)) * np.c_[np.cos(angles), np.sin(angles)]
        cv2.fillPoly(belt, [(corners + radius / 5).astype(np.int32)], (16, 16, 16), cv2.LINE_AA)
        tone = rng.uniform(75, 105) if rng.random() < 0.06 else rng.uniform(40, 70)
        peak = centre + rng.normal(0, radius / 5, 2)
        for first, second, angle in zip(corners, np.roll(corners, 1, 0), angles, strict=True):
            facet = np.array([first, second, peak], np.int32)
            cv2.fillPoly(belt, [facet], (float(tone * (1 - 0.3 * np.cos(angle - 1))),) * 3, cv2.LINE_AA)
    return belt * (1 + 0.08 * clouds(rng, width, length, width / 2.5))[..., None]


def write_belt_video(
    path: Path, seconds: float, seed: int, width: int = 640, height: int = 360, plank_at: float | None = None
) -> None:
    """Normal running; with `plank_at`, a plank is in view for half a second from that time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(VideoWriter(path, FPS, quality=18)) as writer:
        for index, frame in enumerate(islice(belt_frames(seed, width, height), round(seconds * FPS))):
            if plank_at is not None and 0 <= (since := index / FPS - plank_at) < 0.5:
                down = (0.8 - 1.2 * since,) * 2
                frame = paste_object(frame, "plank", np.random.default_rng(seed), (0.45, 0.55), down)[0]
            writer.write(frame)


def write_belt_test(folder: Path, normal: int, each_kind: int, seed: int, width: int = 640, height: int = 360) -> None:
    """test/ and ground_truth/ in the MVTec layout, from frames that share no load."""
    rng, frames = np.random.default_rng(seed), belt_frames(seed, width, height, step=FPS)
    for index in range(normal):
        write_image(folder / "test" / "good" / f"{index:04}.png", next(frames))
    for kind in KINDS:
        for index in range(each_kind):
            frame, mask = paste_object(next(frames), kind, rng, across=(0.27, 0.73))
            write_image(folder / "test" / kind / f"{index:03}.png", frame)
            write_image(folder / "ground_truth" / kind / f"{index:03}_mask.png", mask)
