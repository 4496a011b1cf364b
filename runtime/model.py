"""What the models share: load, prove, warm, and run one frame under a lock."""

from __future__ import annotations

import math
import os
import threading
import time
import weakref
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import ClassVar, TypeVar

import numpy as np

from runtime.backends import open_backend
from runtime.backends.worker import Worker, seconds_until
from runtime.build_checks import BuildChecks, all_finite, run_frames, scene_limit
from runtime.errors import BackendError, CheckError, InputError
from runtime.folder import GATE, UNFAMILIARITY, ModelFolder
from runtime.frames import check_frame, prepare
from runtime.region import Region
from runtime.selection import select
from runtime.visibility import FrameStatus, Visibility

_Self = TypeVar("_Self", bound="Model")
# Even without `deadline_ms`, a GPU that hangs must not block its caller for ever.
_GPU_TIMEOUT_SECONDS = 5.0
_STAGES = ("wait", "prepare", "visibility", "network")


@dataclass(frozen=True, eq=False)
class Result:
    status: FrameStatus
    """`"ok"`, or why the result must not be acted on."""
    latency_ms: float
    stages_ms: dict[str, float]


class Model(ABC):
    """A subclass names its `task` and its `checks`, and turns the outputs of `_run` into a `Result`."""

    task: ClassVar[str]
    checks: ClassVar[type[BuildChecks]]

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
        self._backend = open_backend(self.backend, self.folder.runnable(self.build).read_bytes(), threads)
        self._worker = Worker(self._backend)
        # This also runs at exit, while the CUDA libraries are still loaded.
        self._finalizer = weakref.finalize(self, _close, self._worker, self._lock, self._pid)
        try:
            self._prove_and_warm()
        except BaseException:
            self.close()
            raise

    @abstractmethod
    def __call__(self, frame: np.ndarray) -> Result: ...

    @cached_property
    def least_frame_size(self) -> tuple[int, int]:
        """The width and height below which a frame has fewer pixels than the network can use."""
        across, down = Region(self.manifest.region).extent
        return math.ceil(self.manifest.width / across), math.ceil(self.manifest.height / down)

    def _prove_and_warm(self) -> None:
        # All of the gate's frames, so that a build that passed the gate cannot fail here by the choice of frames.
        reference = self.folder.samples(GATE, self.build.level)
        started = time.perf_counter()
        got = run_frames(self._backend, reference["frames"])
        self.network_ms = (time.perf_counter() - started) * 1e3 / len(reference["frames"])
        comparison = self.checks(self.manifest).compare(reference, got, self.precision)
        if comparison.failures:
            raise CheckError(
                f"{self.folder.path}: build {self.build.key} is refused, because on the reference frames "
                f"{comparison.failures[0]}; rebuild it with `coal-export build --precision {self.precision} --force`"
            )
        self.agreement = comparison.metrics
        self._scene_limit = scene_limit(reference, got)
        self._blank_outputs = {name: np.zeros_like(output[:1]) for name, output in got.items()}
        self._visibility.status(prepare(np.zeros((720, 1280, 3), np.uint8), self._backend.input[0]))  # starts threads

    def _run(
        self, frame: np.ndarray, started: float, timed: bool = True
    ) -> tuple[dict[str, np.ndarray], FrameStatus, float, dict[str, float]]:
        """The network's outputs, then the fields of `Result`. It returns by the deadline, finished or not."""
        if self._pid != os.getpid():
            raise BackendError(f"this {type(self).__name__} was opened before a fork; open one in each process")
        check_frame(frame)
        until, marks = started + self._timeout_seconds(timed), [started]
        outputs: dict[str, np.ndarray] | None = None
        status: FrameStatus = "ok"
        if self._lock.acquire(timeout=seconds_until(until)):
            try:
                if not self._finalizer.alive:
                    raise BackendError(f"this {type(self).__name__} is closed")
                if self._worker.wait_idle(until):
                    marks.append(time.perf_counter())
                    prepared = prepare(frame, self._backend.input[0])
                    marks.append(time.perf_counter())
                    status = self._visibility.status(prepared)
                    marks.append(time.perf_counter())
                    outputs = self._backend.run() if until == math.inf else self._worker.run(until)
            finally:
                self._lock.release()
        if status == "ok" and outputs is not None and not all_finite(outputs):
            status = "non_finite"
        if status == "ok" and outputs is not None and outputs.get(UNFAMILIARITY, 0) > self._scene_limit:
            status = "unfamiliar"
        finished = time.perf_counter()
        if status == "ok" and (outputs is None or finished > until):
            status = "late"
        marks += [finished] * (len(_STAGES) + 1 - len(marks))  # a stage that was never reached took no time
        stages = {name: (end - start) * 1e3 for name, (start, end) in zip(_STAGES, pairwise(marks), strict=True)}
        return outputs or self._blank_outputs, status, (finished - started) * 1e3, stages

    def _timeout_seconds(self, timed: bool) -> float:
        if timed and self.deadline_ms is not None:
            return self.deadline_ms / 1e3
        return _GPU_TIMEOUT_SECONDS if self.build.is_engine else math.inf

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


def _close(worker: Worker, lock: threading.Lock, pid: int) -> None:
    # Memory that a hung call still uses cannot be freed, and waiting for it would hang the exit too.
    if pid == os.getpid() and lock.acquire(timeout=10):
        try:
            worker.close()
        finally:
            lock.release()
