"""A camera's values by name, each with its type. A value that is unknown is None or NaN."""

from __future__ import annotations

from functools import singledispatch
from typing import Any, NamedTuple

from sdk.monitor.belt.figures import FIGURES
from sdk.monitor.belt.status import BeltStatus
from sdk.monitor.face.watch import FaceStatus
from sdk.monitor.outputs.registers import MAX_SPEED_MM_S, PROFILE, zone_heights
from sdk.monitor.status import REASONS, Status

Values = dict[str, tuple[type, Any]]
_INT32 = 2**31 - 1


class Write(NamedTuple):
    type: type
    least: float
    most: float


# Beyond the first two, the fields of `Machine`.
WRITES = {
    "acknowledge": Write(int, 0, _INT32),
    "test_alarm": Write(bool, 0, 1),
    "belt_running": Write(bool, 0, 1),
    "belt_speed_m_s": Write(float, 0, MAX_SPEED_MM_S / 1000),
    "position_mm": Write(int, -_INT32, _INT32),
    "direction": Write(int, -1, 1),
    "camera_height_mm": Write(int, -_INT32, _INT32),
}


def named_values(status: Status, log_failing: bool) -> Values:
    """One camera always has the same names."""
    return {
        "state": (int, status.state),
        "reason": (int, REASONS[status.reason]),
        "reason_text": (str, status.reason),
        "clear": (bool, None if status.reason else status.latched is None),
        "heartbeat": (int, status.heartbeat & _INT32),
        "age_ms": (float, status.age_ms),
        "latched": (bool, status.latched is not None),
        "event": (int, status.latched or 0),
        "position_checked": (bool, status.position_checked),
        "machine_known": (bool, status.machine_known),
        "log_failing": (bool, log_failing),
    } | _own_values(status)


@singledispatch
def _own_values(status: Status) -> Values:
    return {}


@_own_values.register
def _belt_values(status: BeltStatus) -> Values:
    flags = "stop_advised", "observe_only", "inspected", "in_view", "stationary_in_view"
    values: Values = {name: (bool, getattr(status, name)) for name in flags}
    values |= {name: (float, getattr(status, name)) for name in ("score", "threshold", "stop_in_s")}
    values["cause"] = str, status.cause
    if (profile := status.profile) is not None:
        values |= {name: (bool if name == "empty" else float, profile.get(name)) for name in PROFILE}
        values |= {
            "unit": (str, profile.get("unit")),
            "hazard": (str, status.hazard),
            "priority": (int, status.priority),
        }
        for name in (name for name in FIGURES if name in status.levels):
            values[f"{name}_level"] = str, None if status.levels[name] == "unknown" else status.levels[name]
            values[f"{name}_tripped"] = bool, name in status.tripped
    return values


@_own_values.register
def _face_values(status: FaceStatus) -> Values:
    advice = status.advice
    heights = "roof", "floor", "thickness", "drum_mm", "rock_share", "confidence"
    values: Values = {name: (float, getattr(advice, name, None)) for name in heights}
    values |= {"unit": (str, advice and advice.unit), "horizon_position_mm": (int, advice and advice.position_mm)}
    for side, zones in zip(("roof", "floor"), zone_heights(advice), strict=True):
        values |= {f"{side}_{number}": (float, height) for number, height in enumerate(zones, 1)}
    return values
