"""What each of a segmenter's classes is on a belt."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from runtime.errors import InputError
from runtime.frames import UNKNOWN

BACKGROUND = "background"
# A role that is not given takes the classes of these names, where the model has them.
USUAL_NAMES = {"belt": ("belt",), "load": ("load", "coal", "ore"), "gangue": ("gangue",), "lumps": ("lump", "lumps")}
# The bits of `Roles.table`.
BARE, LOAD, GANGUE, LUMP, HIDING = 1, 2, 4, 8, 16
_BITS = {"belt": BARE, "load": LOAD, "gangue": LOAD | GANGUE, "lumps": LOAD | LUMP, "hazards": HIDING}


class Roles:
    """Gangue and lumps are load too. A hazard hides what is behind it. Any other class is not part of the belt."""

    def __init__(self, classes: Sequence[str], hazards: Iterable[str], **named: Sequence[str] | None) -> None:
        self.classes, self._folded = list(classes), [name.casefold() for name in classes]
        self.hazards = {self.index(name, "hazards"): name for name in hazards}
        given = {role: [self.index(name, role) for name in names or ()] for role, names in named.items()}
        spoken_for = {*self.hazards, *(index for indices in given.values() for index in indices)}
        usual = {
            role: [index for index, name in enumerate(self._folded) if name in USUAL_NAMES[role]]
            for role, names in named.items()
            if names is None
        }
        self.of = given | {role: [one for one in indices if one not in spoken_for] for role, indices in usual.items()}
        self.table = np.zeros(256, np.uint8)
        self.table[UNKNOWN] = HIDING
        for role, indices in (self.of | {"hazards": list(self.hazards)}).items():
            self.table[indices] |= _BITS[role]
        for index, bits in enumerate(self.table[: len(classes)].tolist()):
            if (bits & (BARE | LOAD | HIDING)).bit_count() > 1:
                raise InputError(f"profile: the class {classes[index]!r} can be only one of belt, load and hazard")

    def index(self, name: str, key: str) -> int:
        if name.casefold() not in self._folded:
            raise InputError(f"profile.{key} names {name!r}, and the model's classes are {', '.join(self.classes)}")
        return self._folded.index(name.casefold())

    def has(self, bit: int) -> bool:
        return bool((self.table[: len(self.classes)] & bit).any())

    @property
    def unassigned(self) -> list[int]:
        return [index for index, name in enumerate(self._folded) if not self.table[index] and name != BACKGROUND]


def shows_a_belt(classes: Sequence[str]) -> bool:
    return any(name.casefold() in USUAL_NAMES["belt"] for name in classes)
