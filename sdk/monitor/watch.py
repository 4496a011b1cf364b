"""One camera's state. It is worked out whenever it is asked for, so a thread that hangs cannot leave it clear."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sdk.monitor.config import CameraConfig
from sdk.monitor.freeze import FreezeDetector
from sdk.monitor.status import Status, state_of
from sdk.monitor.steering import Machine

Reading = TypeVar("Reading")
Clock = Callable[[], float]
_STARTING_SECONDS = 5.0
_HUNG_SECONDS = 1.0
_BLIND_REASONS = ("frozen", "roof_hidden", "unmeasured")  # with these, a fresh result is of no use


@dataclass(frozen=True)
class Observation(Generic[Reading]):
    """What one frame showed."""

    seen_at: float
    problem: str = ""  # one of `REASONS`
    reading: Reading | None = None  # the job's result, if the model gave one
    change: float = math.inf  # since the frame before; see `ChangeMeter`
    latency_ms: float = math.nan


class Watch(ABC, Generic[Reading]):
    """What a belt's and a face's logic share. It has no threads or files, is told the time, and is not thread-safe."""

    def __init__(self, config: CameraConfig, clock: Clock, machine_s: float) -> None:
        self.name = config.name
        self.busy_since: float | None = None
        self.position_checked = False
        self.decoder = self.source_problem = ""
        self._clock, self._max_age_s, self._machine_s = clock, config.max_age_ms / 1e3, machine_s
        self._started = clock()
        self._freeze = FreezeDetector()
        self._last: Observation[Reading] | None = None
        self._heartbeat = 0
        self._told: dict[str, tuple[float, Any]] = {}  # for each field of `Machine`, when it expires and its value

    def tell(self, **machine: Any) -> None:
        """Fields of `Machine`, each of which expires by itself."""
        Machine(**machine)  # a misspelt field fails here, and not in every later read
        self._told |= {name: (self._clock() + self._machine_s, value) for name, value in machine.items()}

    def machine_at(self, time: float) -> Machine:
        return Machine(**{name: value for name, (expires, value) in self._told.items() if time < expires})

    def observe(self, observation: Observation[Reading]) -> list[int]:
        """Take one frame. Gives the numbers of the events that it raised."""
        self._freeze.update(observation.seen_at, observation.change, self._is_standing())
        events = self._update(observation)
        self._last = observation
        fresh = self._clock() - observation.seen_at <= self._max_age_s
        self._heartbeat += fresh and not observation.problem and self._own_reason() not in _BLIND_REASONS
        return events

    def acknowledge(self, event: int) -> str | None:
        """None if the latch is released, and else the reason: not_latched, in_view, over_limit or cannot_see."""
        return "not_latched"

    @property
    def latched(self) -> int | None:
        """The event that must be acknowledged."""
        return None

    def status(self) -> Status:
        now, last = self._clock(), self._last or Observation(math.nan)
        reason = self._reason(now)
        return self._status(
            name=self.name,
            state=state_of(reason, self.latched),
            reason=reason,
            heartbeat=self._heartbeat,
            age_ms=(now - last.seen_at) * 1e3,
            latency_ms=last.latency_ms,
            latched=self.latched,
            position_checked=self.position_checked,
            machine_known=self.machine_at(now) != Machine(),
            decoder=self.decoder,
        )

    def _reason(self, now: float) -> str:
        if self.busy_since is not None and now - self.busy_since > _HUNG_SECONDS:
            return "hung"
        if self.source_problem:
            return self.source_problem
        if self._last is None:
            return "starting" if now - self._started < _STARTING_SECONDS else "no_picture"
        if now - self._last.seen_at > self._max_age_s:
            return "no_picture"
        return self._last.problem or self._own_reason()

    @abstractmethod
    def _is_standing(self) -> bool:
        """Whether the PLC says that this job's machine stands, so that a still picture is no fault."""

    @abstractmethod
    def _update(self, observation: Observation[Reading]) -> list[int]: ...

    @abstractmethod
    def _own_reason(self) -> str:
        """Why it is not clear although the newest frame was fresh and usable, or nothing."""

    @abstractmethod
    def _status(self, **common: Any) -> Status: ...
