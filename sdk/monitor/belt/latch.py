"""The alarm that holds until it is acknowledged, and all that it stands for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Latch:
    event: int | None = None  # the newest, which an acknowledge must name
    cause: str = ""  # that event's kind
    start: float | None = None  # the odometer's reading when the first thing that it stands for was in view
    names: dict[int, str] = field(default_factory=dict)  # by event
    figures: list[str] = field(default_factory=list)

    def add(self, event: int, cause: str, start: float | None = None) -> None:
        self.event, self.cause = event, cause
        self.start = min((one for one in (start, self.start) if one is not None), default=None)

    def note(self, event: int, detail: Mapping[str, Any]) -> None:
        """Take the name or the figure from what was logged of `event`."""
        if detail.get("name"):
            self.names[event] = detail["name"]
        if detail.get("figure") and detail["figure"] not in self.figures:
            self.figures.append(detail["figure"])

    def release(self) -> None:
        self.event, self.cause, self.start, self.names, self.figures = None, "", None, {}, []

    def most_urgent(self, priorities: Mapping[str, int]) -> str:
        hazards = (name for name in self.names.values() if name in priorities)
        return min(hazards, key=priorities.__getitem__, default="")
