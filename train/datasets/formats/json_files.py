"""The formats that are JSON files, told apart by a key that each must have."""

from __future__ import annotations

from runtime.errors import InputError
from runtime.media.images import find_files
from train.datasets.formats import coco, labelme
from train.datasets.outlines import read_json
from train.datasets.photos import PhotoSet

_BY_KEY = {"shapes": labelme.add_photos, "annotations": coco.add_photos}


def find(found: PhotoSet) -> None:
    for path in find_files(found.root, {".json"}):
        try:
            document = read_json(path)
            if key := next((key for key in _BY_KEY if isinstance(document, dict) and key in document), None):
                _BY_KEY[key](found, path, document)
        except InputError as error:
            found.problems.append(str(error))
    if found.photos:
        found.note_unlabelled()
