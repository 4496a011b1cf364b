"""The Modbus register map: one block of holding registers for each camera."""

from __future__ import annotations

import math
from functools import singledispatch
from typing import Any

import numpy as np

from sdk.monitor.belt.figures import FIGURES
from sdk.monitor.belt.status import BeltStatus
from sdk.monitor.face.watch import FaceStatus
from sdk.monitor.status import REASONS, Status
from sdk.monitor.steering import Advice, known_median
from sdk.monitor.storage.database import LATCHING

MAP_VERSION = 1
BLOCK = 100
NO_VALUE = 0x8000
ACKNOWLEDGE, BELT_RUNNING, BELT_SPEED, POSITION, DIRECTION, CAMERA_HEIGHT, TEST = 80, 81, 82, 83, 85, 86, 87
MAX_SPEED_MM_S = 20_000
_ZONES = 16
_LENGTH = 0  # in place of a scale: millimetres, or else thousandths of the frame's width
# The profile's figures from offset 63, each with its scale.
PROFILE = {
    "centre": 10_000,
    "width": 10_000,
    "left": 10_000,
    "right": 10_000,
    "drift": _LENGTH,
    "load": 1000,
    "empty": 1,
    "load_offset": 1000,
    "lump_size": _LENGTH,
    "lump_count": 1,
    "gangue_share": 1000,
    "recent_gangue_share": 1000,
}


def event_code(event: int) -> int:
    """An event's number in one register: 1 to 32767, and round again."""
    return (event - 1) % 32767 + 1


def _word(value: float | None, scale: float = 1) -> int:
    if value is None or not math.isfinite(value):
        return NO_VALUE
    return max(-32767, min(32767, round(value * scale))) & 0xFFFF


def _flags(flags: dict[int, bool]) -> int:
    return sum(flag << bit for bit, flag in flags.items())


def encode(status: Status, log_failing: bool = False) -> list[int]:
    block = [NO_VALUE] * BLOCK
    block[0] = int(status.state)
    block[1] = REASONS[status.reason]
    block[2] = status.heartbeat & 0xFFFF
    block[3] = _word(status.age_ms)
    block[4] = _flags(
        {0: status.latched is not None, 4: status.position_checked, 5: status.machine_known, 6: log_failing}
    )
    block[5] = MAP_VERSION
    block[7] = 0 if status.latched is None else event_code(status.latched)
    _encode_figures(status, block)
    return block


@singledispatch
def _encode_figures(status: Status, block: list[int]) -> None:
    """Each job's status fills in its kind and its own figures. A camera with no model has kind 0."""
    block[6] = 0


@_encode_figures.register
def _encode_belt(status: BeltStatus, block: list[int]) -> None:
    block[4] |= _flags(
        {1: status.observe_only, 2: status.in_view, 3: status.stop_advised, 7: status.stationary_in_view}
    )
    block[6] = 1 if status.inspected else 3
    block[8:11] = _word(status.score, 1000), _word(status.threshold, 1000), _word(status.stop_in_s, 100)
    block[11] = LATCHING.index(status.cause) + 1 if status.cause else 0
    if status.profile is not None:
        _encode_profile(status, status.profile, block)


def _encode_profile(status: BeltStatus, profile: dict[str, Any], block: list[int]) -> None:
    def figures_at(*levels: str) -> int:
        return _flags({bit: status.levels.get(name) in levels for bit, name in enumerate(FIGURES)})

    block[12:15] = figures_at("warn", "stop"), figures_at("stop"), figures_at("unknown")
    block[15] = _flags({bit: name in status.tripped for bit, name in enumerate(FIGURES)})
    block[16:18] = status.hazard_number, status.priority
    if profile:
        block[62], length_scale = (1, 1) if profile["unit"] == "mm" else (2, 1000)
        block[63:75] = [_word(profile[name], scale or length_scale) for name, scale in PROFILE.items()]


@_encode_figures.register
def _encode_face(status: FaceStatus, block: list[int]) -> None:
    block[6] = 2
    if not (advice := status.advice):
        return
    block[20] = 1 if advice.unit == "mm" else 2
    block[21:25] = map(_word, (advice.roof, advice.floor, advice.thickness, advice.drum_mm))
    block[25:27] = _word(advice.rock_share, 1000), _word(advice.confidence, 1000)
    block[27:29] = (NO_VALUE, 0) if advice.position_mm is None else divmod(advice.position_mm & 0xFFFFFFFF, 0x10000)
    block[30:62] = [_word(height) for side in zone_heights(advice) for height in side]


def zone_heights(advice: Advice | None) -> list[list[float]]:
    """The roof's and the floor's, from left to right."""
    if not advice:
        return [[math.nan] * _ZONES] * 2
    sides = np.reshape([advice.roof_by_column, advice.floor_by_column], (2, _ZONES, -1))
    return [[known_median(zone, 0.5) for zone in side] for side in sides]


def decode_machine(start: int, words: list[int]) -> dict[str, object]:
    """The fields of `Machine` in a write at `start` within a block. Raises ValueError for a value out of range."""
    raw = dict(enumerate(words, start))
    signed = {offset: None if word == NO_VALUE else word - 0x10000 * (word > NO_VALUE) for offset, word in raw.items()}
    allowed = {BELT_RUNNING: range(2), BELT_SPEED: range(MAX_SPEED_MM_S + 1), DIRECTION: range(-1, 2), TEST: range(2)}
    if any(signed.get(offset) is not None and signed[offset] not in values for offset, values in allowed.items()):
        raise ValueError("out of range")
    if (POSITION in raw) != (POSITION + 1 in raw):
        raise ValueError("half of a 32-bit value")
    readers = {
        BELT_RUNNING: ("belt_running", bool),
        BELT_SPEED: ("belt_speed_m_s", lambda value: value / 1000),
        POSITION: ("position_mm", lambda high: high * 0x10000 + raw[POSITION + 1]),
        DIRECTION: ("direction", int),
        CAMERA_HEIGHT: ("camera_height_mm", int),
    }
    return {
        name: None if signed[offset] is None else read(signed[offset])
        for offset, (name, read) in readers.items()
        if offset in signed
    }
