"""The frames that an imported network is calibrated, checked and scored on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from runtime.errors import InputError
from runtime.frames import UNKNOWN, prepare
from runtime.media.footage import Footage, subsample
from runtime.media.generated import is_generated, only_real
from runtime.media.parallel import read_all, refuse
from train.datasets.annotation import label_key
from train.datasets.class_choice import class_colours, decide_classes
from train.datasets.classes import Classes
from train.datasets.discovery import find_photos
from train.datasets.frame_cache import FrameCache
from train.datasets.labelled import prepare_photo
from train.datasets.photos import NoLabelsError, Photo, PhotoSet
from train.datasets.survey import survey_photos

_MOST_FRAMES, _FEWEST_FRAMES = 200, 2


@dataclass(frozen=True)
class Samples:
    classes: Classes
    frames: FrameCache
    labels: FrameCache
    unscored: np.ndarray  # for calibration, the gate and the scene; never of a scoring split, if there is another
    scored: np.ndarray

    @property
    def labelled(self) -> bool:
        return len(self.scored) > 0

    def arrays(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        return {"frames": self.frames.stack(indices), "labels": self.labels.stack(indices)}


def load_samples(
    data: Path, given: Sequence[str], names: list[str], shape: tuple[int, int, int], scratch: Path
) -> Samples:
    """`given` is the classes as the user typed them, and `names` the same without their values."""
    frames, labels = FrameCache(shape, scratch), FrameCache(shape[:2], scratch)
    classes, scored = Classes(names, class_colours(names, {}), {}), np.empty(0, int)
    if found := _labelled_photos(data):
        unscored, scoring = _some(found.of("train", "", "val", "test")), _some(found.of("val", "test"))
        photos = unscored + scoring * (scoring != unscored)
        classes = _classes(found, photos, given, classes)
        for _, (frame, mask) in read_all(lambda photo: prepare_photo(photo, classes, shape), photos, found.problems):
            frames.append(frame)
            labels.append(mask)
        refuse(found.problems)
        count = len(unscored)
        scored = np.arange(count, len(photos)) if len(photos) > count else np.arange(count)
    else:
        footage = Footage(data)
        footage.pictures = only_real(footage.pictures, data)
        for picture in footage.sample(_MOST_FRAMES):
            frames.append(prepare(picture, np.empty(shape, np.uint8)))
            labels.append(np.full(shape[:2], UNKNOWN, np.uint8))
        count = len(frames)
    if count < _FEWEST_FRAMES:
        raise InputError(f"{data}: has {count} pictures, and {_FEWEST_FRAMES} are the fewest; a few dozen are better")
    return Samples(classes, frames, labels, np.arange(count), scored)


def _labelled_photos(data: Path) -> PhotoSet | None:
    try:
        found = find_photos(data) if data.is_dir() else None
    except NoLabelsError:
        return None
    if found:
        refuse(found.problems)
    return found


def _some(photos: list[Photo]) -> list[Photo]:
    real = [photo for photo in photos if not is_generated(photo.path)]
    return [real[index] for index in subsample(np.arange(len(real)), _MOST_FRAMES)]


def _classes(found: PhotoSet, photos: list[Photo], given: Sequence[str], network: Classes) -> Classes:
    """How the labels write the network's classes. A data set that lists them goes by its own names."""
    survey, listed = survey_photos(photos, found.problems), found.class_list()
    refuse(found.problems)
    by_names = {label_key(line.partition("=")[0]) for line in listed if line.strip()} <= {
        *map(label_key, network.names)
    }
    own = decide_classes(survey.counts, listed if listed and by_names else given)
    # Pixels that are in no outline make a class of their own, which this network may not have.
    classes = own.in_order_of(network) or decide_classes(survey.counts, given, unlabelled="ignore")
    return Classes(network.names, class_colours(network.names, classes.labelling), classes.labelling)
