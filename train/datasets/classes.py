"""A segmenter's classes, and how the values, colours and names in the labels map to them."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from runtime.errors import InputError
from runtime.folder import Manifest
from runtime.frames import UNKNOWN
from train.datasets.annotation import UNLABELLED, VOID, Annotation, colour_key, label_key

VOC_VOID = "#e0e0c0"


def voc_colour(number: int) -> list[int]:
    """The palette of PASCAL VOC and LabelMe, which deals a number's bits to red, green and blue from the top."""
    return [sum((number >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3)) for channel in range(3)]


VOC_NUMBERS = {colour_key(*voc_colour(number)): number for number in range(255)}


@dataclass
class LabelCounts:
    """What a set of annotations holds, by key."""

    pixels: Counter[str] = field(default_factory=Counter)
    numbers: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))  # as the files number their keys
    first_file: dict[str, Path] = field(default_factory=dict)
    named: bool = False
    outlined: set[str] = field(default_factory=set)  # the keys that have polygons

    def add(self, annotation: Annotation, path: Path) -> None:
        self.named |= annotation.named
        self.outlined |= {key for key, _ in annotation.polygons}
        for key, count in annotation.counts.items():
            self.pixels[key] += count
            self.first_file.setdefault(key, path)
        for key, number in annotation.numbers.items():
            self.numbers[key].add(number)


@dataclass(frozen=True)
class Classes:
    names: list[str]
    colours: list[list[int]]
    labelling: dict[str, int]  # key to class index, or to UNKNOWN for pixels that are neither trained on nor scored
    of_a_model: bool = False

    @classmethod
    def of_model(cls, manifest: Manifest) -> Classes:
        """Reads labels written as in training, by a class's name, or by its index if training's values allow that."""
        labelling = dict.fromkeys((VOID, UNLABELLED, VOC_VOID, "255"), UNKNOWN)
        labelling |= {label_key(name): index for index, name in enumerate(manifest.classes)}
        by_index = {str(index): index for index in range(len(manifest.classes))}
        if all(manifest.labelling.get(key, index) == index for key, index in by_index.items()):
            labelling |= by_index
        return cls(manifest.classes, manifest.colours, labelling | manifest.labelling, of_a_model=True)

    def indices(self, annotation: Annotation, path: Path) -> np.ndarray:
        """The annotation as a mask of class indices."""
        used = [key for key in annotation.counts if key != VOID]
        if self.of_a_model and self._is_own_prediction(annotation, used):
            return annotation.pixels
        keys = annotation.keys
        if strange := [key for key in used if key not in self.labelling]:
            numbers = self._numbers_for_colours(annotation)
            if not all(str(numbers.get(key)) in self.labelling for key in used):
                raise InputError(f"{path}: has the label {strange[0]}, which is none of {', '.join(self.names)}")
            keys = [str(numbers.get(key)) for key in keys]
        table = np.full(256, UNKNOWN, np.uint8)
        table[: len(keys)] = [self.labelling.get(key, UNKNOWN) for key in keys]
        return cv2.LUT(annotation.pixels, table)

    def _is_own_prediction(self, annotation: Annotation, used: list[str]) -> bool:
        """Whether it has this model's palette, as `coal-run predict` writes it."""
        palette = {colour_key(*colour): index for index, colour in enumerate(self.colours)}
        return not annotation.named and all(palette.get(key, -1) == annotation.numbers.get(key) for key in used)

    def _numbers_for_colours(self, annotation: Annotation) -> dict[str, int]:
        """If the classes go by number, a coloured mask is read by its own palette, or else by VOC's."""
        goes_by_colour = any(key.startswith("#") and key != VOC_VOID for key in self.labelling)
        return {} if goes_by_colour or annotation.named else annotation.numbers or VOC_NUMBERS

    def in_order_of(self, other: Classes) -> Classes | None:
        """These labels read as `other`'s classes, if it has all of their names."""
        places = {label_key(name): index for index, name in enumerate(other.names)}
        if any(label_key(name) not in places for name in self.names):
            return None
        moved = {index: places[label_key(name)] for index, name in enumerate(self.names)}
        labelling = {key: moved.get(index, UNKNOWN) for key, index in self.labelling.items()}
        return Classes(other.names, other.colours, labelling)

    def share(self, index: int, counts: LabelCounts) -> float:
        return sum(counts.pixels[key] for key in self._keys_of(index, counts)) / counts.pixels.total()

    def describe(self, counts: LabelCounts) -> list[str]:
        """A line for each class: its share of the pixels and how the labels write it."""
        lines = []
        for index, name in (*enumerate(self.names), (UNKNOWN, "(ignored)")):
            keys = self._keys_of(index, counts)
            if keys or index != UNKNOWN:
                written = ", ".join(keys).replace(UNLABELLED, "unlabelled pixels")
                lines.append(f"{index:>3} {name:<16} {self.share(index, counts):6.1%}  {written}")
        return lines

    def _keys_of(self, index: int, counts: LabelCounts) -> list[str]:
        return [key for key in counts.pixels if self.labelling.get(key, UNKNOWN) == index]
