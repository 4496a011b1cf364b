"""YOLO segmentation: labels/NAME.txt beside images/NAME.jpg, with a polygon on each line and the names in data.yaml."""

from __future__ import annotations

from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import yaml

from runtime.errors import InputError
from runtime.media.images import find_files
from train.datasets.annotation import Annotation, label_key
from train.datasets.outlines import Canvas, malformed, polygon_area, read_text
from train.datasets.photos import Photo, PhotoSet, split_of

_BOX_NUMBERS = (4, 5)  # after the class: a box, or a box and its confidence
_OVERSHOOT = 0.1  # converters leave corners a little outside the picture; more than this means pixels


def find(found: PhotoSet) -> None:
    texts = {path.with_suffix(""): path for path in find_files(found.root, {".txt"})}
    pairs = [(picture, texts[stem]) for picture in found.pictures if (stem := _label_stem(found, picture)) in texts]
    lines = (line.split() for _, path in pairs for line in read_text(path).splitlines() if line.strip())
    if not any(len(words) - 1 > max(_BOX_NUMBERS) for words in lines):
        found.boxes_only += [path for _, path in pairs[:1]]
        return
    settings_path, settings = _settings(found)
    with malformed(settings_path, "YOLO"):
        names, splits = _names(found, settings), _splits(found, settings_path, settings)
    for picture, path in pairs:
        listed = (splits[place] for place in (picture.resolve(), *picture.resolve().parents) if place in splits)
        found.photos.append(
            Photo(picture, path, next(listed, found.split_at(picture)), partial(read_yolo, path, names))
        )
    found.note_unlabelled()


def _label_stem(found: PhotoSet, picture: Path) -> Path:
    """The last folder that is named images becomes labels. Without one, the labels lie beside the pictures."""
    *folders, name = picture.relative_to(found.root).with_suffix("").parts
    if "images" in folders:
        folders[len(folders) - 1 - folders[::-1].index("images")] = "labels"
    return found.root.joinpath(*folders, name)


def _settings(found: PhotoSet) -> tuple[Path, dict[str, Any]]:
    beside = [path for folder in found.homes for path in sorted(folder.glob("*.y*ml"))]
    for path in [*beside, *find_files(found.root, {".yaml", ".yml"})]:
        try:
            # Every value stays text, so a class named "no" or "1" keeps its name.
            settings = yaml.load(read_text(path), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{path}: not valid YAML ({' '.join(str(error).split())})") from error
        if isinstance(settings, dict) and settings.get("names"):
            return path, settings
    return found.root, {}


def _names(found: PhotoSet, settings: dict[str, Any]) -> dict[int, str]:
    names = settings.get("names") or [name for name in found.class_list() if name.strip()]
    if isinstance(names, str):
        raise ValueError("names must be a list, such as [coal, rock]")
    if isinstance(names, dict):
        return {int(number): name for number, name in names.items()}
    return dict(enumerate(names))


def _splits(found: PhotoSet, settings_path: Path, settings: dict[str, Any]) -> dict[Path, str]:
    """By folder or picture. Training comes last, so it wins where `val` names the same folder for want of another."""
    splits: dict[Path, str] = {}
    for key in sorted(settings, key=lambda key: split_of([key]) == "train"):
        if split := split_of([key]):
            for written in [settings[key]] if isinstance(settings[key], str) else settings[key]:
                place = _locate(settings_path.parent, written)
                if place and place.suffix == ".txt":
                    listed = (_locate(place.parent, line) for line in read_text(place).splitlines())
                    splits |= {picture: split for picture in listed if picture}
                elif place:
                    splits[place] = split
    return splits


def _locate(folder: Path, written: str) -> Path | None:
    """The longest end of a written path that is in `folder`. The rest is from the machine that it was made on."""
    parts = [part for part in PureWindowsPath(written.strip()).parts if part != ".." and "\\" not in part]
    ends = (folder.joinpath(*parts[start:]) for start in range(len(parts)))
    return next((path.resolve() for path in ends if path.exists()), None)


def read_yolo(path: Path, names: dict[int, str], width: int, height: int) -> Annotation:
    """Small objects are drawn over large ones, as Ultralytics does. An empty file is a photo with nothing in it."""
    canvas, shapes = Canvas(width, height), []
    with malformed(path, "YOLO"):
        for number, *values in (line.split() for line in read_text(path).splitlines() if line.strip()):
            if len(values) in _BOX_NUMBERS:
                raise ValueError("it has a box among its outlines; outline that object too")
            shares = np.array(values[: len(values) // 2 * 2], float).reshape(-1, 2)  # less a confidence at the end
            if len(shares) < 3 or not (np.abs(shares - 0.5) <= 0.5 + _OVERSHOOT).all():
                raise ValueError("an outline needs three corners or more, as shares of the picture from 0 to 1")
            if not float(number).is_integer() or (names and int(float(number)) not in names):
                raise ValueError(f"class {number} is not among the {len(names)} names")
            shapes.append((int(float(number)), canvas.points(shares * (width, height))))
        numbers = {}
        for index, corners in sorted(shapes, key=lambda shape: -polygon_area(shape[1])):
            name = names.get(index, f"class_{index}")
            numbers[label_key(name)] = index
            canvas.exact_polygon(corners, canvas.value(name))
    return canvas.annotation(numbers)
