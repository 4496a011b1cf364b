"""Roboflow's masks: NAME_mask.png beside NAME.jpg, with the class of each pixel value in _classes.csv."""

from __future__ import annotations

import csv
from functools import partial
from pathlib import Path

from runtime.errors import InputError
from train.datasets.formats.masks import read_photo_mask
from train.datasets.outlines import read_text
from train.datasets.photos import Photo, PhotoSet

_CLASSES = "_classes.csv"


def find(found: PhotoSet) -> None:
    masks = {path.with_name(path.stem[: -len("_mask")]): path for path in found.pictures if path.stem.endswith("_mask")}
    for picture in found.pictures:
        if mask := masks.get(picture.with_suffix("")):
            found.photos.append(Photo(picture, mask, found.split_at(picture), partial(read_photo_mask, mask)))
    if not found.photos:
        return
    found.note_unlabelled()
    paths = sorted(
        path for folder in {photo.path.parent for photo in found.photos} if (path := folder / _CLASSES).exists()
    )
    for path in paths:
        if (classes := _read_classes(path)) != (found.listed_classes or classes):
            found.problems.append(f"{path}: lists other classes than {paths[0]}; export the data set again")
        found.listed_classes = classes


def _read_classes(path: Path) -> list[str]:
    # A spreadsheet may have saved it with its own separator.
    lines = [line.replace(";", ",").replace("\t", ",") for line in read_text(path).splitlines()]
    names = {}
    for number, line in enumerate(lines, 1):
        cells = [cell.strip() for cell in next(csv.reader([line.replace("\0", "")], skipinitialspace=True), [])]
        if not any(cells) or cells[0].casefold() == "pixel value":
            continue
        if len(cells) < 2 or not cells[0].isdecimal() or not cells[1] or int(cells[0]) in names:
            raise InputError(
                f"{path}: line {number} is {line!r}; each must be a new pixel value and a class, like 1,coal"
            )
        names[int(cells[0])] = cells[1]
    return [f"{name}={value}" for value, name in sorted(names.items())]
