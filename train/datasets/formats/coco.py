"""COCO: one JSON file for many photos, with polygons or run lengths."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from runtime.errors import InputError
from train.datasets.annotation import Annotation, label_key
from train.datasets.outlines import Canvas, check_size, malformed
from train.datasets.photos import Photo, PhotoSet, split_of


def read_coco(
    path: Path, image: dict[str, Any], annotations: list[Any], names: dict[Any, str], width: int, height: int
) -> Annotation:
    """COCO gives no order, so small objects are drawn over large ones: a lump lies on the belt."""
    canvas = Canvas(width, height)
    with malformed(path, "COCO"):
        check_size(path, (image.get("width"), image.get("height")), width, height)
        for annotation in sorted(annotations, key=lambda annotation: -_extent(annotation)):
            value, outline = canvas.value(names[annotation["category_id"]]), annotation.get("segmentation")
            if not outline:
                raise ValueError(f"{image['file_name']} has a box with no outline; export it for segmentation")
            if isinstance(outline, dict):
                check_size(path, outline["size"][::-1], width, height)
                canvas.pixels[decode_runs(outline["counts"], width, height)] = value
            else:
                for polygon in outline:
                    canvas.polygon(canvas.points(polygon), value)
        return canvas.drawing({label_key(name): int(number) for number, name in names.items()})


def _extent(annotation: dict[str, Any]) -> float:
    outline = annotation.get("segmentation")
    if isinstance(outline, dict):
        return sum(_run_lengths(outline["counts"])[1::2])
    parts = (np.array(part, float).reshape(-1, 2).clip(-1e9, 1e9) for part in outline or () if len(part) > 4)
    return sum(cv2.contourArea(part.astype(np.float32)) for part in parts)


def _run_lengths(counts: str | list[int]) -> list[int]:
    """The compact form holds 5 bits a character, low bits first, as differences from the run two back."""
    if not isinstance(counts, str):
        return counts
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
        split = found.split_at(path) or split_of([path.stem])
        names = {category["id"]: category["name"] for category in document["categories"]}
        annotations = defaultdict(list)
        for annotation in document["annotations"]:
            annotations[annotation["image_id"]].append(annotation)
        for image in (image for image in document["images"] if image["id"] in annotations):
            draw = partial(read_coco, path, image, annotations[image["id"]], names)
            try:
                found.photos.append(Photo(found.locate(path, image["file_name"], split), path, split, draw))
            except InputError as error:
                found.problems.append(str(error))
