"""Prepared frames kept on disk, so that a data set need not fit in memory."""

from __future__ import annotations

import math
import tempfile
import threading
import weakref
from collections.abc import Iterable
from pathlib import Path

import numpy as np


class FrameCache:
    """A list of uint8 arrays of one shape, in a nameless file that goes when the process does."""

    def __init__(self, shape: tuple[int, ...], directory: Path) -> None:
        self.shape = shape
        directory.mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)  # with no flush, which would fail again on a full disk
        self._lock = threading.Lock()
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def append(self, array: np.ndarray) -> None:
        self[self._length] = array

    def __setitem__(self, index: int, array: np.ndarray) -> None:
        with self._lock:
            self._file.seek(index * math.prod(self.shape))
            self._file.write(array.tobytes())
            self._length = max(self._length, index + 1)

    def __getitem__(self, index: int | np.integer) -> np.ndarray:
        array = np.empty(self.shape, np.uint8)
        with self._lock:
            self._file.seek(int(index) * array.size)
            self._file.readinto(array.data)
        return array

    def stack(self, indices: Iterable[int | np.integer]) -> np.ndarray:
        return np.stack([self[index] for index in indices])
