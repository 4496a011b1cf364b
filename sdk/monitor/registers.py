"""The Modbus register map: one block of holding registers for each camera."""

from __future__ import annotations

import math

import numpy as np

from sdk.monitor.steering import known_median
from sdk.monitor.watch import REASONS, Status

MAP_VERSION = 1
BLOCK = 100
NO_VALUE = 0x8000
ACKNOWLEDGE, BELT_RUNNING, BELT_SPEED, POSITION, DIRECTION, CAMERA_HEIGHT = 80, 81, 82, 83, 85, 86
_ZONES = 16


def event_code(event: int) -> int:
    """An event's number in one register: 1 to 32767, and round again."""
    return (event - 1) % 32767 + 1


def _word(value: float | None, scale: float = 1) -> int:
    if value is None or not math.isfinite(value):
        return NO_VALUE
    return max(-32767, min(32767, round(value * scale))) & 0xFFFF


def encode(status: Status, log_failing: bool = False) -> list[int]:
    block = [NO_VALUE] * BLOCK
    flags = (
        *(status.latched is not None, status.observe_only, status.in_view, status.stop_advised),
        *(status.position_checked, status.machine_known, log_failing, status.stationary_in_view),
    )
    block[:11] = (
        int(status.state),
        REASONS.index(status.reason),
        status.heartbeat & 0xFFFF,
        _word(status.age_ms),
        sum(flag << bit for bit, flag in enumerate(flags)),
        MAP_VERSION,
        1 if status.kind == "belt" else 2,
        0 if status.latched is None else event_code(status.latched),
        _word(status.score, 1000),
        _word(status.threshold, 1000),
        _word(status.stop_in_s, 100),
    )
    if advice := status.advice:
        heights = advice.roof, advice.floor, advice.thickness, advice.drum_mm
        position = (NO_VALUE, 0) if advice.position_mm is None else divmod(advice.position_mm & 0xFFFFFFFF, 0x10000)
        shares = _word(advice.rock_share, 1000), _word(advice.confidence, 1000)
        block[20:29] = 1 if advice.unit == "mm" else 2, *map(_word, heights), *shares, *position
        zones = np.reshape([advice.roof_by_column, advice.floor_by_column], (2 * _ZONES, -1))
        block[30:62] = [_word(known_median(zone, 0.5)) for zone in zones]
    return block


def decode_machine(start: int, words: list[int]) -> dict[str, object]:
    """The fields of `Machine` in a write at `start` within a block. Raises ValueError for a value out of range."""
    raw = dict(enumerate(words, start))
    signed = {offset: None if word == NO_VALUE else word - 0x10000 * (word > NO_VALUE) for offset, word in raw.items()}
    allowed = {BELT_RUNNING: range(2), BELT_SPEED: range(20_001), DIRECTION: range(-1, 2)}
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
