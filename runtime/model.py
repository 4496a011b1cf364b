"""What the models share: load, prove, warm, and run one frame under a lock."""

from __future__ import annotations

import os
import threading
import time
import weakref
from dataclasses import dataclass
from typing import ClassVar, TypeVar

import numpy as np

from runtime.agreement import all_finite, compare, replay
from runtime.backends import Backend, open_backend
from runtime.errors import BackendError, CheckError, InputError
from runtime.folder import GATE, ModelFolder
from runtime.frames import prepare
from runtime.selection import select
from runtime.visibility import Status, Visibility

_Self = TypeVar("_Self", bound="Model")


@dataclass(frozen=True, eq=False)
class Result:
    status: Status
    """`"ok"`, or why the result must not be acted on."""
    latency_ms: float
    stages_ms: dict[str, float]


class Model:
    task: ClassVar[str]

    def __init__(
        self,
        path: str | os.PathLike[str] = "model",
        backend: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        deadline_ms: float | None = None,
    ) -> None:
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise InputError(f"threads must be a whole number from 1, or None; got {threads!r}")
        if deadline_ms is not None and not deadline_ms > 0:
            raise InputError(f"deadline_ms must be above 0, or None; got {deadline_ms!r}")
        self.folder = ModelFolder(path, self.task)
        self.manifest = self.folder.manifest
        self.build = select(self.folder, backend, precision)
        self.backend, self.precision = self.build.target, self.build.precision
        self.deadline_ms = deadline_ms
        self._visibility = Visibility(**self.manifest.visibility)
        self._lock = threading.Lock()
        self._pid = os.getpid()
        self._backend = open_backend(self.backend, self.folder.runnable(self.build), threads)
        # This also runs at exit, while the CUDA libraries are still loaded.
        self._finalizer = weakref.finalize(self, _close, self._backend, self._lock, self._pid)
        try:
            self._prove_and_warm()
        except BaseException:
            self.close()
            raise

    def _prove_and_warm(self) -> None:
        # All of the gate's frames, so that a build that passed the gate cannot fail here by the choice of frames.
        reference = self.folder.samples(GATE, self.build.level)
        got = replay(self._backend, reference["frames"])
        self.agreement, faults = compare(self.manifest, reference, got, self.precision)
        if faults:
            raise CheckError(
                f"{self.folder.path}: build {self.build.key} is refused, because on the reference frames {faults[0]}; "
                f"rebuild it with `coal-export build --precision {self.precision} --force`"
            )
        self._run(np.zeros((720, 1280, 3), np.uint8), time.perf_counter())  # starts OpenCV's threads

    def _run(self, frame: np.ndarray, started: float) -> tuple[dict[str, np.ndarray], Status, float, dict[str, float]]:
        """The network's outputs, then the fields of `Result`."""
        if self._pid != os.getpid():
            raise BackendError(f"this {type(self).__name__} was opened before a fork; open one in each process")
        with self._lock:
            if not self._finalizer.alive:
                raise BackendError(f"this {type(self).__name__} is closed")
            locked = time.perf_counter()
            prepared = prepare(frame, self._backend.input[0])
            resized = time.perf_counter()
            status = self._visibility.status(prepared)
            checked = time.perf_counter()
            outputs = self._backend.run()
        if status == "ok" and not all_finite(outputs):
            status = "non_finite"
        finished = time.perf_counter()
        latency_ms = (finished - started) * 1e3
        if status == "ok" and self.deadline_ms is not None and latency_ms > self.deadline_ms:
            status = "late"
        stages = {
            "wait": (locked - started) * 1e3,
            "prepare": (resized - locked) * 1e3,
            "visibility": (checked - resized) * 1e3,
            "network": (finished - checked) * 1e3,
        }
        return outputs, status, latency_ms, stages

    def close(self) -> None:
        """Free the back end. Safe to call twice, and while another thread is in a call."""
        self._finalizer()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"{name}({str(self.folder.path)!r}, backend={self.backend!r}, precision={self.precision!r})"


def _close(backend: Backend, lock: threading.Lock, pid: int) -> None:
    # Memory that a hung call still uses cannot be freed, and waiting for it would hang the exit too.
    if pid == os.getpid() and lock.acquire(timeout=10):
        try:
            backend.close()
        finally:
            lock.release()
