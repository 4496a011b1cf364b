"""Whether a frame shows enough to be judged."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import cv2
import numpy as np

Status = Literal["ok", "dark", "blinded", "covered", "non_finite", "late"]

_TILES = 8
# White noise keeps a quarter of its energy each time a picture is halved; the rest of this is margin for chance.
_NOISE_SHARE = 0.42


class View(NamedTuple):
    """Each figure describes a tenth of the frame or more, so a burnt-in clock or one lamp cannot carry it."""

    light: float
    glare: float
    detail: float


def measure(prepared: np.ndarray) -> View:
    """The 90th-percentile grey level, the saturated share, and the texture above sensor noise relative to light."""
    grey = cv2.cvtColor(prepared, cv2.COLOR_BGR2GRAY) if prepared.shape[2] == 3 else prepared
    width, height = (max(1, round(side / (4 * _TILES))) * _TILES for side in grey.shape[1::-1])
    half = cv2.resize(grey, (2 * width, 2 * height)).astype(np.float32)
    quarter = cv2.resize(half, (width, height), interpolation=cv2.INTER_AREA)
    light = _top_tenth(quarter)
    texture = _top_tenth(_tile_energy(quarter) - _NOISE_SHARE * _tile_energy(half))
    glare = np.count_nonzero(quarter >= 248) / quarter.size
    return View(light, float(glare), max(texture, 0.0) ** 0.5 / max(light, 1.0))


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

    @classmethod
    def fit(cls, frames: Iterable[np.ndarray]) -> Visibility:
        """Widen the limits for a scene that is dim, bright or plain by nature, but never to pass a blank frame."""
        widest = cls(4.0, 0.85, 0.008)
        # A stretch with the lights off must not widen anything.
        views = [view for view in map(measure, frames) if widest.judge(view) == "ok"]
        if not views:
            return widest
        light, glare, detail = np.percentile(views, [2, 98], axis=0).T
        return cls(
            min_light=float(np.clip(light[0] / 2, widest.min_light, cls.min_light)),
            max_glare=float(np.clip(glare[1] + 0.15, cls.max_glare, widest.max_glare)),
            min_detail=float(np.clip(detail[0] / 3, widest.min_detail, cls.min_detail)),
        )

    def status(self, prepared: np.ndarray) -> Status:
        return self.judge(measure(prepared))

    def judge(self, view: View) -> Status:
        if view.light < self.min_light:
            return "dark"
        if view.glare > self.max_glare:
            return "blinded"
        return "covered" if view.detail < self.min_detail else "ok"
