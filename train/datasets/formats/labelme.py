"""LabelMe: a JSON file for each photo, in the old form or the new."""

from __future__ import annotations

import base64
import io
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from train.datasets.annotation import Annotation
from train.datasets.outlines import Canvas, check_size, malformed, read_json
from train.datasets.photos import Photo, PhotoSet

_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def read_labelme(path: Path, width: int, height: int) -> Annotation:
    """Later shapes cover earlier ones, as in LabelMe itself."""
    document, canvas = read_json(path), Canvas(width, height)
    with malformed(path, "LabelMe"):
        check_size(path, (document.get("imageWidth"), document.get("imageHeight")), width, height)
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
    return canvas.annotation()


def _paste_bitmap(pixels: np.ndarray, encoded: str, *corner: int, value: int) -> None:
    with Image.open(io.BytesIO(base64.b64decode(encoded))) as bitmap:
        if bitmap.width * bitmap.height > 4 * pixels.size:
            raise ValueError("a mask shape is larger than the photo")
        x, y = corner
        patch = np.asarray(bitmap.convert("L"))[max(-y, 0) :, max(-x, 0) :] > 0
    window = pixels[max(y, 0) :, max(x, 0) :][: patch.shape[0], : patch.shape[1]]
    window[patch[: window.shape[0], : window.shape[1]]] = value


def add_photos(found: PhotoSet, path: Path, document: Any) -> None:
    with malformed(path, "LabelMe"):
        if not document["shapes"]:
            found.notes.append(f"{path}: has no shapes, and is left out")
            return
        split = found.split_at(path)
        embedded = bool(document.get("imageData"))
        image = path if embedded else found.locate(path, document["imagePath"], split)
        found.photos.append(Photo(image, path, split, partial(read_labelme, path), embedded))
