"""The simulated belt with a class for every pixel, and with what a segmenter is there to find."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from runtime.media.images import write_image
from runtime.sensitivity.pieces import Piece
from train.augment.fields import clouds, to_uint8
from train.simulation.belt import FPS, SimulatedBelt

CLASSES = ("background", "belt", "coal", "gangue", "lump", "plank", "rod", "tear", "person")
HAZARDS = ("person", "tear", "rod", "plank")
WIDTH_MM = 1270  # from edge to edge
_BELT, _COAL, _GANGUE = (CLASSES.index(name) for name in ("belt", "coal", "gangue"))
_PIECES = {"lump": Piece("lump", "grey"), "plank": Piece("plank", "bright"), "rod": Piece("rod", "bright")}
_PIECES["tear"] = Piece("rip", "dark")
_STONES = 60  # in each stretch of belt, when all that can be gangue is


class LabelledBelt(SimulatedBelt):
    """`labels` belongs to the frame that was given last. `gangue`, from 0 to 1, sets how stony new load is."""

    def __init__(self, seed: int, width: int = 640, height: int = 360) -> None:
        super().__init__(seed, width, height)
        self.gangue = 0.0
        self.labels = np.zeros((height, width), np.uint8)
        self._classes = np.empty((0, self._across), np.uint8)  # beside `_strip`

    def lay(self, name: str) -> None:
        """A lump or a hazard, just out of sight."""
        if name == "person":
            mask = self._paint_ahead(lambda ahead: _draw_person(ahead, self._rng))
        else:
            mask = self.put(_PIECES[name])
        self._classes[self._view :][: len(mask)][mask] = CLASSES.index(name)

    def skip(self, frames: int) -> None:
        super().skip(frames)
        self._classes = self._classes[len(self._classes) - len(self._strip) :]

    def labels_ahead(self) -> np.ndarray:
        """Those of the next frame."""
        self._extend(self._view)
        return cv2.remap(self._classes[: self._view], *self._maps, cv2.INTER_NEAREST) * self._on_belt

    def __next__(self) -> np.ndarray:
        self.labels = self.labels_ahead()
        return super().__next__()

    def _finish_stretch(self, stretch: np.ndarray, covered: np.ndarray) -> None:
        classes = np.where(covered, np.uint8(_COAL), np.uint8(_BELT))
        if self.gangue:
            length, across = stretch.shape
            stones = np.zeros_like(classes)
            for x, y, size, turn in self._rng.random((round(self.gangue * _STONES), 4)) * (across, length, 1, 180):
                axes = round(across * (0.03 + 0.04 * size)), round(across * (0.025 + 0.025 * size))
                cv2.ellipse(stones, (int(x), int(y)), axes, turn, 0, 360, (1,), cv2.FILLED)
            stony = (stones > 0) & covered
            stretch[stony] = to_uint8(88 + 7 * clouds(self._rng, across, length, 60))[stony]
            classes[stony] = _GANGUE
        self._classes = np.concatenate([self._classes, classes])


def _draw_person(ahead: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Lying along the belt, in dark clothes with reflective bands and a light helmet."""
    picture, mask, unit = ahead.copy(), np.zeros(ahead.shape[:2], np.uint8), ahead.shape[1]
    centre, turn = np.array([rng.uniform(0.35, 0.65), 1]) * unit, rng.uniform(-0.25, 0.25) + np.pi * rng.integers(2)
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])

    def limb(start: tuple[float, float], end: tuple[float, float], thickness: float, grey: float) -> None:
        ends = [np.rint(centre + rotation @ point * unit).astype(int).tolist() for point in (start, end)]
        for layer, value in ((picture, grey), (mask, 1)):
            cv2.line(layer, ends[0], ends[1], (value,), max(1, round(thickness * unit)))

    for side in (-1, 1):
        limb((0.07 * side, 0), (side * rng.uniform(0.07, 0.16), 0.62), 0.11, 30)
        limb((0.15 * side, -0.38), (side * rng.uniform(0.17, 0.28), 0), 0.07, 85)
    limb((0, -0.3), (0, -0.05), 0.28, 85)
    for along in (-0.28, -0.12):
        limb((-0.12, along), (0.12, along), 0.03, 190)
    limb((0, -0.54), (0, -0.53), 0.18, 150)
    return picture, mask > 0


def write_labelled_belt(
    folder: Path,
    count: int,
    seed: int,
    width: int = 640,
    height: int = 360,
    things: Sequence[str | None] = (None, "lump", *HAZARDS),
) -> None:
    """images/ and masks/ of a drifting belt. The pictures take turns to show one of `things`, or for None, nothing."""
    belt, rng = LabelledBelt(seed, width, height), np.random.default_rng(seed)
    classes = [name for name in CLASSES if name in (*CLASSES[: _GANGUE + 1], *things)]
    renumbered = np.array([classes.index(name) if name in classes else 0 for name in CLASSES], np.uint8)
    for index in range(count):
        belt.gangue, belt.drift = max(0, rng.uniform(-0.5, 1)), rng.uniform(-0.12, 0.12)
        belt.skip(2 * FPS)
        if thing := things[index % len(things)]:
            belt.lay(thing)
            _run_until_near(belt, thing, rng.uniform(0.45, 0.9))
        frame = next(belt)
        write_image(folder / "images" / f"{index:03}.jpg", frame)
        write_image(folder / "masks" / f"{index:03}.png", renumbered[belt.labels])
    (folder / "classes.txt").write_text("".join(f"{name}\n" for name in classes), encoding="utf-8")


def _run_until_near(belt: LabelledBelt, name: str, row: float) -> None:
    """Until the thing reaches `row`, a share of the picture's height."""
    for _ in range(2 * FPS):
        if (belt.labels_ahead()[round(row * len(belt.labels)) :] == CLASSES.index(name)).any():
            return
        belt.skip(1)
