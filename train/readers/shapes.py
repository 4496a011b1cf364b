"""Labels saved as outlines: LabelMe shapes, and COCO polygons and run lengths."""

from __future__ import annotations

import base64
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from runtime.errors import InputError
from train.readers.masks import MAX_CLASSES, UNLABELLED, VOID, Drawing

MAX_JSON_BYTES = 2**30
MAX_CORNERS = 100_000
_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def read_json(path: Path) -> Any:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_JSON_BYTES // 2**20} MB; split it")
    try:
        return json.loads(path.read_bytes())
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error})") from error


@contextmanager
def malformed(path: Path, kind: str) -> Iterator[None]:
    """Turn a missing field or a value of the wrong type into a message that names the file."""
    try:
        yield
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, OSError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: not a valid {kind} file ({cause})") from error


def label_key(label: object) -> str:
    """Labels that differ only in case or spaces are one class."""
    key = " ".join(str(label).split()).casefold()
    return {"_background_": "background", "_ignore_": VOID}.get(key, key)


class _Canvas:
    def __init__(self, width: int, height: int) -> None:
        self.pixels = np.zeros((height, width), np.uint8)
        self._keys = [UNLABELLED]

    def value(self, label: object) -> int:
        key = label_key(label)
        if not key or label is None:
            raise ValueError("a shape has no label")
        if key not in self._keys:
            self._keys.append(key)
        if len(self._keys) > MAX_CLASSES + 1:
            raise ValueError(f"more than {MAX_CLASSES} labels")
        return self._keys.index(key)

    def points(self, points: Any) -> np.ndarray:
        corners = np.array(points, np.float64).reshape(-1, 2)
        if len(corners) > MAX_CORNERS:
            raise ValueError(f"a shape has more than {MAX_CORNERS} corners")
        if not (np.abs(corners) <= 4 * max(self.pixels.shape)).all():
            raise ValueError("a corner is not a number, or lies far outside the photo")
        return corners

    def polygon(self, corners: np.ndarray, value: int) -> None:
        if len(corners) >= 3:
            cv2.fillPoly(self.pixels, [np.rint(corners).astype(np.int32)], (value,))

    def drawing(self, numbers: dict[str, int] | None = None) -> Drawing:
        return Drawing(self.pixels, self._keys, numbers or {}, named=True)


def _check_size(path: Path, stated: tuple[Any, Any], width: int, height: int) -> None:
    if all(stated) and (int(stated[0]), int(stated[1])) != (width, height):
        raise InputError(
            f"{path}: drawn on a {stated[0]}x{stated[1]} picture, but the photo is {width}x{height}; "
            "was it resized or rotated after labelling?"
        )


def draw_labelme(path: Path, width: int, height: int) -> Drawing:
    """Later shapes cover earlier ones, as in LabelMe itself."""
    document, canvas = read_json(path), _Canvas(width, height)
    with malformed(path, "LabelMe"):
        _check_size(path, (document.get("imageWidth"), document.get("imageHeight")), width, height)
        for shape in document["shapes"]:
            kind = shape.get("shape_type") or "polygon"
            if kind in _WITHOUT_AREA:
                continue
            points, value = canvas.points(shape["points"]), canvas.value(shape["label"])
            if kind == "rectangle" and len(points) == 2:
                first, opposite = np.rint(points).astype(int).tolist()
                cv2.rectangle(canvas.pixels, first, opposite, (value,), cv2.FILLED)
            elif kind in ("polygon", "rectangle", "oriented_rectangle", "rotation"):
                canvas.polygon(points, value)
            elif kind == "circle":
                radius = round(float(np.hypot(*(points[1] - points[0]))))
                cv2.circle(canvas.pixels, np.rint(points[0]).astype(int).tolist(), radius, (value,), cv2.FILLED)
            elif kind == "mask":
                _paste_bitmap(canvas.pixels, shape["mask"], *points.min(0).astype(int).tolist(), value=value)
            else:
                raise ValueError(f"unknown shape type {kind!r}")
    return canvas.drawing()


def _paste_bitmap(pixels: np.ndarray, encoded: str, *corner: int, value: int) -> None:
    with Image.open(io.BytesIO(base64.b64decode(encoded))) as bitmap:
        if bitmap.width * bitmap.height > 4 * pixels.size:
            raise ValueError("a mask shape is larger than the photo")
        x, y = corner
        patch = np.asarray(bitmap.convert("L"))[max(-y, 0) :, max(-x, 0) :] > 0
    window = pixels[max(y, 0) :, max(x, 0) :][: patch.shape[0], : patch.shape[1]]
    window[patch[: window.shape[0], : window.shape[1]]] = value


def draw_coco(
    path: Path, image: dict[str, Any], annotations: list[Any], names: dict[Any, str], width: int, height: int
) -> Drawing:
    """COCO gives no order, so small objects are drawn over large ones: a lump lies on the belt."""
    canvas = _Canvas(width, height)
    with malformed(path, "COCO"):
        _check_size(path, (image.get("width"), image.get("height")), width, height)
        for annotation in sorted(annotations, key=lambda annotation: -_extent(annotation)):
            value, outline = canvas.value(names[annotation["category_id"]]), annotation.get("segmentation")
            if not outline:
                raise ValueError(f"{image['file_name']} has a box with no outline; export it for segmentation")
            if isinstance(outline, dict):
                _check_size(path, outline["size"][::-1], width, height)
                canvas.pixels[_decode_runs(outline["counts"], width, height)] = value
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


def _decode_runs(counts: str | list[int], width: int, height: int) -> np.ndarray:
    runs = _run_lengths(counts)
    if sum(runs) != width * height or min(runs) < 0:
        raise ValueError("run lengths do not add up to the photo's size")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T
