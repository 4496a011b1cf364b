"""Back ends: a host buffer to fill, and one call that runs the network on it."""

from __future__ import annotations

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
        from runtime.backends.cpu import CpuBackend

        return CpuBackend(path.read_bytes(), threads)
    from runtime.backends.tensorrt import TensorRtBackend

    return TensorRtBackend(path.read_bytes(), target)
