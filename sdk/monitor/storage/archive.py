"""The snapshots and clips in the log folder, and their quota."""

from __future__ import annotations

import logging
import queue
import re
import shutil
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from runtime.files import replacing
from sdk.monitor.config import LogConfig
from sdk.monitor.storage.database import EventReader
from sdk.monitor.storage.events import EventLog

MOST_WAITING = 16
_log = logging.getLogger(__name__)
_FREE_BYTES = 64 * 2**20  # kept for the event log
_OWN_NAME = re.compile(r"\d{9,}\.(jpg|mp4|npz)")


def media_path(folder: Path, event: int, suffix: str) -> Path:
    return folder / "media" / f"{event:09}{suffix}"


def export_false_frames(log: EventReader, output: Path) -> tuple[int, list[int]]:
    """Copy the snapshots that were marked false, to train on. Gives their count, and the events that have none."""
    snapshots = {event: media_path(log.folder, event, ".jpg") for event in sorted(log.false_marks())}
    missing = [event for event, path in snapshots.items() if not path.exists()]
    output.mkdir(parents=True, exist_ok=True)
    for event, path in snapshots.items():
        if event not in missing and not (copy := output / f"false-{path.name}").exists():
            with replacing(copy) as partial:
                shutil.copy(path, partial)
    return len(snapshots) - len(missing), missing


class Archive:
    """Writes media into the log folder, and keeps that folder inside its quota by deleting the oldest.

    Snapshots that were marked false are training data, and stay.
    """

    def __init__(self, config: LogConfig, log: EventLog, sent_up_to: Callable[[], int]) -> None:
        self.config, self._log, self._sent_up_to = config, log, sent_up_to
        (config.folder / "media").mkdir(exist_ok=True)
        own = (path for path in sorted((config.folder / "media").iterdir()) if _OWN_NAME.fullmatch(path.name))
        self._files = deque((path, path.stat().st_size) for path in own)
        self._kept_bytes = 0
        self._jobs: queue.Queue[tuple[Path, Callable[[Path], None]] | None] = queue.Queue(MOST_WAITING)
        self._thread = threading.Thread(target=self._run, name="archive", daemon=True)
        self._thread.start()

    def save(self, event: int, suffix: str, write: Callable[[Path], None]) -> None:
        with suppress(queue.Full):
            self._jobs.put_nowait((media_path(self.config.folder, event, suffix), write))

    def close(self) -> None:
        with suppress(queue.Full):
            self._jobs.put(None, timeout=5)
        self._thread.join(10)

    def _run(self) -> None:
        while True:
            try:
                with suppress(queue.Empty):
                    if (job := self._jobs.get(timeout=60)) is None:
                        return
                    self._write(*job)
                self._prune()
            except Exception as error:  # a picture that cannot be kept must not stop the next
                _log.warning("a snapshot or clip was dropped: %s", error)

    def _write(self, path: Path, write: Callable[[Path], None]) -> None:
        with replacing(path) as partial:
            write(partial)
        self._files.append((path, path.stat().st_size))

    def _prune(self) -> None:
        folder = self.config.folder
        used = self._log.path.stat().st_size + self._kept_bytes + sum(size for _, size in self._files)
        excess = max(used - self.config.quota_mb * 1e6, _FREE_BYTES - shutil.disk_usage(folder).free)
        kept = {media_path(folder, event, ".jpg") for event in self._log.false_marks()} if excess > 0 else set()
        while excess > 0 and self._files:
            path, size = self._files.popleft()
            if path in kept:
                self._kept_bytes += size
            else:
                path.unlink(missing_ok=True)
                excess -= size
        if excess > 0 and not self._log.failing:
            self._log.forget_states(1000, self._sent_up_to())
