"""COCO: one JSON file for many photos, with polygons or run lengths."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from runtime.errors import InputError
from runtime.media.images import natural_key
from train.datasets.annotation import VOID, Annotation, label_key
from train.datasets.outlines import Canvas, check_size, malformed, polygon_area
from train.datasets.photos import Photo, PhotoSet, split_of


def read_coco(
    path: Path, image: dict[str, Any], annotations: list[Any], names: dict[Any, str], width: int, height: int
) -> Annotation:
    """COCO gives no order, so small objects are drawn over large ones: a lump lies on the belt."""
    canvas = Canvas(width, height)
    with malformed(path, "COCO"):
        check_size(path, (image.get("width"), image.get("height")), width, height)
        for annotation in annotations:
            if not _parts(annotation):  # something is in this box, but nobody knows where
                x, y, across, down = map(float, annotation["bbox"])
                corners = canvas.points([x, y, x + across, y, x + across, y + down, x, y + down])
                canvas.polygon(corners, canvas.value(VOID))
        for annotation in sorted(annotations, key=lambda annotation: -sum(map(_area, _parts(annotation)))):
            if (category := _id(annotation["category_id"])) not in names:
                raise ValueError(f"category {category} is not among its categories")
            for part in _parts(annotation):
                if isinstance(part, dict):
                    check_size(path, part["size"][::-1], width, height)
                    canvas.pixels[decode_runs(part["counts"], width, height)] = canvas.value(names[category])
                else:
                    canvas.polygon(canvas.points(part), canvas.value(names[category]))
        order = sorted(names, key=natural_key)
        return canvas.annotation({label_key(names[category]): number for number, category in enumerate(order)})


def _id(value: Any) -> str:
    """Converters write one id as 1, 1.0 or "1"."""
    return str(value).strip().removesuffix(".0")


def _parts(annotation: dict[str, Any]) -> list[Any]:
    """Its polygons and run lengths. Converters leave out the outer list, or write a polygon as pairs."""
    outline = annotation.get("segmentation") or []
    if isinstance(outline, dict) or (outline and not isinstance(outline[0], list | dict)):
        return [outline]
    if outline and all(isinstance(part, list) and len(part) == 2 and not isinstance(part[0], list) for part in outline):
        return [outline]
    return [part for part in outline if part]


def _area(part: Any) -> float:
    if isinstance(part, dict):
        return sum(_run_lengths(part["counts"])[1::2])
    return polygon_area(np.array(part, float).reshape(-1, 2))


def _run_lengths(counts: str | list[int]) -> list[int]:
    """The compact form holds 5 bits a character, low bits first, as differences from the run two back."""
    if not isinstance(counts, str):
        return counts
    if counts.startswith("b'"):  # str() of pycocotools' bytes
        counts = counts[2:-1].replace("\\\\", "\\")
    runs: list[int] = []
    number = shift = 0
    for code in counts.encode("ascii"):
        code -= 48
        number, shift = number | (code & 31) << shift, shift + 5
        if shift > 40:
            raise ValueError("a run length is too long")
        if not code & 32:
            number -= 1 << shift if code & 16 else 0
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = shift = 0
    return runs


def decode_runs(counts: str | list[int], width: int, height: int) -> np.ndarray:
    runs = _run_lengths(counts)
    if sum(runs) != width * height or min(runs) < 0:
        raise ValueError("run lengths do not add up to the photo's size")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T


def add_photos(found: PhotoSet, path: Path, document: Any) -> None:
    with malformed(path, "COCO"):
        if not any(map(_parts, document["annotations"])):  # also the captions and key points of a whole export
            found.boxes_only += [path] * any("bbox" in annotation for annotation in document["annotations"])
            return
        split = found.split_at(path) or split_of(re.split(r"[-_. ]", path.stem))
        names = {_id(category["id"]): category["name"] for category in document["categories"]}
        images = {_id(image["id"]): image for image in document["images"]}
        if len(images) < len(document["images"]):
            raise ValueError("two images have the same id")
        annotations = defaultdict(list)
        for annotation in document["annotations"]:
            annotations[_id(annotation["image_id"])].append(annotation)
        if lost := annotations.keys() - images.keys():
            found.notes.append(f"{path}: has labels for image {min(lost)}, which it does not list")
        for key, image in images.items():
            if key not in annotations:
                continue
            try:
                photo = found.locate(path, image.get("file_name") or image["path"], split)
            except InputError as error:
                found.problems.append(str(error))
                continue
            read = partial(read_coco, path, image, annotations[key], names)
            found.photos.append(Photo(photo, path, split or found.split_at(photo), read))
