"""Labelled photos, prepared at a network's size and parted into those that teach and those that check."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from runtime.errors import InputError
from runtime.folder import Manifest
from runtime.frames import UNKNOWN, prepare, resize_mask
from runtime.media.generated import is_generated
from runtime.media.parallel import read_ahead, refuse
from runtime.metrics import count_values
from train.datasets.class_choice import decide_classes
from train.datasets.classes import Classes, LabelCounts
from train.datasets.discovery import find_photos
from train.datasets.duplicates import group_neighbours, hold_out
from train.datasets.frame_cache import FrameCache
from train.datasets.photos import Photo
from train.datasets.separation import classes_to_separate, part_touching
from train.datasets.survey import input_size, survey_photos
from train.settings import Labelling

INPUT_PIXELS = 320 * 192


@dataclass(frozen=True)
class LabelledSet:
    classes: Classes
    frames: FrameCache
    labels: FrameCache
    pixels: np.ndarray  # of each class
    train: np.ndarray
    held_out: np.ndarray
    generated: list[int]  # scenes, which only ever teach

    @property
    def shares(self) -> np.ndarray:
        return self.pixels / self.pixels.sum()

    def add_scene(self, frame: np.ndarray, labels: np.ndarray) -> None:
        self.generated.append(len(self.frames))
        self.frames.append(frame)
        self.labels.append(labels)


def load_labelled(
    data: Path,
    labelling: Labelling,
    size: tuple[int, int] | None,
    directory: Path,
    say: Callable[[str], None],
    parent: Manifest | None = None,
    pixels: int = INPUT_PIXELS,
) -> LabelledSet:
    """The same photos are held out whoever asks, so that no generator or scene is made from them."""
    found = find_photos(data)
    survey = survey_photos(found.of("train", ""), found.problems)
    refuse(found.problems)
    generated = np.array([is_generated(photo.path) for photo in survey.photos], bool)
    real = np.flatnonzero(~generated)
    if len(real) < 2:
        raise InputError(f"{data}: has {len(real)} labelled real photos to train on, and 2 are the fewest")
    if found.notes:
        say(f"{found.notes[0]} ({len(found.notes)} such; `coal-train check` lists them)")
    classes = _classes(survey.counts, list(labelling.classes) or found.class_list(), labelling, parent)
    say("\n".join(["Classes:", *classes.describe(survey.counts)]))
    separate = classes_to_separate(classes, labelling.separate, survey.counts)

    own = (parent.width, parent.height) if parent else input_size(*survey.sizes.most_common(1)[0][0], pixels)
    shape = (*(size or own)[::-1], parent.channels if parent else 1 if survey.grey else 3)
    frames, labels, counts = FrameCache(shape, directory), FrameCache(shape[:2], directory), np.zeros(UNKNOWN + 1)
    photos = tqdm(survey.photos, "preparing", unit="photo", leave=False, disable=None)
    for _, future in read_ahead(lambda photo: prepare_photo(photo, classes, shape, separate), photos):
        frame, mask = future.result()
        frames.append(frame)
        labels.append(mask)
        counts += count_values(mask)
    held_out = hold_out(group_neighbours(np.stack(survey.thumbnails)[real], max(1, len(real) // 10)), 0.1)
    scenes = np.flatnonzero(generated).tolist()
    return LabelledSet(classes, frames, labels, counts[: len(classes.names)], real[~held_out], real[held_out], scenes)


def prepare_photo(
    photo: Photo, classes: Classes, shape: tuple[int, ...], separate: Sequence[int] = ()
) -> tuple[np.ndarray, np.ndarray]:
    image, annotation = photo.read()
    mask = resize_mask(classes.indices(annotation, photo.label_path), shape[1], shape[0])
    if separate:
        part_touching(mask, annotation, classes, separate)
    return prepare(image, np.empty(shape, np.uint8)), mask


def _classes(label_counts: LabelCounts, given: list[str], labelling: Labelling, parent: Manifest | None) -> Classes:
    """When fine-tuning, the parent's classes and their order are kept wherever the new labels fit them."""
    known = parent and Classes.of_model(parent)
    if known and not given and labelling.ignore is None and set(label_counts.pixels) <= set(known.labelling):
        return known
    own = decide_classes(label_counts, given, labelling.ignore, labelling.unlabelled)
    return (known and own.in_order_of(known)) or own
