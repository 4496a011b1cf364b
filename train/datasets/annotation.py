"""One photo's labels, whatever format they came in."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from runtime.metrics import count_values

MAX_CLASSES = 254
VOID = "__ignore__"
UNLABELLED = "__unlabelled__"


@dataclass(frozen=True)
class Annotation:
    """One photo's labels. `pixels` indexes `keys`: a grey value ("2"), a colour ("#800000") or a label's name."""

    pixels: np.ndarray
    keys: list[str]
    numbers: dict[str, int] = field(default_factory=dict)  # where the file itself numbers its keys
    named: bool = False
    polygons: list[tuple[str, np.ndarray]] = field(default_factory=list)  # keys and corners, as they were drawn

    @cached_property
    def counts(self) -> dict[str, int]:
        """Pixels by key, for the keys in use."""
        counts: dict[str, int] = {}
        for key, count in zip(self.keys, count_values(self.pixels), strict=False):
            if count:
                counts[key] = counts.get(key, 0) + count
        return counts


def colour_key(red: int, green: int, blue: int) -> str:
    return str(red) if red == green == blue else f"#{red:02x}{green:02x}{blue:02x}"


def label_key(label: object) -> str:
    """Labels that differ only in case or spaces are one class."""
    key = " ".join(str(label).split()).casefold()
    return {"_background_": "background", "_ignore_": VOID}.get(key, key)
