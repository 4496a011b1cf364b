"""Teaching a segmenter to leave a gap between things of one class that touch, so that each can be measured."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from runtime.errors import InputError
from train.datasets.annotation import Annotation, label_key
from train.datasets.classes import Classes, LabelCounts

_BACKGROUND = "background"
# The networks answer for cells of 4 pixels, and could not draw a narrower gap than this makes.
_REACH = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))


def classes_to_separate(classes: Classes, names: Sequence[str], counts: LabelCounts) -> list[int]:
    keys = [label_key(name) for name in classes.names]
    outlined = {classes.labelling.get(key) for key in counts.outlined}
    for name in names:
        if label_key(name) not in keys:
            raise InputError(f"--separate names {name!r}, and the classes are {', '.join(classes.names)}")
        if keys.index(label_key(name)) not in outlined:
            raise InputError(f"--separate needs a polygon around each {name}; a mask does not show where one ends")
        if _BACKGROUND not in keys:
            raise InputError("--separate makes the gaps background, so add --unlabelled background")
    return [keys.index(label_key(name)) for name in names]


def part_touching(mask: np.ndarray, annotation: Annotation, classes: Classes, separate: Sequence[int]) -> None:
    """Where two polygons of these classes meet, `mask` becomes background. It is the annotation at another size."""
    scale = np.divide(mask.shape, annotation.pixels.shape)[::-1]
    numbers = np.zeros(mask.shape, np.float32)
    for number, (key, corners) in enumerate(annotation.polygons, 1):
        if classes.labelling.get(key) in separate:
            cv2.fillPoly(numbers, [np.rint((corners + 0.5) * scale - 0.5).astype(np.int32)], (number,))
    own = np.isin(mask, separate) & (numbers > 0)
    highest = cv2.dilate(numbers * own, _REACH)
    lowest = cv2.erode(np.where(own, numbers, np.float32(np.inf)), _REACH)
    mask[own & (highest != lowest)] = [label_key(name) for name in classes.names].index(_BACKGROUND)
