"""What the formats that save outlines share: reading their files, and filling the outlines in."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from runtime.errors import InputError
from train.datasets.annotation import MAX_CLASSES, UNLABELLED, Annotation, label_key

MAX_FILE_BYTES = 2**30
MAX_CORNERS = 100_000


def read_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 2**20} MB; split it")
    return path.read_bytes()


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def polygon_area(corners: np.ndarray) -> float:
    return cv2.contourArea(corners.clip(-1e9, 1e9).astype(np.float32)) if len(corners) >= 3 else 0


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except InputError:
        raise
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


class Canvas:
    def __init__(self, width: int, height: int) -> None:
        self.pixels = np.zeros((height, width), np.uint8)
        self._keys = [UNLABELLED]
        self._polygons: list[tuple[str, np.ndarray]] = []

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
            self._polygons.append((self._keys[value], corners))
            cv2.fillPoly(self.pixels, [np.rint(corners).astype(np.int32)], (value,))

    def exact_polygon(self, corners: np.ndarray, value: int) -> None:
        """Only the pixels whose centres are inside. `polygon` takes the outline too, as LabelMe and CVAT do."""
        left, top = np.floor(corners.min(0)).clip(0).astype(int).tolist()
        right, bottom = np.ceil(corners.max(0)).clip(0).astype(int).tolist()
        if (window := self.pixels[top:bottom, left:right]).size:
            self._polygons.append((self._keys[value], corners))
            doubled = np.zeros((2 * window.shape[0], 2 * window.shape[1]), np.uint8)
            cv2.fillPoly(doubled, [np.rint(2 * (corners - (left, top))).astype(np.int32)], (1,))
            window[doubled[1::2, 1::2] > 0] = value

    def annotation(self, numbers: dict[str, int] | None = None) -> Annotation:
        return Annotation(self.pixels, self._keys, numbers or {}, named=True, polygons=self._polygons)


def check_size(path: Path, stated: tuple[Any, Any], width: int, height: int) -> None:
    if all(stated) and (int(stated[0]), int(stated[1])) != (width, height):
        raise InputError(
            f"{path}: drawn on a {stated[0]}x{stated[1]} picture, but the photo is {width}x{height}; "
            "was it resized or rotated after labelling?"
        )
