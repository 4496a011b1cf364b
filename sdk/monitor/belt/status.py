"""What a camera over a belt reports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sdk.monitor.belt.limits import Level
from sdk.monitor.status import State, Status


@dataclass(frozen=True, kw_only=True)
class BeltStatus(Status):
    kind = "belt"
    inspected: bool  # whether an inspector looks for foreign objects
    cause: str  # the kind of the latched event
    hazard: str  # the most urgent one since the last acknowledge
    hazard_number: int  # its place in the config's list, from 1
    priority: int
    tripped: list[str]  # the figures that have passed their stop level since the last acknowledge
    score: float
    threshold: float
    in_view: bool
    stationary_in_view: bool
    observe_only: bool
    stop_in_s: float | None
    profile: dict[str, Any] | None  # None without a segmenter, and empty while the picture cannot be trusted
    levels: dict[str, Level]  # of the figures that have limits

    @property
    def stop_advised(self) -> bool:
        return self.state != State.CLEAR and not self.observe_only

    @property
    def headline(self) -> object:
        return self.state, self.latched, self.hazard, self.levels
