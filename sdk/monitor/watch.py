"""One camera's state. It is worked out whenever it is asked for, so a thread that hangs cannot leave it clear."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from sdk.monitor.belt import BeltAlarm
from sdk.monitor.steering import Advice, Machine
from sdk.monitor.tracks import Sighting, Track

_STARTING_SECONDS = 5.0
_HUNG_SECONDS = 1.0


class State(IntEnum):
    STARTING = 0
    CLEAR = 1
    ALARM = 2
    UNKNOWN = 3
    FAULT = 4


# A reason's place here is its code in the registers.
REASONS = (
    *("", "starting", "no_picture", "late", "dark", "blinded", "covered", "non_finite"),
    *("frozen", "moved", "too_few_frames", "roof_hidden", "hung", "error"),
    *("wrong_password", "slow_decoder", "damaged_stream", "self_test_failed"),
)


@dataclass(frozen=True)
class Observation:
    """What one frame showed. `problem` is one of `REASONS`."""

    seen_at: float
    problem: str = ""
    score: float = math.nan
    threshold: float = math.nan
    latency_ms: float = math.nan
    advice: Advice | None = None
    sightings: Sequence[Sighting] = ()


@dataclass(frozen=True)
class Status:
    """A consistent view of one camera. Figures from a frame are NaN or None unless the state is clear or alarm."""

    name: str
    kind: str
    state: State
    reason: str
    heartbeat: int
    age_ms: float
    latency_ms: float
    score: float
    threshold: float
    advice: Advice | None
    latched: int | None
    in_view: bool
    observe_only: bool
    stop_in_s: float | None
    position_checked: bool
    machine_known: bool
    decoder: str
    stationary_in_view: bool

    @property
    def stop_advised(self) -> bool:
        return self.kind == "belt" and self.state != State.CLEAR and not self.observe_only

    def to_dict(self) -> dict[str, Any]:
        advice = self.advice and {k: v for k, v in vars(self.advice).items() if not k.endswith("_by_column")}
        return vars(self) | {"state": self.state.name.lower(), "advice": advice, "stop_advised": self.stop_advised}


class Watch:
    """Not thread-safe. `alarm` is None for a camera on the face."""

    def __init__(
        self, name: str, clock: Callable[[], float], max_age_s: float, machine_s: float, alarm: BeltAlarm | None
    ) -> None:
        self.name, self.alarm = name, alarm
        self.busy_since: float | None = None
        self.position_checked = False
        self.decoder = self.source_problem = ""
        self._clock, self._max_age_s, self._machine_s = clock, max_age_s, machine_s
        self._started = clock()
        self._last: Observation | None = None
        self._heartbeat = 0
        self._told: dict[str, tuple[float, Any]] = {}

    def tell(self, **machine: Any) -> None:
        """Fields of `Machine`, each of which expires by itself."""
        self._told |= {name: (self._clock(), value) for name, value in machine.items()}

    @property
    def machine(self) -> Machine:
        now = self._clock()
        return Machine(**{name: value for name, (time, value) in self._told.items() if now - time <= self._machine_s})

    def observe(self, observation: Observation, new_event: Callable[[Track], int]) -> list[Track]:
        """The tracks that this frame has made events of."""
        gap = self._last is not None and observation.seen_at - self._last.seen_at > self._max_age_s
        self._last = observation
        usable = not observation.problem and self._clock() - observation.seen_at <= self._max_age_s
        self._heartbeat += usable
        if not self.alarm:
            return []
        if gap or not usable:
            self.alarm.interrupt()
        # A picture that is stale or off its mark cannot show a clear belt, but it can still show an object.
        if not usable and not observation.sightings:
            return []
        return self.alarm.update(observation.seen_at, observation.sightings, new_event)

    def acknowledge(self, event: int) -> str | None:
        """None if the latch is released, and else the reason: not_latched, in_view or cannot_see."""
        if not self.alarm:
            return "not_latched"
        if event == self.alarm.latched and self.status().state != State.ALARM:
            return "cannot_see"
        return self.alarm.acknowledge(event)

    def _reason(self, now: float) -> str:
        last = self._last
        if self.busy_since is not None and now - self.busy_since > _HUNG_SECONDS:
            return "hung"
        if self.source_problem:
            return self.source_problem
        if last is None:
            return "starting" if now - self._started < _STARTING_SECONDS else "no_picture"
        if now - last.seen_at > self._max_age_s:
            return "no_picture"
        if last.problem:
            return last.problem
        if self.alarm and not self.alarm.ready:
            return "starting"
        return "too_few_frames" if self.alarm and not self.alarm.keeps_up(self.machine.belt_speed_m_s) else ""

    def status(self) -> Status:
        now, alarm, machine = self._clock(), self.alarm, self.machine
        reason, latched = self._reason(now), alarm.latched if alarm else None
        states = {"": State.CLEAR if latched is None else State.ALARM, "starting": State.STARTING}
        state = State.FAULT if reason in ("hung", "error") else states.get(reason, State.UNKNOWN)
        last = self._last or Observation(math.nan)
        return Status(
            self.name,
            "belt" if alarm else "face",
            state,
            reason,
            self._heartbeat,
            (now - last.seen_at) * 1e3,
            last.latency_ms,
            math.nan if reason else last.score,
            last.threshold,
            None if reason else last.advice,
            latched,
            bool(alarm and latched is not None and not alarm.view_is_empty),
            bool(alarm and alarm.config.observe_only),
            alarm.seconds_to_stop_point(now, machine.belt_speed_m_s) if alarm else None,
            self.position_checked,
            machine != Machine(),
            self.decoder,
            bool(alarm and alarm.stationary_in_view),
        )
