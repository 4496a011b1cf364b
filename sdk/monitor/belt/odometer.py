"""How far the belt has run."""

from __future__ import annotations

import bisect
from collections.abc import Iterable
from typing import NamedTuple

from sdk.monitor.steering import Machine

_MEMORY_SECONDS = 60.0  # a frame may be this old when its place on the belt is asked for


class _Leg(NamedTuple):
    start: float
    metres: float  # at its start
    speed: float


def is_standing(machine: Machine) -> bool:
    """A PLC that writes the whole block leaves 0 in what it does not use, so a speed of 0 says nothing."""
    return machine.belt_running is not None and not machine.belt_running and not machine.belt_speed_m_s


class Odometer:
    """The integral of the belt's speed. Unless the PLC says otherwise, the belt runs at `usual_speed`."""

    def __init__(self, now: float, usual_speed: float) -> None:
        self._usual_speed = usual_speed
        self._legs = [_Leg(now, 0.0, usual_speed)]

    def plan(self, changes: Iterable[tuple[float, Machine]]) -> None:
        """The machine's state from now, and from each later time at which a part of it will expire."""
        for time, machine in changes:
            metres, speed = self.metres_at(time), 0 if is_standing(machine) else self.running_speed(machine)
            while len(self._legs) > 1 and self._legs[-1].start >= time:
                self._legs.pop()
            if speed != self._legs[-1].speed:
                self._legs.append(_Leg(time, metres, speed))

    def forget_before(self, now: float) -> None:
        del self._legs[: self._leg_at(now - _MEMORY_SECONDS)]

    def running_speed(self, machine: Machine) -> float:
        return abs(machine.belt_speed_m_s or self._usual_speed)

    def metres_at(self, time: float) -> float:
        leg = self._legs[self._leg_at(time)]
        return leg.metres + leg.speed * (time - leg.start)

    def _leg_at(self, time: float) -> int:
        return max(bisect.bisect_right(self._legs, time, key=lambda leg: leg.start) - 1, 0)
