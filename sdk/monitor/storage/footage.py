"""Recording a camera's normal running, to train on."""

from __future__ import annotations

import logging
import re
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any

from runtime.files import replacing
from runtime.media.video import VideoWriter
from sdk.monitor.sources.picture import Picture

FOOTAGE = "footage"
MAX_MINUTES = 60
_log = logging.getLogger(__name__)
# Enough for training, and little enough that the encoder leaves the cameras their processor time.
_FPS, _LEAST_SIZE, _QUALITY = 5, (960, 540), 18
_FREE_BYTES = 512 * 2**20  # well above what the archive keeps free, so that no snapshot is deleted for a recording


class FootageRecorder:
    """One camera's recordings. They are the user's, so the log's quota never deletes one."""

    def __init__(self, log_folder: Path, camera: str, newest: Callable[[], Picture | None]) -> None:
        self._folder, self._newest = log_folder / FOOTAGE, newest
        self._prefix = re.sub(r"\W", "_", camera)[:48] + "-"
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._until, self._problem = 0.0, ""

    def start(self, minutes: float) -> None:
        """Does nothing while a recording runs."""
        with self._lock:
            if not self._is_recording():
                self._stop.clear()
                self._until, self._problem = time.monotonic() + 60 * minutes, ""
                self._thread = threading.Thread(target=self._run, name="footage", daemon=True)
                self._thread.start()

    def close(self) -> None:
        """Ends a recording, and keeps what it has."""
        self._stop.set()
        if self._thread:
            self._thread.join(10)

    def state(self) -> dict[str, Any]:
        files = sorted(self._folder.glob(f"{self._prefix}*.mp4"), reverse=True)
        return {
            "seconds_left": max(self._until - time.monotonic(), 0) if self._is_recording() else None,
            "problem": self._problem,
            "files": [{"name": path.name, "megabytes": round(path.stat().st_size / 1e6, 1)} for path in files],
        }

    def _is_recording(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def _run(self) -> None:
        path = self._folder / f"{self._prefix}{datetime.now():%Y%m%d-%H%M%S-%f}.mp4"
        try:
            with replacing(path) as partial, closing(VideoWriter(partial, _FPS, _QUALITY)) as writer:
                self._record(writer)
        except Exception as error:  # with no frame there is no file; the cameras must go on in any case
            self._problem = self._problem or "not_recorded"
            _log.warning("%s: was not recorded (%s)", path, error)

    def _record(self, writer: VideoWriter) -> None:
        last, due = None, time.monotonic()
        while (due := due + 1 / _FPS) < self._until and not self._stop.wait(max(due - time.monotonic(), 0)):
            if shutil.disk_usage(self._folder).free < _FREE_BYTES:
                self._problem = "disk_full"
                return
            if (picture := self._newest()) and picture is not last:
                writer.write((last := picture).reduced(*_LEAST_SIZE))
