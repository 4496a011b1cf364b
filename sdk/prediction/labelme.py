"""Masks as LabelMe files, least certain first, so that the next round of labelling is correcting."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from runtime.errors import InputError
from runtime.files import write_whole
from runtime.media.images import write_image
from runtime.segmenter import Segmentation

_SMALLEST_SHARE = 2e-4


def outlines(mask: np.ndarray, classes: list[str]) -> list[dict[str, Any]]:
    """Polygons have no holes, so the large ones come first and what lies inside them is drawn on top."""
    found = []
    for index, name in enumerate(classes):
        contours, tree = cv2.findContours((mask == index).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        for number, contour in enumerate(contours):
            area, corners = cv2.contourArea(contour), cv2.approxPolyDP(contour, max(mask.shape) / 400, True)[:, 0]
            if tree[0, number, 3] < 0 and area > _SMALLEST_SHARE * mask.size and len(corners) >= 3:
                shape = {"label": name, "points": corners.tolist(), "group_id": None, "shape_type": "polygon"}
                found.append((area, {**shape, "flags": {}}))
    return [shape for _, shape in sorted(found, key=lambda pair: -pair[0])]


class LabelMeWriter:
    def __init__(self, folder: Path, classes: list[str]) -> None:
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder}: is not empty, and may hold corrected labels; choose another place with -o")
        self._folder, self._classes = folder, classes
        self._added: list[tuple[float, int, str]] = []

    def add(self, number: int, name: str, frame: np.ndarray, result: Segmentation) -> None:
        if result.status != "ok":
            return
        document = {
            "version": "5.0.1",
            "flags": {"model-labelled": True},
            "shapes": outlines(result.mask, self._classes),
            "imageData": None,
            "imageHeight": frame.shape[0],
            "imageWidth": frame.shape[1],
        }
        write_image(self._folder / f".{number}.jpg", frame)
        (self._folder / f".{number}.json").write_text(json.dumps(document), encoding="utf-8")
        self._added.append((float(result.confidence.mean()), number, name))

    def close(self) -> None:
        """Names the files by rank, since LabelMe walks a folder in the order of its names."""
        for rank, (_, number, name) in enumerate(sorted(self._added), 1):
            stem, draft = f"{rank:06}_{name}", self._folder / f".{number}.json"
            document = json.loads(draft.read_bytes()) | {"imagePath": f"{stem}.jpg"}
            write_whole(self._folder / f"{stem}.json", json.dumps(document, ensure_ascii=False).encode(), durable=False)
            draft.with_suffix(".jpg").rename(self._folder / f"{stem}.jpg")
            draft.unlink()
