"""The labelmap.txt that CVAT and Datumaro write beside masks: a line of name:R,G,B:parts:actions for each class."""

from __future__ import annotations

import re
from pathlib import Path

from runtime.errors import InputError
from runtime.media.images import open_image
from train.datasets.annotation import colour_key
from train.datasets.outlines import read_text

LABELMAP = "labelmap.txt"
_LINE = re.compile(r"(?P<name>[^:]+):\s*(?P<colour>\d{1,3}(\s*,\s*\d{1,3}){2})?\s*(:[^:]*){0,2}")


def read_labelmap(path: Path, first_mask: Path) -> list[str]:
    """As `name=key`. Masks that were exported without colours hold each class's line number."""
    colours = {}
    for number, line in enumerate(map(str.strip, read_text(path).splitlines()), 1):
        if line and not line.startswith("#"):
            if not (match := _LINE.fullmatch(line)):
                raise InputError(
                    f"{path}: line {number} is {line!r}; each must be a label and its colour, like coal:0,128,0::"
                )
            colours[match["name"].strip()] = match["colour"]
    with open_image(first_mask) as image:
        has_colours = image.mode != "L"
    if not has_colours:
        keys = [str(number) for number in range(len(colours))]
    elif all(colours.values()):
        keys = [colour_key(*map(int, colour.split(","))) for colour in colours.values()]
    else:  # with no colours given, they are PASCAL VOC's
        return list(colours)
    if len(set(keys)) < len(keys):
        raise InputError(f"{path}: two labels have the same colour; change one in CVAT, and export again")
    background_first = sorted(zip(colours, keys, strict=True), key=lambda one: one[0] != "background")
    return [f"{name}={key}" for name, key in background_first]
