"""Back ends: a host buffer to fill, and one call that runs the network on it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np


class Backend(Protocol):
    """Not thread-safe: the owner holds a lock from filling `input` until `run` returns."""

    input: np.ndarray

    def run(self) -> dict[str, np.ndarray]:
        """The outputs by name, in memory that the next run does not touch."""

    def close(self) -> None: ...


def open_backend(target: str, path: Path, threads: int | None = None) -> Backend:
    if target == "cpu":
        from runtime.backends.cpu import CpuBackend, fastest_backend

        return CpuBackend(path.read_bytes(), threads) if threads else fastest_backend(path.read_bytes())
    from runtime.backends.tensorrt import TensorRtBackend

    return TensorRtBackend(path.read_bytes(), target)


def median_ms(backends: Sequence[Backend], turns: int = 30) -> list[float]:
    """The time of a run on each. They take turns, so that a busy moment hits each alike."""
    times = np.empty((turns, len(backends)))
    for turn, column in np.ndindex(*times.shape):
        started = time.perf_counter()
        backends[column].run()
        times[turn, column] = (time.perf_counter() - started) * 1e3
    return np.median(times, axis=0).tolist()
