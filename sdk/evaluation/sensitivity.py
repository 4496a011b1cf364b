"""Trying the test objects on a user's own normal frames."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from runtime import Inspector
from runtime.sensitivity.optics import Optics
from runtime.sensitivity.pieces import PIECES, Piece
from runtime.sensitivity.trial import Trial


def try_on_frames(
    model: Inspector, frames: Iterable[np.ndarray], pieces: Iterable[Piece] = PIECES
) -> tuple[Trial, np.ndarray]:
    """The trial, and the frames' own scores. If none can be judged, the model's held-out frames are used."""
    prepared, scores, optics = [], [], []
    for frame in frames:
        if (result := model(frame)).status == "ok":
            prepared.append(model.prepared(frame))
            scores.append(result.score)
            optics.append(model.optics(frame))
    if not prepared:
        references, reference_scores = model.reference_normals()
        return model.try_test_objects(references, pieces=pieces), reference_scores
    return model.try_test_objects(prepared, Optics(*np.median(optics, axis=0).tolist()), pieces), np.array(scores)
