"""Back ends: a host buffer to fill, and one call that runs the network on it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Protocol

import numpy as np

from runtime.targets import BACKENDS


class Backend(Protocol):
    """Not thread-safe: the owner holds a lock from filling `input` until `run` returns."""

    input: np.ndarray

    def run(self) -> dict[str, np.ndarray]:
        """The outputs by name, in memory that the next run does not touch."""

    def close(self) -> None: ...


def open_backend(name: str, content: bytes, threads: int | None = None) -> Backend:
    """`content` is the graph or the engine. Only the back end that is asked for is imported."""
    return resolve_name(BACKENDS[name].opener)(content, name, threads)


def median_ms(backends: Sequence[Backend], turns: int = 30) -> list[float]:
    """The time of a run on each. They take turns, so that a busy moment hits each alike."""
    times = np.empty((turns, len(backends)))
    for turn, column in np.ndindex(*times.shape):
        started = time.perf_counter()
        backends[column].run()
        times[turn, column] = (time.perf_counter() - started) * 1e3
    return np.median(times, axis=0).tolist()
