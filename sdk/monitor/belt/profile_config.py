"""The config's [camera.profile] table."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from sdk.monitor.belt.figures import FIGURES
from sdk.monitor.config_table import Place, Positive, Share, Table

_LEAST_LIMIT_MM = 5  # anything lower was typed in metres


class LimitConfig(Table):
    warn: float | None = Field(default=None, ge=0)
    stop: float | None = Field(default=None, ge=0)
    delay_s: float | None = Field(default=None, ge=0)
    hysteresis: float = Field(default=0.1, ge=0, lt=1)

    @property
    def levels(self) -> list[float]:
        return [level for level in (self.warn, self.stop) if level is not None]


def _ranked(hazards: Any) -> Any:
    """A plain list is in the order of priority."""
    return {str(name): rank for rank, name in enumerate(hazards, 1)} if isinstance(hazards, list) else hazards


class ProfileConfig(Table):
    model: Place | None = None
    fps: float = Field(default=5, ge=1)
    belt: list[str] | None = None
    load: list[str] | None = None
    gangue: list[str] | None = None
    lumps: list[str] | None = None
    ignore: list[str] = Field(default=[])
    hazards: Annotated[dict[str, Annotated[int, Field(ge=1, le=255)]], BeforeValidator(_ranked)] = Field(default={})
    sideways: bool = False
    position: Share | None = None
    big_lump: Positive | None = None
    gangue_minutes: float = Field(default=5, gt=0, le=60)
    limits: dict[str, LimitConfig] = Field(default={})

    @property
    def watches_what_passes(self) -> bool:
        """Whether belt that the segmenter did not see could hide something that should have stopped it."""
        stops = (name for name, limit in self.limits.items() if limit.stop is not None)
        return bool(self.hazards) or any(FIGURES[name].passes for name in stops)

    @model_validator(mode="after")
    def _consistent(self) -> ProfileConfig:
        for name, limit in self.limits.items():
            if not (figure := FIGURES.get(name)):
                raise ValueError(f"limits.{name} is no figure; they are {', '.join(FIGURES)}")
            if not limit.levels:
                raise ValueError(f"limits.{name} needs warn, stop or both")
            if limit.levels != sorted(limit.levels, reverse=figure.is_lower_limit):
                raise ValueError(f"limits.{name}: warn must be {'above' if figure.is_lower_limit else 'below'} stop")
            if figure.unit == "share" and max(limit.levels) >= 1:
                raise ValueError(f"limits.{name} is a share under 1, so 30 % is 0.3")
        if "lump_count" in self.limits and not self.big_lump:
            raise ValueError("limits.lump_count needs big_lump, the size from which a lump counts")
        return self

    def check_against(self, in_millimetres: bool, in_view_s: float) -> None:
        """Against the belt: whether its size is given, and for how long a lump is in view."""
        lengths = {f"limits.{name}": own.levels for name, own in self.limits.items() if FIGURES[name].unit == "length"}
        for key, values in (lengths | {"big_lump": [self.big_lump] if self.big_lump else []}).items():
            if in_millimetres:
                if any(value < _LEAST_LIMIT_MM for value in values):
                    raise ValueError(f"profile.{key} is in millimetres, since the belt's size is given")
            elif any(value >= 1 for value in values):
                raise ValueError(f"profile.{key} is a share of the frame's width; for millimetres, give belt.width_mm")
        longest_s = in_view_s / 2
        for name, limit in self.limits.items():
            if FIGURES[name].passes and (limit.delay_s or 0) > longest_s:
                raise ValueError(
                    f"profile.limits.{name}: a lump would pass within delay_s; give {longest_s:.2f} or less"
                )
