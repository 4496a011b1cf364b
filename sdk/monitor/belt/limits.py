"""Warn and stop levels for the figures of a belt's profile."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

from sdk.monitor.belt.figures import FIGURES, RECENT_GANGUE
from sdk.monitor.belt.profile_config import LimitConfig, ProfileConfig
from sdk.monitor.profile import Profile, RecentGangue

# "no_load" is for a figure of the load, such as its gangue share, on a belt that is seen to carry none.
Level = Literal["ok", "warn", "stop", "no_load", "unknown"]
_WARNING_REPEAT_SECONDS = 60.0  # one figure's warnings are logged once in this time


class Crossing(NamedTuple):
    figure: str
    level: Level
    value: float
    limit: float


class _Switch:
    """On once a value has been over `level` for the delay, and off once it is back by the hysteresis."""

    def __init__(self, level: float, delay_s: float, hysteresis: float) -> None:
        self.on = False
        self.over_since: float | None = None
        self._level, self._delay_s, self._release = level, delay_s, level - hysteresis * abs(level)
        self._under_at = math.inf

    def update(self, now: float, value: float, in_view_s: float) -> bool:
        """Whether it has just tripped. A thing that is in view for `in_view_s` may be gone before the delay is over."""
        if value <= (self._release if self.on else self._level):
            slipped_through = self.over_since is not None and not self.on and now - self._under_at >= in_view_s
            self.on, self.over_since, self._under_at = False, None, now
            return slipped_through
        self.over_since = now if self.over_since is None else self.over_since
        was_on, self.on = self.on, self.on or now - self.over_since >= self._delay_s
        return self.on and not was_on


class _Limit:
    def __init__(self, name: str, config: LimitConfig) -> None:
        self.name, self.figure, self.config = name, FIGURES[name], config
        self.level: Level = "unknown"
        self._sign = -1 if self.figure.is_lower_limit else 1
        delay_s = self.figure.delay_s if config.delay_s is None else config.delay_s
        levels: dict[Level, float | None] = {"warn": config.warn, "stop": config.stop}
        self._levels = {level: value for level, value in levels.items() if value is not None}
        self.switches = {
            level: _Switch(self._sign * value, delay_s, config.hysteresis) for level, value in self._levels.items()
        }
        self._value = math.nan

    def update(self, now: float, value: float, no_load: bool, in_view_s: float) -> Crossing | None:
        no_load &= self.figure.needs_load
        if math.isnan(value) and not no_load:  # the switches keep their state, and their delays run on
            self.level = "unknown"
            return None
        signed = -math.inf if no_load else self._sign * abs(value)
        in_view_s = in_view_s if self.figure.passes else math.inf
        tripped = [level for level, switch in self.switches.items() if switch.update(now, signed, in_view_s)]
        passed = [level for level, switch in self.switches.items() if switch.on]
        self.level = passed[-1] if passed else "no_load" if no_load else "ok"
        before, self._value = self._value, value
        if not tripped:
            return None
        return Crossing(self.name, tripped[-1], value if tripped[-1] in passed else before, self._levels[tripped[-1]])


class LimitAlarm:
    """Holds the newest profile's figures against their limits. It is told the time."""

    def __init__(self, config: ProfileConfig) -> None:
        self.figures: dict[str, Any] = {}
        self._config, self._seen = config, False
        self._limits = {name: _Limit(name, limit) for name, limit in config.limits.items()}
        self._gangue = RecentGangue(config.gangue_minutes)
        self._warned_at: dict[str, float] = {}

    def update(self, now: float, profile: Profile, standing: bool, in_view_s: float) -> list[Crossing]:
        """Gives the crossings that need an event. A lump is in view for `in_view_s`."""
        recent = self._gangue.share if standing else self._gangue.update(now, profile)
        self.figures, self._seen = profile.to_dict() | {RECENT_GANGUE: recent}, profile.seen
        crossings = []
        for name, limit in self._limits.items():
            no_load = profile.seen and (math.isnan(recent) if name == RECENT_GANGUE else profile.has_no_load)
            if (crossing := limit.update(now, self.figures[name], no_load, in_view_s)) and self._is_news(now, crossing):
                crossings.append(crossing)
        return crossings

    def _is_news(self, now: float, crossing: Crossing) -> bool:
        if crossing.level == "warn":
            if now - self._warned_at.get(crossing.figure, -math.inf) < _WARNING_REPEAT_SECONDS:
                return False
            self._warned_at[crossing.figure] = now
        return True

    @property
    def levels(self) -> dict[str, Level]:
        return {name: limit.level for name, limit in self._limits.items()}

    @property
    def is_blind(self) -> bool:
        """The belt is not in the picture, or a figure that could stop it cannot be measured."""
        stopping = (limit for limit in self._limits.values() if limit.config.stop is not None)
        return not self._seen or any(limit.level == "unknown" for limit in stopping)

    @property
    def is_over(self) -> bool:
        """Over a stop level, or within its delay. The recent gangue share cannot fall while the belt stands."""
        switches = (limit.switches.get("stop") for name, limit in self._limits.items() if name != RECENT_GANGUE)
        return any(switch and switch.over_since is not None for switch in switches)

    @property
    def is_timing_a_lump(self) -> bool:
        """Something that passes with the belt is over a level, so every frame counts."""
        passing = (limit for limit in self._limits.values() if limit.figure.passes)
        return any(switch.over_since is not None for limit in passing for switch in limit.switches.values())

    def acknowledge(self) -> None:
        """A stop for the recent gangue share has been dealt with, so that share starts afresh."""
        if (limit := self._limits.get(RECENT_GANGUE)) and limit.level == "stop":
            self._gangue = RecentGangue(self._config.gangue_minutes)
            self._limits[RECENT_GANGUE] = _Limit(RECENT_GANGUE, limit.config)
            self._limits[RECENT_GANGUE].level, self.figures[RECENT_GANGUE] = "no_load", math.nan


def levels_at_once(config: ProfileConfig, profile: Profile) -> dict[str, Level]:
    """The level of each figure in one picture, with no delay."""
    limits = {name: limit.model_copy(update={"delay_s": 0}) for name, limit in config.limits.items()}
    alarm = LimitAlarm(config.model_copy(update={"limits": limits}))
    alarm.update(0, profile, standing=False, in_view_s=math.inf)
    return alarm.levels
