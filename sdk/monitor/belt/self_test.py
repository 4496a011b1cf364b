"""Proving every few seconds that the inspector would catch an object, by drawing one on a copy of a live frame."""

from __future__ import annotations

import itertools
import math

import numpy as np

from runtime import Inspector
from runtime.sensitivity.optics import CLEAR_VIEW, Optics
from runtime.sensitivity.pieces import Piece
from runtime.sensitivity.trial import ESSENTIAL_KINDS, plainest

# A test costs about two frames' work, so it is also at most one in this many frames.
_SECONDS, _FRAMES = 3.0, 50
_RETRY_SECONDS = 0.5
# A miss is tried again on the next frames, until it has been caught as often as missed, or missed this much more often.
# A piece that is caught 4 times in 5 gets there once in 65,000 tests.
_MISSES_TO_FAIL = 8
_KINDS = ("nut", "wire", "rip", "bolt", "rod")  # the small ones, which a bad view loses first
# A view that has got this much worse since the last test has every piece tried on the next frames.
_WORSE = Optics(blur=0.001, transmission=0.2)


def proving_pieces(model: Inspector) -> list[Piece]:
    """Those that the model caught in training at this threshold, and the essential ones whatever the threshold."""
    pieces = [plainest(model.levels, kind) for kind in _KINDS]
    return [piece for piece in pieces if piece.kind in ESSENTIAL_KINDS or model.levels[piece] >= model.threshold]


class SelfTest:
    """For one model at one threshold. Not thread-safe."""

    def __init__(self, model: Inspector, fps: float) -> None:
        self._model, self._period = model, max(_SECONDS, _FRAMES / fps)
        self._rng, self._pieces = np.random.default_rng(0), proving_pieces(model)
        self._turns = itertools.cycle(self._pieces)
        self.piece = next(self._turns)
        self.failed = False
        self._misses, self._due, self._optics = 0, -math.inf, CLEAR_VIEW
        self._untried = len(self._pieces)  # before the next pause

    def update(self, now: float, frame: np.ndarray) -> None:
        """Call it with each frame that could be judged. The first gets every piece, so that clear is proved at once."""
        if now < self._due:
            return
        first, before, self._optics = self._due == -math.inf, self._optics, self._model.optics(frame)
        blurred, dimmed = self._optics.blur - before.blur, before.transmission - self._optics.transmission
        if blurred > _WORSE.blur or dimmed > _WORSE.transmission:
            self._untried = len(self._pieces)
        prepared = self._model.prepared(frame)
        self._due = now + self._try(prepared)
        while first and self._due == now:
            self._due += self._try(prepared)

    def _try(self, prepared: np.ndarray) -> float:
        """Draw one piece. Gives the seconds until the next."""
        caught = self._model.catches(prepared, self.piece, self._rng, self._with_margin(self._optics))
        self._misses = max(self._misses - 1, 0) if caught else min(self._misses + 1, _MISSES_TO_FAIL)
        if self._misses == _MISSES_TO_FAIL:
            self.failed, self._untried = True, len(self._pieces)
            return _RETRY_SECONDS
        if self._misses:
            return 0
        self.piece, self._untried = next(self._turns), max(self._untried - 1, 0)
        self.failed &= self._untried > 0
        return 0 if self._untried else self._period

    def _with_margin(self, optics: Optics) -> Optics:
        """Whatever has been lost since training counts twice, so that the test fails before real objects are missed."""
        added_blur = max(optics.blur - self._model.manifest.training.get("scene_blur", 0), 0)
        return Optics(optics.blur + added_blur, optics.transmission**2)
