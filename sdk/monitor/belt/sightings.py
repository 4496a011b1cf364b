"""One inspector on one belt: what it sees in a frame, less the marks that it has been taught."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from runtime import Inspection, Inspector
from runtime.belt_plane import BeltBox
from runtime.media.images import as_bgr
from runtime.sensitivity.pieces import TONES, Piece, draw_on_frame
from sdk.monitor.belt.marks import Marks, View, erase_mark, take_view
from sdk.monitor.belt.self_test import proving_pieces
from sdk.monitor.belt.tracks import Sighting

_MOST_BOXES = 12  # the hottest; a frame with more has raised its alarm by those
_TRIES_WITH_A_MARK = 10
_CLEAR_CATCH = 1.1  # times the threshold; what scores less may fall either way by chance


def look(model: Inspector, frame: np.ndarray, marks: Marks = ()) -> tuple[Inspection, list[Sighting]]:
    result = model(frame)
    sightings = _sightings(model, frame, result)
    if (cleaned := _without_marks(model, frame, result, sightings, marks)) is not None:
        result = model(cleaned)
        sightings = _sightings(model, frame, result)
    return result, sightings


def _without_marks(
    model: Inspector, frame: np.ndarray, result: Inspection, sightings: list[Sighting], marks: Marks
) -> np.ndarray | None:
    """None if no known mark is in the frame."""
    if not marks or not sightings:
        return None
    cleaned, boxes = as_bgr(frame).copy(), result.boxes.tolist()
    erased = [
        erase_mark(cleaned, model.region, box, one.view, marks) for box, one in zip(boxes, sightings, strict=False)
    ]
    return cleaned if any(erased) else None


def _sightings(model: Inspector, frame: np.ndarray, result: Inspection) -> list[Sighting]:
    sightings, faintest_rod = [], min(model.levels[Piece("rod", tone)] for tone in TONES)
    for box, score in zip(result.boxes[:_MOST_BOXES].tolist(), result.box_scores.tolist(), strict=False):
        place, nearness = _locate(model, frame, box)
        strong = score >= max(faintest_rod, _CLEAR_CATCH * model.threshold)
        sightings.append(Sighting(place, score, strong, take_view(frame, model.region, box, place, nearness)))
    return sightings


def _locate(model: Inspector, frame: np.ndarray, box: Sequence[int]) -> tuple[BeltBox, float]:
    return model.painter.plane.locate(model.region.within_box(np.divide(box, frame.shape[1::-1] * 2).tolist()))


def refusal_to_learn(model: Inspector, snapshot: np.ndarray, views: Sequence[View]) -> str:
    """Why the mark in `snapshot` must not be learnt, or nothing. Test objects are drawn on it, and must survive."""
    cleaned = _without_marks(model, snapshot, *look(model, snapshot), [views])
    if cleaned is None:
        return "it is not found again in its snapshot"

    def score(frame: np.ndarray, piece: Piece, seed: int, marks: Marks) -> float:
        marked, mask = draw_on_frame(as_bgr(frame), model.region, piece, np.random.default_rng(seed))
        return float(look(model, marked, marks)[0].heatmap[mask].max(initial=0))

    for seed, piece in enumerate(proving_pieces(model) * _TRIES_WITH_A_MARK):
        lost = score(snapshot, piece, seed, [views]) <= model.threshold
        if lost and score(cleaned, piece, seed, ()) > _CLEAR_CATCH * model.threshold:
            return f"it would hide a {piece}"
    return ""
