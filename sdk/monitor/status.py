"""What a camera reports to the PLC, the page and the other outputs."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, ClassVar


class State(IntEnum):
    STARTING = 0
    CLEAR = 1
    ALARM = 2
    UNKNOWN = 3
    FAULT = 4


# Why a camera is not clear, with the code that the registers give. A code never changes its meaning.
REASONS = {
    "": 0,
    "starting": 1,
    "no_picture": 2,
    "late": 3,
    "dark": 4,
    "blinded": 5,
    "covered": 6,
    "non_finite": 7,
    "frozen": 8,
    "moved": 9,
    "too_few_frames": 10,
    "roof_hidden": 11,
    "hung": 12,
    "error": 13,
    "wrong_password": 14,
    "slow_decoder": 15,
    "damaged_stream": 16,
    "self_test_failed": 17,
    "unfamiliar": 18,
    "wrong_shape": 19,
    "unmeasured": 20,
}
FAULT_REASONS = ("hung", "error")


def state_of(reason: str, latched: int | None) -> State:
    if not reason:
        return State.CLEAR if latched is None else State.ALARM
    if reason == "starting":
        return State.STARTING
    return State.FAULT if reason in FAULT_REASONS else State.UNKNOWN


@dataclass(frozen=True, kw_only=True)
class Status:
    """One camera at one moment. Each job adds its figures, which are NaN or None unless the state is clear or alarm."""

    kind: ClassVar[str]
    name: str
    state: State
    reason: str
    heartbeat: int
    age_ms: float
    latency_ms: float
    latched: int | None
    position_checked: bool
    machine_known: bool
    decoder: str

    @property
    def stop_advised(self) -> bool:
        return False

    @property
    def headline(self) -> object:
        """What an output must pass on as soon as it changes."""
        return self.state, self.latched

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"kind": self.kind, "state": self.state.name.lower(), "stop_advised": self.stop_advised}
