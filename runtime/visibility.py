"""Whether a frame shows enough to be judged."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import cv2
import numpy as np

FrameStatus = Literal["ok", "dark", "blinded", "covered", "unfamiliar", "wrong_shape", "non_finite", "late"]

_TILES = 8
# White noise keeps a quarter of its energy each time a picture is halved; the rest of this is margin for chance.
_NOISE_SHARE = 0.42


class View(NamedTuple):
    light: float  # the 90th-percentile grey level, so that a burnt-in clock or one lamp cannot carry it
    glare: float  # the saturated share
    detail: np.ndarray  # each tile's texture above sensor noise, relative to `light`


def measure(prepared: np.ndarray) -> View:
    grey = cv2.cvtColor(prepared, cv2.COLOR_BGR2GRAY) if prepared.shape[2] == 3 else prepared
    width, height = (max(1, round(side / (4 * _TILES))) * _TILES for side in grey.shape[1::-1])
    half = cv2.resize(grey, (2 * width, 2 * height)).astype(np.float32)
    quarter = cv2.resize(half, (width, height), interpolation=cv2.INTER_AREA)
    light = _top_tenth(quarter)
    texture = np.maximum(_tile_energy(quarter) - _NOISE_SHARE * _tile_energy(half), 0)
    return View(light, float(np.count_nonzero(quarter >= 248) / quarter.size), np.sqrt(texture) / max(light, 1.0))


def _tile_energy(grey: np.ndarray) -> np.ndarray:
    edges = cv2.Laplacian(grey, cv2.CV_32F, borderType=cv2.BORDER_REPLICATE)
    return cv2.resize(edges * edges, (_TILES, _TILES), interpolation=cv2.INTER_AREA)


def _top_tenth(values: np.ndarray) -> float:
    rank = values.size * 9 // 10
    return float(np.partition(values, rank, axis=None)[rank])


@dataclass(frozen=True)
class Visibility:
    """The limits of a usable view. They travel in the manifest."""

    min_light: float = 8.0
    max_glare: float = 0.5
    min_detail: float = 0.04
    min_textured: float = 0.1  # the share of tiles that must have that detail

    @classmethod
    def fit(cls, frames: Iterable[np.ndarray]) -> Visibility:
        """Suit the limits to a scene that is dim, bright or plain by nature, but never to pass a blank frame."""
        widest = cls(4.0, 0.85, 0.008)
        # A stretch with the lights off must not widen anything.
        views = [view for view in map(measure, frames) if widest.status_of(view) == "ok"]
        if not views:
            return widest
        light, glare, detail = np.percentile([(v.light, v.glare, _top_tenth(v.detail)) for v in views], [2, 98], 0).T
        min_detail = float(np.clip(detail[0] / 3, widest.min_detail, cls.min_detail))
        textured = np.percentile([np.mean(view.detail > 1.5 * min_detail) for view in views], 2)
        return cls(
            min_light=float(np.clip(light[0] / 2, widest.min_light, cls.min_light)),
            max_glare=float(np.clip(glare[1] + 0.15, cls.max_glare, widest.max_glare)),
            min_detail=min_detail,
            # A scene that is always textured all over is covered as soon as half of it has gone plain.
            min_textured=float(np.clip(textured - 0.3, cls.min_textured, 0.5)),
        )

    def status(self, prepared: np.ndarray) -> FrameStatus:
        return self.status_of(measure(prepared))

    def status_of(self, view: View) -> FrameStatus:
        if view.light < self.min_light:
            return "dark"
        if view.glare > self.max_glare:
            return "blinded"
        textured = np.count_nonzero(view.detail >= self.min_detail) / view.detail.size
        return "covered" if textured < self.min_textured else "ok"
