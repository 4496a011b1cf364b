"""What training tells its user about an inspector: plain words, and two pictures."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from runtime.media.overlays import draw_boxes
from runtime.media.sheets import caption, sheet, tile
from runtime.metrics import wilson_interval
from runtime.sensitivity.pieces import KINDS, TONES, BeltPainter, Piece
from runtime.sensitivity.summary import describe_catches
from runtime.sensitivity.threshold import outliers
from runtime.sensitivity.trial import CAUGHT_SHARE, Trial, plainest

SENSITIVITY, UNUSUAL = "sensitivity.png", "unusual.png"
_GREEN, _RED, _YELLOW = (0, 220, 0), (60, 60, 255), (0, 255, 255)
_UNUSUAL_FRAMES = 12
_BOX_MARGIN = 0.03  # of the picture, so that a box does not hide a small object


def describe(trial: Trial, held_scores: np.ndarray, threshold: float, quiet: float, fps: float | None) -> list[str]:
    """`quiet` is the threshold that false alarms alone would have asked for."""
    lines = []
    if blindness := trial.blindness(threshold, held_scores):
        lines.append(f"THIS MODEL IS BLIND: {blindness}. Train for longer, or give --region or a larger --size.")
    elif lost := [kind for kind in KINDS if trial.caught(threshold)[plainest(trial.levels, kind)] < CAUGHT_SHARE]:
        lines.append(
            f"Catching every test object and running this belt cannot both be had: the {', '.join(lost)} would take "
            "a threshold at which normal running keeps alarming. More normal footage or a larger --size may help."
        )
    if threshold < quiet and not blindness:
        lines.append(
            "Detection and the false-alarm rate that was asked for cannot both be had, so detection wins: "
            f"the threshold is {threshold:.3g}, where that rate would take {quiet:.3g}."
        )
    lines += describe_catches(trial, threshold)
    alarms, count = int(np.sum(held_scores > threshold)), len(held_scores)
    low, high = wilson_interval(alarms, count)
    lines.append(
        f"False alarms: {alarms} of {count} held-out normal frames, so expect {low:.1%} to {high:.1%} of frames. "
        + ("`coal-run replay` counts the stops that these make" if fps else "`coal-run evaluate` counts them")
        + " on more normal running."
    )
    return [*lines, f"See {SENSITIVITY} and {UNUSUAL} in the model folder."]


def describe_outliers(scores: np.ndarray) -> list[str]:
    if not (count := int(outliers(scores).sum())):
        return []
    return [
        f'{count} of {len(scores)} "normal" frames score far above the rest, and have no say in the threshold. If '
        f"{UNUSUAL} shows foreign objects, take those frames out and train again: the model learns to ignore them."
    ]


def sensitivity_sheet(trial: Trial, threshold: float, painter: BeltPainter, frames: Sequence[np.ndarray]) -> np.ndarray:
    """Each test object on a held-out frame, with how often it is caught."""
    rng, shares, tiles = np.random.default_rng(0), trial.caught(threshold), []
    for piece in (Piece(kind, tone) for tone in TONES for kind in KINDS):
        marked, mask = painter.draw(frames[int(rng.integers(len(frames)))], piece, rng)
        picture, colour = tile(marked), _GREEN if shares[piece] >= CAUGHT_SHARE else _RED
        x, y, width, height = np.divide(cv2.boundingRect(mask.view(np.uint8)), mask.shape[::-1] * 2)
        draw_boxes(
            [[x - _BOX_MARGIN, y - _BOX_MARGIN, x + width + _BOX_MARGIN, y + height + _BOX_MARGIN]], picture, colour
        )
        tiles.append(caption(picture, f"{piece}: {shares[piece]:.0%} caught", colour))
    return sheet(tiles, len(KINDS) // 2)


def unusual_sheet(
    scores: np.ndarray, frame_at: Callable[[int], tuple[np.ndarray, np.ndarray, str]], threshold: float
) -> np.ndarray:
    """The normal frames that score highest, each ringed where it does. `frame_at` gives a frame, its heat and name."""
    tiles = []
    for index in np.argsort(-scores)[:_UNUSUAL_FRAMES]:
        frame, heat, name = frame_at(int(index))
        picture = tile(frame)
        x, y = (np.add(cv2.minMaxLoc(heat)[3], 0.5) * _zoom(heat, picture)).astype(int).tolist()
        cv2.circle(picture, (x, y), 24, _RED if scores[index] > threshold else _YELLOW)
        tiles.append(caption(picture, f"{scores[index]:.2f} {name}"))
    return sheet(tiles, 4)


def _zoom(small: np.ndarray, picture: np.ndarray) -> tuple[float, float]:
    return picture.shape[1] / small.shape[1], picture.shape[0] / small.shape[0]
