"""The labelmap.txt that CVAT and Datumaro write beside masks: a line of name:R,G,B:parts:actions for each class."""

from __future__ import annotations

from pathlib import Path

from runtime.media.images import open_image
from train.datasets.annotation import colour_key
from train.datasets.outlines import malformed, read_text

LABELMAP = "labelmap.txt"


def read_labelmap(path: Path, first_mask: Path) -> list[str]:
    """As `name=key`. Masks that were exported without colours hold each class's line number."""
    with malformed(path, "CVAT labelmap"):
        lines = [line.strip() for line in read_text(path).splitlines()]
        rows = [line.rsplit(":", min(line.count(":"), 3)) for line in lines if line and not line.startswith("#")]
        names = [row[0].strip() for row in rows]
        with open_image(first_mask) as image:
            has_colours = image.mode != "L"
        if has_colours and all(row[1].strip() for row in rows):
            keys = [colour_key(*map(int, row[1].split(","))) for row in rows]
        elif has_colours:  # with no colours given, they are PASCAL VOC's
            return names
        else:
            keys = [str(number) for number in range(len(names))]
        if len(set(keys)) < len(keys):
            raise ValueError("two labels have the same colour; change one in CVAT, and export again")
    return [
        f"{name}={key}" for name, key in sorted(zip(names, keys, strict=True), key=lambda one: one[0] != "background")
    ]
