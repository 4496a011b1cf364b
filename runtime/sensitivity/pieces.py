"""The standard test objects, drawn on a picture of a belt. As with a metal detector's test pieces, an inspector's
sensitivity is stated as the ones that it catches. They share no code with the anomalies that train its network.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from runtime.belt_plane import BeltPlane
from runtime.region import Region
from runtime.sensitivity.optics import CLEAR_VIEW, Optics

# A shape takes coordinates along and across the object, in belt widths, and gives where it is and its shading there.
Shape = Callable[[np.ndarray, np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]


class Kind(NamedTuple):
    length: float  # as shares of the belt's width
    thickness: float
    height: float  # which sets its shadow
    shape: Shape


def _nut(along: np.ndarray, across: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    hexagon = np.maximum(np.abs(across), 0.866 * np.abs(along) + 0.5 * np.abs(across)) < 0.5
    return hexagon & (np.hypot(along, across) > 0.2), 0.2 * along


def _bolt(along: np.ndarray, across: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    half_width = np.where(along < -0.35, 0.9, 0.5)
    return np.abs(across) < half_width, _cylinder(across / half_width) + 0.08 * np.sin(120 * along) * (along > 0)


def _rod(along: np.ndarray, across: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    return np.abs(across) < 0.5, _cylinder(2 * across)


def _wire(along: np.ndarray, across: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    bend = rng.uniform(2, 6) * np.sin(rng.uniform(4, 9) * along + rng.uniform(0, 2 * np.pi))
    return np.abs(across - bend) < 0.55, np.zeros_like(along)


def _plank(along: np.ndarray, across: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    return np.abs(across) < 0.5, 0.06 * np.sin(rng.uniform(15, 30) * across + 2 * np.sin(7 * along))


def _plate(along: np.ndarray, across: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    return (np.abs(across) < 0.5) & (along + across < rng.uniform(0.6, 1)), 0.1 * along


def _lump(along: np.ndarray, across: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A block with six faces, each lit by where it points."""
    angles = np.arange(6) * np.pi / 3 + rng.uniform(-0.3, 0.3, 6)
    reach = np.stack([(along * math.cos(one) + across * math.sin(one)) / rng.uniform(0.4, 0.5) for one in angles])
    outermost = reach.max(0)
    return outermost < 1, np.where(outermost > 0.4, 0.25 * np.cos(angles)[reach.argmax(0)], 0.05)


def _rip(along: np.ndarray, across: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    ragged = sum(2 / turns * np.sin(turns * along + rng.uniform(0, 2 * np.pi)) for turns in (7, 23, 53))
    return np.abs(across - ragged) < 0.6 * (1 - (2 * along) ** 4), np.zeros_like(along)


def _cylinder(offset: np.ndarray) -> np.ndarray:
    return 0.15 - 0.45 * offset**2


# Smallest first. On a 1.2 m belt the nut is 30 mm across, and the rod is an 18 mm roof bolt.
KINDS = {
    "nut": Kind(0.025, 0.025, 0.006, _nut),
    "bolt": Kind(0.09, 0.015, 0.006, _bolt),
    "wire": Kind(0.3, 0.006, 0.003, _wire),
    "rip": Kind(0.4, 0.01, 0, _rip),
    "rod": Kind(0.35, 0.015, 0.006, _rod),
    "plate": Kind(0.18, 0.13, 0.005, _plate),
    "plank": Kind(0.45, 0.08, 0.01, _plank),
    "lump": Kind(0.28, 0.25, 0.02, _lump),
}
TONES = ("dark", "bright", "grey")
# Every object passes the near part of the view, where the belt is at least this share of its widest.
_NEAR_SHARE = 0.7
_LONGEST_MOTION_BLUR = 0.02  # of the belt's width
_SHADOW_DEPTH = 0.3
_FINEST_SAMPLING = 700  # samples to a belt's width, which puts four across the wire


class Piece(NamedTuple):
    kind: str
    tone: str

    def __str__(self) -> str:
        return f"{self.tone} {self.kind}"


PIECES = tuple(Piece(kind, tone) for kind in KINDS for tone in TONES)


class BeltPainter:
    """Draws in perspective, on pictures of `region`'s box at this size."""

    def __init__(self, region: Region, width: int, height: int) -> None:
        self.plane = plane = BeltPlane(region, width, height)
        self._frame_width = width / region.extent[0]
        self._near_rows = np.flatnonzero(plane.widths >= _NEAR_SHARE * plane.widths.max())

    def draw(
        self, picture: np.ndarray, piece: Piece, rng: np.random.Generator, optics: Optics = CLEAR_VIEW
    ) -> tuple[np.ndarray, np.ndarray]:
        """A copy of the HxWxC `picture` with `piece` at a random place and angle, and the piece's boolean mask."""
        kind, marked, plane = KINDS[piece.kind], picture.copy(), self.plane
        row = self._near_rows[round(rng.uniform(0.15, 0.85) * (len(self._near_rows) - 1))]
        lane, belt_width = rng.uniform(0.15, 0.85), float(plane.widths[row])
        reach = math.hypot(kind.length, kind.thickness) / 2 + _LONGEST_MOTION_BLUR + 2 * kind.height
        sigma = optics.blur * self._frame_width
        column, radius = round(plane.lefts[row] + lane * belt_width), math.ceil(1.2 * reach * belt_width + 3 * sigma)
        window = np.s_[max(row - radius, 0) : row + radius + 1, max(column - radius, 0) : column + radius + 1]
        cover, shading = self._render(piece, window, lane, int(row), rng)

        scene = plane.upright(marked)[window].astype(np.float32)
        beneath = np.tensordot(cover, scene, 2) / max(float(cover.sum()), 1e-6)
        colour = _colour(piece.tone, beneath, rng) * (1 + shading[..., None])
        drop = kind.height * belt_width
        shadow = cv2.warpAffine(cover, np.array([[1, 0, drop], [0, 1, drop]]), cover.shape[::-1]) * (1 - cover)
        change = (colour - scene) * cover[..., None] - _SHADOW_DEPTH * scene * shadow[..., None]
        change = cv2.blur(change, (1, 1 + 2 * round(rng.uniform(0, _LONGEST_MOTION_BLUR) * belt_width / 2)))
        if sigma:
            change = cv2.GaussianBlur(change, (0, 0), sigma)
        plane.upright(marked)[window] = np.clip(scene + optics.transmission * change.reshape(scene.shape) + 0.5, 0, 255)
        mask = np.zeros(picture.shape[:2], bool)
        plane.upright(mask)[window] = (cover > 0.3 * cover.max()) & (plane.inside[window] > 0)
        return marked, mask

    def _render(
        self, piece: Piece, window: tuple[slice, slice], lane: float, row: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The share of each of the window's pixels that the piece covers, and its shading."""
        kind, plane = KINDS[piece.kind], self.plane
        height, width = plane.inside[window].shape
        samples = min(math.ceil(_FINEST_SAMPLING / plane.widths[row]), 8)
        y, x = (
            span.start + (np.arange(count * samples, dtype=np.float32) + 0.5) / samples - 0.5
            for span, count in zip(window, (height, width), strict=True)
        )
        lefts, widths, travel = (
            np.interp(y, np.arange(len(values)), values).astype(np.float32)[:, None]
            for values in (plane.lefts, plane.widths, plane.travel - plane.travel[row])
        )
        sideways = (x - lefts) / widths - lane
        angle = math.pi / 2 + rng.normal(0, 0.03) if piece.kind == "rip" else rng.uniform(0, 2 * math.pi)
        along = (sideways * math.cos(angle) + travel * math.sin(angle)) / kind.length
        across = (travel * math.cos(angle) - sideways * math.sin(angle)) / kind.thickness
        solid, shading = kind.shape(along, across, rng)
        solid = (solid & (np.abs(along) < 0.58)).astype(np.float32)
        cover, shaded = (
            cv2.resize(layer, (width, height), interpolation=cv2.INTER_AREA)
            for layer in (solid, solid * shading.astype(np.float32))
        )
        return cover, shaded / np.maximum(cover, 1e-3)


def draw_on_frame(
    frame: np.ndarray, region: Region, piece: Piece, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`BeltPainter.draw` for a whole HxWxC frame, at its own size."""
    marked, mask, belt = frame.copy(), np.zeros(frame.shape[:2], bool), region.crop(frame)
    region.crop(marked)[:], region.crop(mask)[:] = BeltPainter(region, *belt.shape[1::-1]).draw(belt, piece, rng)
    return marked, mask


def _colour(tone: str, beneath: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Against the colour of what it lies on, so that a piece is as hard to see by night as by day."""
    if tone == "dark":
        return 0.4 * beneath
    if tone == "bright":
        return 1.7 * beneath + 25
    lighter = rng.random() < 0.5 or beneath.mean() < 40
    return 1.25 * beneath + 5 if lighter and beneath.mean() < 200 else 0.75 * beneath
