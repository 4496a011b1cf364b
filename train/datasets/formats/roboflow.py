"""Roboflow's masks: NAME_mask.png beside NAME.jpg, with the class of each pixel value in _classes.csv."""

from __future__ import annotations

import csv
from functools import partial
from pathlib import Path

from train.datasets.formats.masks import read_photo_mask
from train.datasets.outlines import malformed, read_text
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
    with malformed(path, "Roboflow class"):
        # A spreadsheet may have saved it with its own separator.
        lines = [line.replace(";", ",").replace("\t", ",") for line in read_text(path).splitlines()]
        rows = [row for row in csv.reader(lines, skipinitialspace=True) if any(cell.strip() for cell in row)]
        rows = rows[not rows[0][0].strip().isdecimal() :]
        return [f"{row[1].strip()}={int(row[0])}" for row in sorted(rows, key=lambda row: int(row[0]))]
