"""From the values, colours and names in the labels to class indices."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from runtime.errors import InputError
from runtime.folder import Manifest
from runtime.segmenter import UNKNOWN
from train.readers.images import natural_key
from train.readers.masks import MAX_CLASSES, UNLABELLED, VOID, Drawing, colour_key
from train.readers.shapes import label_key

_VOC_VOID = "#e0e0c0"
_USUAL_COLOURS = {"coal": [0, 128, 0], "rock": [128, 0, 0], "shadow": [0, 0, 0], "background": [0, 0, 0]}
# Below this share, what lies between outlines is slivers; above it, a background that needs a class.
_SLIVER_SHARE = 0.05


def voc_colour(number: int) -> list[int]:
    """The palette of PASCAL VOC and LabelMe, which deals a number's bits to red, green and blue from the top."""
    return [sum((number >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3)) for channel in range(3)]


_VOC_NUMBERS = {colour_key(*voc_colour(number)): number for number in range(255)}


@dataclass
class Tally:
    """What a set of drawings holds."""

    pixels: Counter[str] = field(default_factory=Counter)
    numbers: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    first_file: dict[str, Path] = field(default_factory=dict)
    named: bool = False

    def add(self, drawing: Drawing, path: Path) -> None:
        self.named |= drawing.named
        for key, count in drawing.counts.items():
            self.pixels[key] += count
            self.first_file.setdefault(key, path)
        for key, number in drawing.numbers.items():
            self.numbers[key].add(number)


@dataclass(frozen=True)
class Classes:
    names: list[str]
    colours: list[list[int]]
    labelling: dict[str, int]  # key to class index, or to UNKNOWN for pixels that teach and score nothing
    of_a_model: bool = False

    @classmethod
    def of_model(cls, manifest: Manifest) -> Classes:
        """Reads labels written as in training, by a class's name, or by its index if training's values allow that."""
        labelling = {VOID: UNKNOWN, UNLABELLED: UNKNOWN, _VOC_VOID: UNKNOWN, "255": UNKNOWN}
        labelling |= {label_key(name): index for index, name in enumerate(manifest.classes)}
        indices = {str(index): index for index in range(len(manifest.classes))}
        if all(manifest.labelling.get(key, index) == index for key, index in indices.items()):
            labelling |= indices
        return cls(manifest.classes, manifest.colours, labelling | manifest.labelling, of_a_model=True)

    def indices(self, drawing: Drawing, path: Path) -> np.ndarray:
        used = [key for key in drawing.counts if key != VOID]
        strange = [key for key in used if key not in self.labelling]
        own_palette = {colour_key(*colour): index for index, colour in enumerate(self.colours)}
        if (
            self.of_a_model
            and not drawing.named
            and all(own_palette.get(key, -1) == drawing.numbers.get(key) for key in used)
        ):
            return drawing.pixels  # the model's own palette, as `coal-run predict` writes it
        if strange and not any(key.startswith("#") for key in self.labelling.keys() - {_VOC_VOID}):
            # These classes go by number, so a coloured mask is read by its palette, or else by VOC's.
            numbers = {} if drawing.named else drawing.numbers or _VOC_NUMBERS
            if all(str(numbers.get(key)) in self.labelling for key in used):
                drawing, strange = replace(drawing, keys=[str(numbers.get(key)) for key in drawing.keys]), []
        if strange:
            raise InputError(f"{path}: has the label {strange[0]}, which is none of {', '.join(self.names)}")
        table = np.full(256, UNKNOWN, np.uint8)
        table[: len(drawing.keys)] = [self.labelling.get(key, UNKNOWN) for key in drawing.keys]
        return cv2.LUT(drawing.pixels, table)

    def in_order_of(self, other: Classes) -> Classes | None:
        """These labels read as `other`'s classes, if it has all of their names."""
        places = {label_key(name): index for index, name in enumerate(other.names)}
        moved = {index: places.get(label_key(name), UNKNOWN) for index, name in enumerate(self.names)}
        if UNKNOWN in moved.values():
            return None
        labelling = {key: moved.get(index, UNKNOWN) for key, index in self.labelling.items()}
        return Classes(other.names, other.colours, labelling)

    def share(self, index: int, tally: Tally) -> float:
        own = (count for key, count in tally.pixels.items() if self.labelling.get(key, UNKNOWN) == index)
        return sum(own) / tally.pixels.total()

    def describe(self, tally: Tally) -> list[str]:
        """A line for each class: its share of the pixels and how the labels write it."""
        lines = []
        for index, name in (*enumerate(self.names), (UNKNOWN, "(ignored)")):
            keys = [key for key in tally.pixels if self.labelling.get(key, UNKNOWN) == index]
            if keys or index != UNKNOWN:
                written = ", ".join(keys).replace(UNLABELLED, "unlabelled pixels")
                lines.append(f"{index:>3} {name:<16} {self.share(index, tally):6.1%}  {written}")
        return lines


def decide_classes(
    tally: Tally, given: Sequence[str] = (), ignore: Sequence[str] | None = None, unlabelled: str = "auto"
) -> Classes:
    """`given` holds `name` or `name=key` in class order; a name may be given twice, with different keys."""
    ignored = {VOID, _VOC_VOID, *map(_key, ignore or ())}
    entries = [_entry(text) for text in given if text.strip()]
    entries = [(name, key) for name, key in entries if label_key(name) != VOID]
    keys = [key for key in tally.pixels if key not in ignored and key != UNLABELLED]
    if ignore is None and not any(key == "255" for _, key in entries) and _marks_void(keys, len(entries), tally.named):
        ignored.add("255")
        keys.remove("255")
    if tally.named or any(key for _, key in entries):
        pairs = [(name, key or label_key(name)) for name, key in entries] or _by_name(keys, tally)
    else:
        pairs = _by_number(keys, tally, [name for name, _ in entries])

    gaps = tally.pixels[UNLABELLED] / tally.pixels.total()
    if gaps and (unlabelled == "background" or (unlabelled == "auto" and gaps > _SLIVER_SHARE)):
        background = next((name for name, _ in pairs if label_key(name) == "background"), None)
        pairs = [*pairs, (background, UNLABELLED)] if background else [("background", UNLABELLED), *pairs]
    names = list(dict.fromkeys(name for name, _ in pairs))
    labelling = {key: names.index(name) for name, key in pairs if key} | dict.fromkeys(sorted(ignored), UNKNOWN)
    labelling.setdefault(UNLABELLED, UNKNOWN)
    if strange := [key for key in keys if key not in labelling]:
        raise InputError(
            f"{tally.first_file[strange[0]]}: has the label {strange[0]}, which is none of {', '.join(names)}; "
            f"add it to the classes, or pass --ignore '{strange[0]}'"
        )
    if not 2 <= len(names) <= MAX_CLASSES:
        raise InputError(f"the labels hold {len(names)} classes, and a segmenter needs 2 to {MAX_CLASSES}")
    return Classes(names, _colours(names, labelling), labelling)


def _key(text: str) -> str:
    if match := re.fullmatch(r"#([0-9a-f]{6})", text.strip().casefold()):
        return colour_key(*bytes.fromhex(match[1]))
    return label_key(text)


def _entry(text: str) -> tuple[str, str]:
    name, _, key = text.partition("=")
    return name.strip().replace("_background_", "background"), _key(key)


def _marks_void(keys: list[str], name_count: int, named: bool) -> bool:
    """255 beside class indices means "ignore"; beside one other value, colours or spread-out greys, it is a class."""
    others = [key for key in keys if key != "255"]
    indices = all(key.isdigit() and int(key) < max(name_count, 4 * len(others)) for key in others)
    return "255" in keys and not named and len(others) > 1 and indices and name_count != len(keys)


def _by_name(keys: list[str], tally: Tally) -> list[tuple[str, str]]:
    def rank(key: str) -> tuple[bool, int, list[str | int]]:
        return key != "background", min(tally.numbers[key], default=0), natural_key(key)

    return [(key, key) for key in sorted(keys, key=rank)]


def _by_number(keys: list[str], tally: Tally, names: list[str]) -> list[tuple[str, str]]:
    numbers = _numbers(keys, tally)
    if numbers is None:
        keys = sorted(keys, key=natural_key)
        if names:
            example = ",".join(f"{name}={key}" for name, key in zip(names, keys, strict=False))
            raise InputError(f"the masks' colours ({', '.join(keys)}) have no order; name them like '{example}'")
        return [(f"class_{index}", key) for index, key in enumerate(keys)]
    used = sorted(set(numbers.values()))
    if names and used and used[-1] < len(names):
        used = list(range(len(names)))
    names = names or [f"class_{number}" for number in used]
    if len(names) != len(used) or len(set(names)) < len(names):
        rare = min(keys, key=tally.pixels.__getitem__)
        raise InputError(
            f"{len(set(names))} different class names are given, but the masks hold {', '.join(keys)}; "
            f"the rarest, {rare}, is first seen in {tally.first_file[rare]}"
        )
    pairs = zip(names, used, strict=True)
    return [(name, key) for name, number in pairs for key in [k for k in keys if numbers[k] == number] or [""]]


def _numbers(keys: list[str], tally: Tally) -> dict[str, int] | None:
    """The class number behind each key: its grey value, its palette index, or its place in the VOC palette."""
    if all(key.isdigit() for key in keys):
        return {key: int(key) for key in keys}
    palette = {key: min(tally.numbers[key]) for key in keys if len(tally.numbers[key]) == 1}
    if len(set(palette.values())) < len(palette):
        palette = {}
    for table in (palette, _VOC_NUMBERS):
        # Index masks may be mixed in with coloured ones.
        numbers = {str(number): number for key, number in table.items() if key in keys} | table
        if all(key in numbers for key in keys):
            return {key: numbers[key] for key in keys}
    return None


def _colours(names: list[str], labelling: dict[str, int]) -> list[list[int]]:
    """The masks' own colours where they have any, else the papers' colours by name, else VOC's."""
    own = {index: list(bytes.fromhex(key[1:])) for key, index in labelling.items() if re.fullmatch("#[0-9a-f]{6}", key)}
    own.pop(UNKNOWN, None)
    own = own or {index: colour for index, name in enumerate(names) if (colour := _USUAL_COLOURS.get(label_key(name)))}
    colours: list[list[int]] = []
    for index in range(len(names)):
        spare = (voc_colour(number % 255) for number in range(index, index + 255))
        wishes = [*([own[index]] if index in own else []), *(colour for colour in spare if colour not in own.values())]
        colours.append(next(colour for colour in wishes if colour not in colours))
    return colours
