"""Finding the labelled photos in a folder, however it is laid out."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from runtime.errors import InputError
from runtime.media.images import find_files, natural_key
from train.datasets.formats import cvat, json_files, masks, roboflow, yolo
from train.datasets.photos import NoLabelsError, PhotoSet, split_of

# By what a message calls it, the function that adds a format's photos to a `PhotoSet`. The first to find any wins.
FORMATS = {
    "images/ beside masks/ with matching file names, as also in VOC, mmsegmentation and CVAT": masks.find,
    "LabelMe or COCO JSON": json_files.find,
    "CVAT XML": cvat.find,
    "YOLO polygons": yolo.find,
    "Roboflow's NAME_mask.png": roboflow.find,
}


def find_photos(root: Path) -> PhotoSet:
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    found = PhotoSet(root, find_files(root))
    for find in FORMATS.values():
        if not found.photos:
            find(found)
    if found.boxes_only and not found.photos:
        raise InputError(
            f"{found.boxes_only[0]}: has only boxes, and a segmenter needs each object's outline; "
            "label with polygons or a brush, and export for segmentation"
        )
    if not found.photos and not found.problems:
        raise NoLabelsError(f"{root}: no labelled photos; expected one of: {'; '.join(FORMATS)}")
    found.photos.sort(key=lambda photo: natural_key(photo.path))
    _apply_voc_splits(found)
    return found


def _apply_voc_splits(found: PhotoSet) -> None:
    splits: dict[str, str] = {}
    for path in find_files(found.root, {".txt"}):
        if path.parent.name.casefold() in ("segmentation", "splits") and (split := split_of([path.stem])):
            lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
            splits |= {line.strip(): split for line in lines}
    found.photos = [replace(photo, split=splits.get(photo.path.stem, photo.split)) for photo in found.photos]
