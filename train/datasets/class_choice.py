"""Deciding a data set's classes from what its labels hold and what the user has named."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from runtime.errors import InputError
from runtime.frames import UNKNOWN
from runtime.media.images import natural_key
from train.datasets.annotation import MAX_CLASSES, UNLABELLED, VOID, colour_key, label_key
from train.datasets.classes import VOC_NUMBERS, VOC_VOID, Classes, LabelCounts, voc_colour

_USUAL_COLOURS = {"coal": [0, 128, 0], "rock": [128, 0, 0], "shadow": [0, 0, 0], "background": [0, 0, 0]}
# Below this share, what lies between outlines is slivers; above it, a background that needs a class.
_SLIVER_SHARE = 0.05
_INDEX_SPARSITY = 4  # class indices may skip values, but grey levels lie further apart than this


class _Entry(NamedTuple):
    """A class's name, and one way in which the labels write it. The key is empty if that is not known."""

    name: str
    key: str


def decide_classes(
    counts: LabelCounts, given: Sequence[str] = (), ignore: Sequence[str] | None = None, unlabelled: str = "auto"
) -> Classes:
    """`given` holds `name` or `name=key` in class order; a name may be given twice, with different keys."""
    entries = [_parse_entry(text) for text in given if text.strip()]
    entries = [entry for entry in entries if label_key(entry.name) != VOID]
    ignored = {VOID, VOC_VOID, *map(_parse_key, ignore or ())}
    keys = [key for key in counts.pixels if key not in ignored and key != UNLABELLED]
    if ignore is None and not counts.named and _255_means_ignore(keys, entries):
        ignored.add("255")
        keys.remove("255")

    if counts.named or any(entry.key for entry in entries):
        entries = [_Entry(name, key or label_key(name)) for name, key in entries] or _by_name(keys, counts)
    else:
        entries = _by_number(keys, counts, [entry.name for entry in entries])
    unlabelled_share = counts.pixels[UNLABELLED] / counts.pixels.total()
    if unlabelled_share and (unlabelled == "background" or (unlabelled == "auto" and unlabelled_share > _SLIVER_SHARE)):
        entries = _with_background(entries)

    names = list(dict.fromkeys(entry.name for entry in entries))
    labelling = {key: names.index(name) for name, key in entries if key} | dict.fromkeys(sorted(ignored), UNKNOWN)
    labelling.setdefault(UNLABELLED, UNKNOWN)
    if strange := [key for key in keys if key not in labelling]:
        raise InputError(
            f"{counts.first_file[strange[0]]}: has the label {strange[0]}, which is none of {', '.join(names)}; "
            f"add it to the classes, or pass --ignore '{strange[0]}'"
        )
    if not 2 <= len(names) <= MAX_CLASSES:
        raise InputError(f"the labels hold {len(names)} classes, and a segmenter needs 2 to {MAX_CLASSES}")
    return Classes(names, class_colours(names, labelling), labelling)


def _parse_key(text: str) -> str:
    if match := re.fullmatch(r"#([0-9a-f]{6})", text.strip().casefold()):
        return colour_key(*bytes.fromhex(match[1]))
    return label_key(text)


def _parse_entry(text: str) -> _Entry:
    name, _, key = text.partition("=")
    return _Entry(name.strip().replace("_background_", "background"), _parse_key(key))


def _255_means_ignore(keys: list[str], entries: list[_Entry]) -> bool:
    """It does beside class indices. Beside one other value, colours or spread-out greys, it is a class."""
    others = [key for key in keys if key != "255"]
    if "255" not in keys or len(others) < 2:
        return False
    is_named = any(entry.key == "255" for entry in entries) or len(entries) == len(keys)
    index_limit = max(len(entries), _INDEX_SPARSITY * len(others))
    return not is_named and all(key.isdigit() and int(key) < index_limit for key in others)


def _with_background(entries: list[_Entry]) -> list[_Entry]:
    """Unlabelled pixels join the class of that name, or else make a new first class."""
    for entry in entries:
        if label_key(entry.name) == "background":
            return [*entries, _Entry(entry.name, UNLABELLED)]
    return [_Entry("background", UNLABELLED), *entries]


def _by_name(keys: list[str], counts: LabelCounts) -> list[_Entry]:
    """The background first, then in the files' own numbering, then in alphabetical order."""

    def rank(key: str) -> tuple[bool, int, list[str | int]]:
        return key != "background", min(counts.numbers[key], default=0), natural_key(key)

    return [_Entry(key, key) for key in sorted(keys, key=rank)]


def _by_number(keys: list[str], counts: LabelCounts, names: list[str]) -> list[_Entry]:
    numbers = _class_numbers(keys, counts)
    if numbers is None:
        keys = sorted(keys, key=natural_key)
        if names:
            example = ",".join(f"{name}={key}" for name, key in zip(names, keys, strict=False))
            raise InputError(f"the masks' colours ({', '.join(keys)}) have no order; name them like '{example}'")
        return [_Entry(f"class_{index}", key) for index, key in enumerate(keys)]
    used = sorted(set(numbers.values()))
    if names and used and used[-1] < len(names):  # some of the named classes are in no mask
        used = list(range(len(names)))
    names = names or [f"class_{number}" for number in used]
    if len(names) != len(used) or len(set(names)) < len(names):
        rare = min(keys, key=counts.pixels.__getitem__)
        raise InputError(
            f"{len(set(names))} different class names are given, but the masks hold {', '.join(keys)}; "
            f"the rarest, {rare}, is first seen in {counts.first_file[rare]}"
        )
    entries = []
    for name, number in zip(names, used, strict=True):
        entries += [_Entry(name, key) for key in keys if numbers[key] == number] or [_Entry(name, "")]
    return entries


def _class_numbers(keys: list[str], counts: LabelCounts) -> dict[str, int] | None:
    """The class number behind each key: its grey value, its palette index, or its place in the VOC palette."""
    if all(key.isdigit() for key in keys):
        return {key: int(key) for key in keys}
    palette = {key: min(counts.numbers[key]) for key in keys if len(counts.numbers[key]) == 1}
    if len(set(palette.values())) < len(palette):  # the files' palettes disagree
        palette = {}
    for table in (palette, VOC_NUMBERS):
        # Index masks may be mixed in with coloured ones.
        numbers = {str(number): number for key, number in table.items() if key in keys} | table
        if all(key in numbers for key in keys):
            return {key: numbers[key] for key in keys}
    return None


def class_colours(names: list[str], labelling: dict[str, int]) -> list[list[int]]:
    """The masks' own colours where they have any, else the papers' colours by name, else VOC's. No two are alike."""
    coloured = {
        key: index for key, index in labelling.items() if re.fullmatch("#[0-9a-f]{6}", key) and index != UNKNOWN
    }
    wished = {index: list(bytes.fromhex(key[1:])) for key, index in coloured.items()}
    if not wished:
        usual = {index: _USUAL_COLOURS.get(label_key(name)) for index, name in enumerate(names)}
        wished = {index: colour for index, colour in usual.items() if colour}
    colours: list[list[int]] = []
    for index in range(len(names)):
        if index in wished and wished[index] not in colours:
            colours.append(wished[index])
        else:
            spare = (voc_colour(number % 255) for number in range(index, index + 255))
            colours.append(next(one for one in spare if one not in colours and one not in wished.values()))
    return colours
