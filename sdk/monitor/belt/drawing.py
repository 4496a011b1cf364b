"""A belt's profile, drawn on its picture."""

from __future__ import annotations

import cv2
import numpy as np

from runtime.media.overlays import draw_boxes
from sdk.monitor.belt.edges import row_places
from sdk.monitor.profile import ROWS, Profile

_EDGE_COLOUR, _CENTRE_COLOUR, _LUMP_COLOUR = (255, 255, 0), (0, 255, 0), (0, 200, 255)


def draw_profile(profile: Profile, sideways: bool, picture: np.ndarray) -> np.ndarray:
    """In place: the edges and the centre where they are seen, the largest lump, and the hazards."""
    radius, size = max(1, picture.shape[1] // 640), picture.shape[1::-1]
    lines = (profile.left_by_row, _EDGE_COLOUR), (profile.right_by_row, _EDGE_COLOUR)
    for line, colour in (*lines, (profile.centre_by_row, _CENTRE_COLOUR)):
        places = np.c_[line, row_places(ROWS)][~np.isnan(line), :: -1 if sideways else 1]
        for place in np.rint(places * size).astype(int).tolist():
            cv2.circle(picture, place, radius, colour, cv2.FILLED)
    draw_boxes([lump.box for lump in profile.lumps[:1]], picture, _LUMP_COLOUR)
    return draw_boxes([hazard.box for hazard in profile.hazards], picture)
