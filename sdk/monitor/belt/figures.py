"""The figures of a belt's profile that may have limits."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Figure(NamedTuple):
    unit: Literal["length", "share", "count"]  # a length is in millimetres, or else a share of the frame's width
    delay_s: float  # unless the config gives one
    roles: tuple[str, ...]  # the classes that the model must have for it
    is_lower_limit: bool = False
    needs_load: bool = False
    passes: bool = False  # it goes by with the belt, so that a gap between two frames could hide it


RECENT_GANGUE = "recent_gangue_share"
# In the order of their bits in the registers. A lump must be in three frames at 25 a second.
FIGURES = {
    "drift": Figure("length", 2, ("belt",)),
    "width": Figure("share", 2, ("belt",), is_lower_limit=True),
    "load": Figure("share", 5, ("belt", "load")),
    "load_offset": Figure("share", 5, ("belt", "load"), needs_load=True),
    "lump_size": Figure("length", 0.06, ("lumps",), passes=True),
    "lump_count": Figure("count", 0.06, ("lumps",), passes=True),
    "gangue_share": Figure("share", 5, ("gangue",), needs_load=True),
    RECENT_GANGUE: Figure("share", 30, ("gangue",), needs_load=True),
}
