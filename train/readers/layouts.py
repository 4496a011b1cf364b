"""Finding the labelled photos in a folder, however it is laid out."""

from __future__ import annotations

import base64
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from runtime.errors import InputError
from train.readers.images import find_files, natural_key, read_image
from train.readers.masks import Drawing, read_mask
from train.readers.shapes import draw_coco, draw_labelme, malformed, read_json

_IMAGE_FOLDERS = {"images", "image", "img", "imgs", "img_dir", "jpegimages", "photos"}
# In order of preference, since VOC also keeps coloured previews beside its masks.
_MASK_FOLDERS = ("segmentationclass", "segmentationclasspng", "masks", "mask", "ann_dir", "annotations", "labels")
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "val"
)
_CLASS_FILES = ("classes.txt", "class_names.txt", "labels.txt")


class NoLabelsError(InputError):
    pass


@dataclass(frozen=True)
class Photo:
    path: Path
    label_path: Path
    split: str
    draw: Callable[[int, int], Drawing]
    embedded: bool = False

    def read(self) -> tuple[np.ndarray, Drawing]:
        if self.embedded:
            with malformed(self.path, "LabelMe"):
                image = read_image(self.path, base64.b64decode(read_json(self.path)["imageData"]))
        else:
            image = read_image(self.path)
        height, width = image.shape[:2]
        drawing = self.draw(width, height)
        if drawing.pixels.shape != (height, width):
            size = "{1}x{0}".format(*drawing.pixels.shape)
            raise InputError(f"{self.label_path}: is {size}, but its photo is {width}x{height} when upright")
        return image, drawing


@dataclass
class Collection:
    """`problems` stop a training run; `notes` name what is left out."""

    root: Path
    photos: list[Photo] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def of(self, *splits: str) -> list[Photo]:
        """The photos of the first of `splits` that has any; "" stands for photos in no split."""
        return next((found for split in splits if (found := [p for p in self.photos if p.split == split])), [])

    def class_list(self) -> list[str]:
        """The lines of classes.txt, or of one of its usual other names."""
        # A split's folder, given alone, goes by the list of the data set that it is in.
        folders = [self.root, *([self.root.resolve().parent] if split_of([self.root.resolve().name]) else [])]
        for path in (folder / name for folder in folders for name in _CLASS_FILES):
            if path.is_file():
                try:
                    return path.read_text(encoding="utf-8-sig").splitlines()
                except UnicodeDecodeError as error:
                    raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
        return []


def find_photos(root: Path) -> Collection:
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    found, images = Collection(root), find_files(root)
    _pair_masks(found, images)
    if not found.photos:
        _read_outlines(found, images)
    if not found.photos and not found.problems:
        raise NoLabelsError(
            f"{root}: no labelled photos; expected images/ beside masks/ with matching file names, "
            "LabelMe or COCO JSON, or the VOC or mmsegmentation layout"
        )
    found.photos.sort(key=lambda photo: natural_key(photo.path))
    _apply_voc_splits(found)
    return found


def split_of(names: Iterable[str]) -> str:
    words = (re.sub(r"^(instances|annotations)_|\d+$", "", name.casefold()) for name in names)
    return next((_SPLITS[word] for word in words if word in _SPLITS), "")


def _draw_mask(path: Path, width: int, height: int) -> Drawing:
    return read_mask(path)


def _pair_masks(found: Collection, files: list[Path]) -> None:
    """Pair files whose paths are the same but for an image folder's name against a mask folder's."""
    images: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    masks: dict[tuple[str, ...], list[tuple[int, Path]]] = defaultdict(list)
    for path in files:
        *folders, stem = (part.casefold() for part in path.relative_to(found.root).with_suffix("").parts)
        role = next((part for part in reversed(folders) if part in _IMAGE_FOLDERS or part in _MASK_FOLDERS), None)
        key = (*(part for part in folders if part != role), stem)
        if role in _IMAGE_FOLDERS:
            images[key].append(path)
        elif role:
            masks[key].append((_MASK_FOLDERS.index(role), path))
    if not masks or not images:
        return
    for key, paths in images.items():
        names = (key[-1], f"{key[-1]}_mask", paths[0].name.casefold())
        candidates = next((masks.pop(full) for name in names if (full := (*key[:-1], name)) in masks), None)
        if not candidates:
            found.notes.append(f"{paths[0]}: has no mask, and is left out")
        elif len(paths) > 1:
            found.problems.append(f"{paths[0]}: shares its name, and so its mask, with {paths[1].name}; rename one")
        else:
            mask = min(candidates)[1]
            found.photos.append(Photo(paths[0], mask, split_of(key[:-1]), partial(_draw_mask, mask)))
    found.notes += [f"{min(candidates)[1]}: has no photo, and is left out" for candidates in masks.values()]


def _read_outlines(found: Collection, files: list[Path]) -> None:
    by_name: dict[str, list[Path]] = defaultdict(list)
    for path in files:
        by_name[path.name.casefold()].append(path)

    def locate(annotation: Path, written: str, split: str) -> Path:
        """Only files inside the data folder are candidates, wherever the written path points."""
        parts = PureWindowsPath(written).parts
        candidates = by_name.get(parts[-1].casefold(), [])
        beside = os.path.normpath(annotation.parent.joinpath(*parts))
        tests: tuple[Callable[[Path], bool], ...] = (
            lambda path: os.path.normpath(path) == beside,
            lambda path: path.parts[-len(parts) :] == parts,
            lambda path: path.parent == annotation.parent,
            lambda path: split_of(path.relative_to(found.root).parts[:-1]) == split,
        )
        for test in tests:
            candidates = [path for path in candidates if test(path)] or candidates
        if len(candidates) != 1:
            raise InputError(f"{annotation}: {len(candidates) or 'no'} files in {found.root} match its photo {written}")
        return candidates[0]

    for path in find_files(found.root, {".json"}):
        folders = path.relative_to(found.root).parts[:-1]
        try:
            document = read_json(path)
            if isinstance(document, dict) and "shapes" in document:
                _add_labelme(found, path, document, split_of(folders), locate)
            elif isinstance(document, dict) and "annotations" in document:
                _add_coco(found, path, document, split_of((*folders, path.stem)), locate)
        except InputError as error:
            found.problems.append(str(error))
    labelled = {stem for photo in found.photos for stem in (photo.path.with_suffix(""), photo.label_path.stem)}
    unlabelled = [path for path in files if path.with_suffix("") not in labelled and path.stem not in labelled]
    found.notes += [f"{path}: has no labels, and is left out" for path in unlabelled]


def _add_labelme(found: Collection, path: Path, document: Any, split: str, locate: Callable[..., Path]) -> None:
    with malformed(path, "LabelMe"):
        if not document["shapes"]:
            found.notes.append(f"{path}: has no shapes, and is left out")
            return
        embedded = bool(document.get("imageData"))
        image = path if embedded else locate(path, document["imagePath"], split)
        found.photos.append(Photo(image, path, split, partial(draw_labelme, path), embedded))


def _add_coco(found: Collection, path: Path, document: Any, split: str, locate: Callable[..., Path]) -> None:
    with malformed(path, "COCO"):
        names = {category["id"]: category["name"] for category in document["categories"]}
        annotations = defaultdict(list)
        for annotation in document["annotations"]:
            annotations[annotation["image_id"]].append(annotation)
        for image in (image for image in document["images"] if image["id"] in annotations):
            draw = partial(draw_coco, path, image, annotations[image["id"]], names)
            try:
                found.photos.append(Photo(locate(path, image["file_name"], split), path, split, draw))
            except InputError as error:
                found.problems.append(str(error))


def _apply_voc_splits(found: Collection) -> None:
    splits: dict[str, str] = {}
    for path in find_files(found.root, {".txt"}):
        if path.parent.name.casefold() in ("segmentation", "splits") and (split := split_of([path.stem])):
            lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
            splits |= {line.strip(): split for line in lines}
    found.photos = [replace(photo, split=splits.get(photo.path.stem, photo.split)) for photo in found.photos]
