"""Drawing the test objects on normal frames, and scoring what the network makes of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from runtime.sensitivity.optics import CLEAR_VIEW, Optics
from runtime.sensitivity.pieces import PIECES, BeltPainter, Piece

CAUGHT_SHARE = 0.9  # of its tries, for a piece to count as caught
# Every inspector must catch these, in whichever of dark and bright stands out from its belt.
ESSENTIAL_KINDS = ("rod", "plate", "plank", "lump")
PLAIN_TONES = ("dark", "bright")
# Below this an essential kind is missed beyond the chance of a short trial, and the model is called blind.
_BLIND_SHARE = 0.7

Levels = dict[Piece, float]
"""For each piece, the highest threshold at which it is caught."""


def piece_score(heat: np.ndarray, mask: np.ndarray) -> float:
    """The highest heat on or next to the piece. An alarm somewhere else in the frame is no catch."""
    cells = cv2.resize(mask.astype(np.float32), heat.shape[::-1], interpolation=cv2.INTER_AREA) > 0
    return float(heat[cv2.dilate(cells.view(np.uint8), np.ones((3, 3), np.uint8)) > 0].max(initial=0))


def plainest(levels: Levels, kind: str) -> Piece:
    return max((Piece(kind, tone) for tone in PLAIN_TONES), key=levels.__getitem__)


@dataclass(frozen=True)
class Trial:
    scores: dict[Piece, np.ndarray]

    @classmethod
    def run(
        cls,
        heat_of: Callable[[np.ndarray], np.ndarray],
        painter: BeltPainter,
        frames: Sequence[np.ndarray],
        tries: int,
        optics: Optics = CLEAR_VIEW,
        pieces: Iterable[Piece] = PIECES,
    ) -> Trial:
        """`frames` are prepared, and `heat_of` gives the network's heat map for one."""
        rng = np.random.default_rng(0)

        def score(piece: Piece, frame: np.ndarray) -> float:
            marked, mask = painter.draw(frame, piece, rng, optics)
            return piece_score(heat_of(marked), mask)

        def some_frames() -> list[np.ndarray]:
            return [frames[index] for index in np.resize(rng.permutation(len(frames)), tries).tolist()]

        return cls({piece: np.array([score(piece, frame) for frame in some_frames()]) for piece in pieces})

    @property
    def levels(self) -> Levels:
        quantile = 1 - CAUGHT_SHARE
        # Just under the score, since an alarm needs more than the threshold.
        return {p: float(np.quantile(own, quantile, method="lower")) - 1e-4 for p, own in self.scores.items()}

    def caught(self, threshold: float) -> dict[Piece, float]:
        return {piece: float(np.mean(own > threshold)) for piece, own in self.scores.items()}

    def share_caught(self, threshold: float) -> float:
        return float(np.mean(list(self.caught(threshold).values())))

    def blindness(self, threshold: float, normal_scores: np.ndarray) -> str:
        """Why a model with this threshold must not guard a belt, or nothing."""
        shares = self.caught(threshold)
        missed = [k for k in ESSENTIAL_KINDS if max(shares[Piece(k, tone)] for tone in PLAIN_TONES) < _BLIND_SHARE]
        if missed:
            return f"at its threshold of {threshold:.3g} it misses plain test objects: {', '.join(missed)}"
        if np.mean(normal_scores > threshold) > 0.5:
            return f"at its threshold of {threshold:.3g} it alarms on most normal frames, so it tells nothing apart"
        return ""
