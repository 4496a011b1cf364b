"""Letting a larger model label frames for a smaller one to learn from."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from runtime import UNKNOWN, InputError, Segmenter
from runtime.frames import prepare, resize_mask
from runtime.media.footage import Footage
from train.datasets.annotation import label_key
from train.datasets.duplicates import alike, thumbnail
from train.datasets.labelled import LabelledSet

MOST_FRAMES = 600
_SURE = 0.7  # pixels of which the teacher is less sure are left out of the loss


def add_taught_frames(labelled: LabelledSet, teacher: Path, footage: Path | None) -> np.ndarray:
    """Add frames of `footage`, or else the training photos, with the teacher's masks. Gives their indices."""
    first, shape = len(labelled.frames), labelled.frames.shape
    # A frame that shows what a held-out photo does would make the held-out figures flatter the model.
    held_out = np.stack([thumbnail(labelled.frames[index]) for index in labelled.held_out])
    with Segmenter(teacher, "cpu") as model:
        table = _class_table(model, labelled.classes.names)
        for picture in tqdm(_pictures(labelled, footage), "teaching", unit="frame", leave=False, disable=None):
            frame = prepare(picture, np.empty(shape, np.uint8))
            if alike(held_out, thumbnail(frame)).any() or (mask := _sure_mask(model, picture)) is None:
                continue
            mask = table[mask]
            labelled.frames.append(frame)
            labelled.labels.append(resize_mask(mask, shape[1], shape[0]))
    if len(labelled.frames) == first:
        raise InputError(f"{teacher}: can label none of these frames; they are dark, or not the scene that it knows")
    return np.arange(first, len(labelled.frames))


def _sure_mask(teacher: Segmenter, picture: np.ndarray) -> np.ndarray | None:
    """A teacher of few photos is confident even where it is wrong, but there it often differs for the mirror image."""
    result, mirrored = teacher(picture), teacher(np.ascontiguousarray(picture[:, ::-1]))
    if result.status != "ok":
        return None
    sure = result.confidence >= _SURE
    if mirrored.status == "ok":
        sure &= result.mask == mirrored.mask[:, ::-1]
    return np.where(sure, result.mask, np.uint8(UNKNOWN))


def _pictures(labelled: LabelledSet, footage: Path | None) -> Iterator[np.ndarray]:
    if footage:
        return Footage(footage).sample(MOST_FRAMES)
    return (labelled.frames[index] for index in labelled.train[:MOST_FRAMES])


def _class_table(teacher: Segmenter, names: list[str]) -> np.ndarray:
    """From the teacher's class indices to the labels' own."""
    places = {label_key(name): index for index, name in enumerate(names)}
    if {label_key(name) for name in teacher.classes} != set(places):
        raise InputError(
            f"{teacher.folder.path}: has the classes {', '.join(teacher.classes)}, and the labels have "
            f"{', '.join(names)}; train both with the same --classes"
        )
    table = np.full(UNKNOWN + 1, UNKNOWN, np.uint8)
    table[: len(teacher.classes)] = [places[label_key(name)] for name in teacher.classes]
    return table
