"""CVAT's own XML, for images or for video: polygons, brush masks and ellipses."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import cv2
import numpy as np

from runtime.errors import InputError
from runtime.media.images import find_files
from train.datasets.annotation import Annotation, label_key
from train.datasets.outlines import Canvas, check_size, malformed, read_bytes
from train.datasets.photos import Photo, PhotoSet, split_of

_OUTLINES = ("polygon", "mask", "ellipse")
_Shape = tuple[str, Element]  # with its label, which in a video is the track's


def find(found: PhotoSet) -> None:
    for path in find_files(found.root, {".xml"}):
        try:
            root = ElementTree.fromstring(read_bytes(path))
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            found.problems.append(f"{path}: not valid XML ({error})")
            continue
        if root.tag == "annotations" and any(element.tag in _OUTLINES for element in root.iter()):
            with malformed(path, "CVAT"):
                _add_photos(found, path, root)
        elif any(element.tag in ("box", "bndbox") for element in root.iter()):  # the second is PASCAL VOC's
            found.boxes_only.append(path)
    if found.photos:
        found.note_unlabelled()


def _add_photos(found: PhotoSet, path: Path, root: Element) -> None:
    numbers = {label_key(name.text): number for number, name in enumerate(root.iterfind("meta//label/name"))}
    for name, image, shapes in _frames(found, root):
        shapes = [(label, shape) for label, shape in shapes if shape.tag in (*_OUTLINES, "box")]
        if not shapes:
            continue
        split = split_of([image.get("subset", "")]) or found.split_at(path) or split_of([path.stem])
        read = partial(read_cvat, path, (image.get("width"), image.get("height")), shapes, numbers)
        try:
            found.photos.append(Photo(found.locate(path, name, split), path, split, read))
        except InputError as error:
            found.problems.append(str(error))


def _frames(found: PhotoSet, root: Element) -> list[tuple[str, Element, list[_Shape]]]:
    """Each picture's name, the element that says its size and subset, and its shapes."""
    frames = [
        (one.attrib["name"], one, [(shape.get("label", ""), shape) for shape in one]) for one in root.iter("image")
    ]
    tracked, names = defaultdict(list), {picture.stem: picture.name for picture in found.pictures}
    for track in root.iter("track"):
        for shape in track:
            if shape.get("outside") != "1":
                tracked[f"frame_{int(shape.attrib['frame']):06}", track.get("subset", "")].append(
                    (track.attrib["label"], shape)
                )
    return frames + [
        (names.get(stem, stem), Element("image", subset=subset), own) for (stem, subset), own in tracked.items()
    ]


def read_cvat(
    path: Path,
    size: tuple[str | None, str | None],
    shapes: list[_Shape],
    numbers: dict[str, int],
    width: int,
    height: int,
) -> Annotation:
    """Shapes are drawn by their z order, and a box among outlines is filled, as in CVAT's own masks."""
    canvas = Canvas(width, height)
    with malformed(path, "CVAT"):
        check_size(path, size, width, height)
        for label, shape in sorted(shapes, key=lambda one: int(one[1].get("z_order", 0))):
            if shape.tag == "mask":
                _paint_runs(canvas.pixels, shape, canvas.value(label))
            else:
                canvas.polygon(canvas.points(_corners(shape)), canvas.value(label))
    return canvas.annotation(numbers)


def _corners(shape: Element) -> np.ndarray:
    def numbers(*keys: str) -> np.ndarray:
        return np.array([shape.attrib[key] for key in keys], float)

    if shape.tag == "polygon":
        return np.array([point.split(",") for point in shape.attrib["points"].split(";")], float)
    if shape.tag == "ellipse":
        angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
        centre, offsets = numbers("cx", "cy"), np.c_[np.cos(angles), np.sin(angles)] * numbers("rx", "ry")
    else:
        centre = (numbers("xtl", "ytl") + numbers("xbr", "ybr")) / 2
        offsets = (numbers("xbr", "ybr") - centre) * [[-1, -1], [1, -1], [1, 1], [-1, 1]]
    clockwise = cv2.getRotationMatrix2D((0, 0), float(shape.get("rotation", 0)), 1)[:, :2]
    return centre + offsets @ clockwise


def _paint_runs(pixels: np.ndarray, shape: Element, value: int) -> None:
    """The runs go row by row through the mask's own box, and the first is of pixels outside the mask."""
    left, top, width, height = (round(float(shape.attrib[key])) for key in ("left", "top", "width", "height"))
    runs = [int(run) for run in shape.attrib["rle"].split(",")]
    # Some versions state the height, and the width, one too small.
    width += sum(runs) == (width + 1) * (height + 1)
    if min(runs) < 0 or min(left, top) < 0 or sum(runs) % width or sum(runs) > 4 * pixels.size:
        raise ValueError("a mask's run lengths do not fit its box")
    patch = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(-1, width)
    window = pixels[top : top + len(patch), left : left + width]
    window[patch[: window.shape[0], : window.shape[1]]] = value
