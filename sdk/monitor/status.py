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


# Why a camera is not clear, with what to do about it. Each one's place is its code in the registers, and never changes.
ADVICE = {
    "": "",
    "starting": "too few frames have come to say that nothing is there",
    "no_picture": "no fresh picture comes; check the address, the cable and the camera's power",
    "late": "the model answers after deadline_ms; use a smaller model, a GPU, or fewer cameras",
    "dark": "the picture is too dark; check the lamp",
    "blinded": "the picture is blinded by light; move the lamp or the camera",
    "covered": "the lens is covered or dirty",
    "non_finite": "the model gives no valid result; build it again at a higher precision",
    "frozen": "the picture does not move; if the machine stands, the PLC must say so",
    "moved": "the camera is out of place; put it back, or accept its position on the page",
    "too_few_frames": "frames come too seldom for the belt's speed; check fps, speed_m_s and view_length_m",
    "roof_hidden": "the roof cannot be seen",
    "hung": "the model hangs; run `coal-run doctor`",
    "error": "a frame could not be analysed; see the monitor's output",
    "wrong_password": "the camera refuses the username or password",
    "slow_decoder": "the stream cannot be decoded in time; lower its size, frame rate or bit rate",
    "damaged_stream": "packets are lost; check the network",
    "self_test_failed": "the model misses drawn test objects; clean the lens, check the threshold, or train again",
    "unfamiliar": "this is not the scene that the model was trained on",
    "wrong_shape": "the picture's shape is not the one that was trained or calibrated on",
    "unmeasured": "the belt, or a figure with a stop level, cannot be measured; are both edges in view?",
    "no_model": "it has no model yet; record footage on the page, train one, and give it as `model`",
}
REASONS = {reason: code for code, reason in enumerate(ADVICE)}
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
