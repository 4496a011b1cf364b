"""Pictures from class folders, prepared at one size."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from runtime.errors import InputError
from runtime.frames import prepare
from runtime.media.images import is_grey, read_image
from runtime.media.parallel import read_all, refuse
from train.datasets.annotation import MAX_CLASSES
from train.datasets.class_folders import find_classes
from train.datasets.frame_cache import FrameCache


@dataclass(frozen=True)
class SortedPictures:
    classes: list[str]
    paths: list[Path]
    frames: FrameCache
    labels: np.ndarray


def load_sorted(
    data: Path, wanted: tuple[str, ...], size: tuple[int, int], grey: bool, directory: Path
) -> SortedPictures:
    """The frames are grey if asked, or if every picture is."""
    classes = find_classes(data, ("train", ""), wanted)
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{data}: has {len(classes)} class folders, and {MAX_CLASSES} is the limit")
    paths = [path for own in classes.values() for path in own]
    colour, plain = (FrameCache((*size[::-1], channels), directory) for channels in (3, 1))

    def read(path: Path) -> tuple[np.ndarray, ...]:
        picture = read_image(path)
        return tuple(prepare(picture, np.empty(store.shape, np.uint8)) for store in (colour, plain))

    problems: list[str] = []
    all_grey = True
    for _, frames in read_all(read, tqdm(paths, "reading", unit="picture", leave=False, disable=None), problems):
        colour.append(frames[0])
        plain.append(frames[1])
        all_grey &= is_grey(frames[0])
    refuse(problems)
    labels = np.repeat(np.arange(len(classes)), [len(own) for own in classes.values()])
    return SortedPictures(list(classes), paths, plain if grey or all_grey else colour, labels)
