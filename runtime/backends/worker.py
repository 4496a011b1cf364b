"""Running a back end in a thread of its own, so that the caller can stop waiting for a slow or hung device."""

from __future__ import annotations

import threading
import time
from queue import Empty, SimpleQueue

import numpy as np

from runtime.backends import Backend
from runtime.errors import BackendError

# Until then an unfinished run is taken for a slow one, which makes frames late and raises nothing.
HUNG_SECONDS = 1.0


class HungError(BackendError):
    """An earlier run has still not ended."""


class Worker:
    """Not thread-safe. A run that was given up on goes on using the back end's buffers until `wait_idle` is true."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._requests: SimpleQueue[bool] = SimpleQueue()
        self._replies: SimpleQueue[dict[str, np.ndarray] | Exception] = SimpleQueue()
        self._running_since: float | None = None
        # A daemon, because a call into a hung driver cannot be cancelled and must not block the exit.
        threading.Thread(target=self._serve, name="inference", daemon=True).start()

    def run(self, until: float) -> dict[str, np.ndarray] | None:
        """The outputs, or None if they are not there at the `time.perf_counter()` value `until`."""
        self._running_since = time.perf_counter()
        self._requests.put(True)
        return self._reply(until)

    def wait_idle(self, until: float) -> bool:
        """Whether the last run has ended by `until`. Raises `HungError` if it hangs."""
        since = self._running_since
        if since is None or self._reply(min(until, since + HUNG_SECONDS)) is not None:
            return True
        if time.perf_counter() - since >= HUNG_SECONDS:
            raise HungError("the network has not finished an earlier frame; its device has hung")
        return False

    def close(self) -> None:
        """Free the back end, unless a hung run still uses its memory."""
        self._requests.put(False)
        if self._running_since is not None:
            try:
                self._replies.get(timeout=HUNG_SECONDS)
            except Empty:
                return
        self._backend.close()

    def _reply(self, until: float) -> dict[str, np.ndarray] | None:
        try:
            reply = self._replies.get(timeout=seconds_until(until))
        except Empty:
            return None
        self._running_since = None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _serve(self) -> None:
        while self._requests.get():
            try:
                self._replies.put(self._backend.run())
            except Exception as error:  # raised again in the caller's thread
                self._replies.put(error)


def seconds_until(until: float) -> float:
    """A timeout for a lock or queue, which take neither a negative nor an infinite one."""
    return min(max(until - time.perf_counter(), 0), threading.TIMEOUT_MAX / 2)
