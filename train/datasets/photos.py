"""Labelled photos, as the readers of the label formats give them."""

from __future__ import annotations

import base64
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

import numpy as np

from runtime.errors import InputError
from runtime.media.images import read_image
from train.datasets.annotation import Annotation
from train.datasets.outlines import malformed, read_json, read_text

_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "val"
)
_CLASS_FILES = ("classes.txt", "class_names.txt", "labels.txt", "obj.names", "labels/classes.txt")


class NoLabelsError(InputError):
    pass


@dataclass(frozen=True)
class Photo:
    path: Path
    label_path: Path
    split: str
    read_labels: Callable[[int, int], Annotation]
    embedded: bool = False

    def read(self) -> tuple[np.ndarray, Annotation]:
        if self.embedded:
            with malformed(self.path, "LabelMe"):
                image = read_image(self.path, base64.b64decode(read_json(self.path)["imageData"]))
        else:
            image = read_image(self.path)
        height, width = image.shape[:2]
        annotation = self.read_labels(width, height)
        if annotation.pixels.shape != (height, width):
            size = "{1}x{0}".format(*annotation.pixels.shape)
            raise InputError(f"{self.label_path}: is {size}, but its photo is {width}x{height} when upright")
        return image, annotation


@dataclass
class PhotoSet:
    """`problems` stop a training run; `notes` name what is left out."""

    root: Path
    pictures: list[Path]  # every picture file below it
    photos: list[Photo] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    boxes_only: list[Path] = field(default_factory=list)  # label files that have no outlines
    listed_classes: list[str] = field(default_factory=list)  # by the format's own file, as `name=key`

    @property
    def homes(self) -> list[Path]:
        """Where a file about the whole data set may be. A split's folder goes by the set that it is in."""
        return [self.root, *([self.root.resolve().parent] if split_of([self.root.resolve().name]) else [])]

    def of(self, *splits: str) -> list[Photo]:
        """The photos of the first of `splits` that has any; "" stands for photos in no split."""
        return next((found for split in splits if (found := [p for p in self.photos if p.split == split])), [])

    def split_at(self, path: Path) -> str:
        return split_of(path.relative_to(self.root).parts[:-1])

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        by_name = defaultdict(list)
        for path in self.pictures:
            by_name[path.name.casefold()].append(path)
        return by_name

    def locate(self, annotation: Path, written: str, split: str) -> Path:
        """The photo that an annotation file names. Only files inside the data folder count, wherever it points."""
        parts = PureWindowsPath(written).parts
        name = parts[-1].casefold()
        candidates = self._by_name.get(name) or self._by_name.get(unquote(name), [])  # web tools percent-encode it
        beside = os.path.normpath(annotation.parent.joinpath(*parts))
        strongest_first: tuple[Callable[[Path], bool], ...] = (
            lambda path: os.path.normpath(path) == beside,
            lambda path: path.parts[-len(parts) :] == parts,
            lambda path: path.parent == annotation.parent,
            lambda path: self.split_at(path) == split,
        )
        for fits in strongest_first:
            candidates = [path for path in candidates if fits(path)] or candidates
        if len(candidates) != 1:
            raise InputError(f"{annotation}: {len(candidates) or 'no'} files in {self.root} match its photo {written}")
        return candidates[0]

    def note_unlabelled(self) -> None:
        labelled = {stem for photo in self.photos for stem in (photo.path.with_suffix(""), photo.label_path.stem)}
        others = [path for path in self.pictures if path.with_suffix("") not in labelled and path.stem not in labelled]
        self.notes += [f"{path}: has no labels, and is left out" for path in others]

    def class_list(self) -> list[str]:
        """The lines of classes.txt, or of one of its usual other names, or else what the format lists."""
        paths = (folder / name for folder in self.homes for name in _CLASS_FILES)
        return next((read_text(path).splitlines() for path in paths if path.is_file()), self.listed_classes)


def split_of(names: Iterable[str]) -> str:
    words = (re.sub(r"^(instances|annotations)_|\d+$", "", name.casefold()) for name in names)
    return next((_SPLITS[word] for word in words if word in _SPLITS), "")
