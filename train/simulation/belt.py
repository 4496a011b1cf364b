"""A simulated underground belt camera: a grey view along a streaked, scarred belt with a changing load of coal."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from runtime.media.images import write_image
from runtime.media.video import VideoWriter
from runtime.region import Region
from runtime.sensitivity.pieces import KINDS, TONES, BeltPainter, Piece, draw_on_frame
from train.augment.fields import clouds, spot, to_uint8

FPS = 25
REGION = ((0.38, 1 / 3), (0.62, 1 / 3), (0.86, 1.0), (0.14, 1.0))
# Lengths along the belt are in belt widths. With a belt of 1.2 m, it runs at 3 m/s and comes round every 8 s.
_SPEED, _LOOP, _STRETCH = 2.5, 20, 2
_SCARS = 4
_MOTION_BLUR = 0.012
_BELT_SEED = 0  # every simulation shows the same belt and the same roadway


class SimulatedBelt:
    """Endless BGR frames, whose load never repeats. `harsh` means deep scars, and flare and dust at times."""

    def __init__(self, seed: int, width: int = 640, height: int = 360, harsh: bool = False) -> None:
        self.empty = False  # from now on it carries nothing
        self._rng, self._harsh, self._size = np.random.default_rng(seed), harsh, (width, height)
        self._across = round((REGION[2][0] - REGION[3][0]) * width)  # pixels to a belt width, seen from above
        self._rubber, self._roadway = _rubber(self._across, harsh), _roadway(width, height)
        self.drift = 0
        self._view = math.ceil(self._maps[1].max()) + 2
        self._lamp = 0.55 + 1.1 * spot(width, height, width / 2, 1.1 * height, 0.3 * width)
        self._grain = 1.5 * self._rng.standard_normal((2 * height, width), np.float32)
        self._phases = self._rng.uniform(0, 1000, 4)
        self._strip = np.empty((0, self._across), np.uint8)  # the belt from the camera onwards, seen from above
        self._made, self._load, self._index = int(self._rng.integers(len(self._rubber))), self._rng.random(), 0

    @property
    def seconds(self) -> float:
        return self._index / FPS

    @property
    def drift(self) -> float:
        """To the right, in belt widths."""
        return self._drift

    @drift.setter
    def drift(self, widths: float) -> None:
        self._drift = widths
        self._maps, self._on_belt = _perspective(*self._size, self._across, widths)

    def put(self, piece: Piece) -> np.ndarray:
        """Lay a test object on the belt just out of sight. It has passed the camera 1.5 s later."""
        return self._paint_ahead(lambda ahead: BeltPainter(Region(), *ahead.shape[1::-1]).draw(ahead, piece, self._rng))

    def _paint_ahead(self, paint: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """`paint` gives the next stretch of belt with a thing on it, and the thing's mask, which is passed on."""
        self._extend(self._view + _STRETCH * self._across)
        ahead = self._strip[self._view :][: _STRETCH * self._across, :, None]
        ahead[:], mask = paint(ahead)
        return mask

    def gouge(self) -> None:
        """Give the belt a new, bright scar beside the load, which returns with each revolution."""
        _scar(self._rubber, self._rng, lane=0.1, grey=125)

    def skip(self, frames: int) -> None:
        rows = frames * round(_SPEED * self._across / FPS)
        self._extend(rows)
        self._strip, self._index = self._strip[rows:], self._index + frames

    def __iter__(self) -> SimulatedBelt:
        return self

    def __next__(self) -> np.ndarray:
        (width, height), seconds = self._size, self.seconds
        self._extend(self._view)
        scene = cv2.copyTo(
            cv2.remap(self._strip[: self._view], *self._maps, cv2.INTER_LINEAR), self._on_belt, self._roadway.copy()
        )
        exposure = 1 + 0.2 * math.sin(self._phases[0] + seconds / 3) + self._rng.normal(0, 0.01)
        light = scene * (self._lamp * np.float32(exposure))
        if self._harsh:
            light = self._with_flare_and_dust(light, seconds)
        frame = cv2.convertScaleAbs(light + self._grain[self._rng.integers(height) :][:height])
        cv2.putText(frame, f"{seconds:08.1f}", (4, height // 14), 0, width / 1200, (255,))
        self.skip(1)
        return cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR)

    def _with_flare_and_dust(self, light: np.ndarray, seconds: float) -> np.ndarray:
        width, height = self._size
        # Each is there for a quarter of the time, and the flare comes back in another place.
        flare, dust = (
            max(0, 3.4 * math.sin(self._phases[i] + seconds / period) - 2.4) for i, period in ((1, 7), (2, 11))
        )
        if flare:
            x, y = 0.5 + 0.2 * math.sin(self._phases[3] + seconds / 53), 0.7 + 0.2 * math.sin(seconds / 71)
            light += np.float32(90 * flare) * spot(width, height, x * width, y * height, 0.06 * width)
        if dust:
            x = (0.5 + 0.4 * math.sin(seconds)) * width
            light += (110 - light) * (np.float32(0.35 * dust) * spot(width, height, x, height / 2, 0.4 * width))
        return light

    def _extend(self, rows: int) -> None:
        while len(self._strip) < rows:
            length = _STRETCH * self._across
            rubber = self._rubber.take(np.arange(self._made, self._made + length), axis=0, mode="wrap")
            # About a third of the time it runs empty.
            after = -0.5 if self.empty else self._rng.uniform(-0.5, 1)
            load = np.linspace(self._load, after, length, dtype=np.float32)
            stretch, covered = _loaded(rubber, load, self._rng)
            self._finish_stretch(stretch, covered)
            stretch = cv2.blur(stretch, (1, max(1, round(_MOTION_BLUR * self._across))))
            self._strip, self._made, self._load = np.concatenate([self._strip, stretch]), self._made + length, after

    def _finish_stretch(self, stretch: np.ndarray, covered: np.ndarray) -> None:
        """For a subclass to draw more on a new stretch of belt, whose load is `covered`."""


def _perspective(
    width: int, height: int, across: int, drift: float
) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    """For each pixel of the frame, where it lies on the belt seen from above, and whether it does."""
    (far_left, top), _, _, (near_left, _) = REGION
    y, x = np.indices((height, width), np.float32)
    nearness = (y / (height - 1) - top) / (1 - top)
    belt_width = np.maximum(1 - 2 * (far_left + (near_left - far_left) * nearness), 1e-3) * width
    columns = ((x - width / 2) / belt_width + 0.5 - drift) * across
    rows = np.cumsum((across / belt_width)[::-1] ** 2, 0)[::-1]
    on_belt = (nearness > -0.05) & (np.abs(columns / across - 0.5) < 0.53)
    maps = np.clip(columns, 0, across - 1).astype(np.float32), (rows * on_belt).astype(np.float32)
    return maps, on_belt.view(np.uint8)


def _rubber(across: int, deep_scars: bool) -> np.ndarray:
    rng, length = np.random.default_rng(_BELT_SEED), _LOOP * across
    streaks = 4 * clouds(rng, across, length // 2, 60, _LOOP / 4) + 4 * clouds(rng, across, length // 2, 9, 1)
    rubber = to_uint8(62 + np.concatenate([streaks, streaks[::-1]]))  # mirrored, so that its ends meet
    for _ in range(_SCARS):
        _scar(rubber, rng, lane=rng.uniform(0.1, 0.9), grey=rng.choice([48.0, 78.0] if deep_scars else [57.0, 68.0]))
    return rubber


def _scar(rubber: np.ndarray, rng: np.random.Generator, lane: float, grey: float) -> None:
    across = rubber.shape[1]
    centre, axes = (round(lane * across), int(rng.integers(across, len(rubber) - across))), (across // 16, across // 6)
    start = rng.uniform(0, 360)
    cv2.ellipse(rubber, centre, axes, 0, start, start + 130, (float(grey),), max(1, across // 110), cv2.LINE_AA)


def _loaded(rubber: np.ndarray, load: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A ridge of fine coal down the middle, as wide as each row's `load` says, with a few small lumps; and its mask."""
    length, across = rubber.shape
    coal = to_uint8(46 + 5 * clouds(rng, across, length, 110) + 3 * clouds(rng, across, length, 25))
    for x, y, size in rng.random((40, 3)) * (across, length, 1):
        axes = (np.array([1, rng.uniform(0.6, 1)]) * across * (0.006 + 0.016 * size**3)).astype(int).tolist()
        cv2.ellipse(coal, (int(x), int(y)), axes, rng.uniform(0, 180), 0, 360, (rng.uniform(36, 62),), -1, cv2.LINE_AA)
    # The ridge's edge is ragged, but smooth where one stretch joins the next.
    ragged = 0.03 * clouds(rng, across, length, 12) * np.sin(np.linspace(0, np.pi, length, dtype=np.float32))[:, None]
    off_centre = np.abs(np.linspace(-1, 1, across, dtype=np.float32)) + ragged
    cover = np.clip(12 * (0.7 * load[:, None] - off_centre), 0, 1)
    return cv2.blendLinear(coal, rubber, cover, 1 - cover), cover > 0.5


def _roadway(width: int, height: int) -> np.ndarray:
    """Rough walls, and the belt's idlers shining in the lamp."""
    rng = np.random.default_rng(_BELT_SEED)
    roadway = to_uint8(55 + 10 * clouds(rng, width, height, 60) + 12 * clouds(rng, width, height, 12))
    (far_left, top), _, _, (near_left, _) = REGION
    for nearness in (0.05, 0.2, 0.45, 0.85):
        edge, y = far_left + (near_left - far_left) * nearness, (top + (1 - top) * nearness) * height
        size = (0.5 - edge) * width
        for x, side in ((edge * width, -1), ((1 - edge) * width, 1)):
            ends = (round(x), round(y)), (round(x + side * 0.3 * size), round(y - 0.15 * size))
            cv2.line(roadway, *ends, (230,), max(1, round(0.08 * size)), cv2.LINE_AA)
    return roadway


def belt_frames(seed: int, width: int = 640, height: int = 360, step: int = 1) -> Iterator[np.ndarray]:
    """Every `step`-th frame of normal running."""
    belt = SimulatedBelt(seed, width, height)
    for frame in belt:
        yield frame
        belt.skip(step - 1)


def write_belt_video(
    path: Path,
    seconds: float,
    seed: int,
    width: int = 640,
    height: int = 360,
    objects: Mapping[float, Piece] | None = None,
    harsh: bool = False,
) -> None:
    """Normal running, but for `objects`, which come into view within a second of their times."""
    path.parent.mkdir(parents=True, exist_ok=True)
    belt, due = SimulatedBelt(seed, width, height, harsh), {round(at * FPS): one for at, one in (objects or {}).items()}
    with closing(VideoWriter(path, FPS, quality=18)) as writer:
        for index, frame in enumerate(islice(belt, round(seconds * FPS))):
            if index in due:
                belt.put(due[index])
            writer.write(frame)


def write_belt_test(folder: Path, normal: int, each_kind: int, seed: int, width: int = 640, height: int = 360) -> None:
    """test/ and ground_truth/ in the MVTec layout, from frames that share no load."""
    rng, frames, region = np.random.default_rng(seed), belt_frames(seed, width, height, step=FPS), Region(REGION)
    for index in range(normal):
        write_image(folder / "test" / "good" / f"{index:04}.png", next(frames))
    for kind in KINDS:
        for index in range(each_kind):
            frame, mask = draw_on_frame(next(frames), region, Piece(kind, TONES[index % len(TONES)]), rng)
            write_image(folder / "test" / kind / f"{index:03}.png", frame)
            write_image(folder / "ground_truth" / kind / f"{index:03}_mask.png", mask * np.uint8(255))
