"""One pass over labelled photos that learns all there is to know before training."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from tqdm import tqdm

from runtime.media.images import is_grey
from runtime.media.parallel import read_all
from train.datasets.annotation import Annotation
from train.datasets.classes import LabelCounts
from train.datasets.duplicates import thumbnail
from train.datasets.photos import Photo


@dataclass
class Survey:
    photos: list[Photo] = field(default_factory=list)  # those that could be read
    thumbnails: list[np.ndarray] = field(default_factory=list)
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)
    counts: LabelCounts = field(default_factory=LabelCounts)
    grey: bool = True


def survey_photos(photos: list[Photo], problems: list[str]) -> Survey:
    def look(photo: Photo) -> tuple[Annotation, np.ndarray, bool]:
        image, annotation = photo.read()
        return annotation, thumbnail(image), is_grey(image)

    survey = Survey()
    progress = tqdm(photos, "checking", unit="photo", leave=False, disable=None)
    for photo, (annotation, small, grey) in read_all(look, progress, problems):
        survey.photos.append(photo)
        survey.thumbnails.append(small.astype(np.float16))
        survey.sizes[annotation.pixels.shape[1], annotation.pixels.shape[0]] += 1
        survey.counts.add(annotation, photo.label_path)
        survey.grey &= grey
    return survey


def input_size(width: float, height: float, pixels: int) -> tuple[int, int]:
    """The network's input for pictures of this shape: about `pixels` in all, in steps of 32."""
    aspect = min(max(width / height, 1 / 4), 4)
    across, down = (max(64, 32 * round((pixels * ratio) ** 0.5 / 32)) for ratio in (aspect, 1 / aspect))
    return across, down
