"""Snapshots, clips and the live picture. All of it runs beside the cameras, and drops pictures when it must."""

from __future__ import annotations

import logging
import queue
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from runtime.errors import InputError
from sdk.monitor.config import LogConfig
from sdk.monitor.events import DATABASE, EventLog, EventReader
from train.readers.images import write_image
from train.readers.video import VideoWriter

_log = logging.getLogger(__name__)
CLIP_FPS, _WIDTH = 8, 640
_MOST_WAITING = 16
_FREE_BYTES = 64 * 2**20  # kept for the event log

Overlay = Callable[[np.ndarray], np.ndarray]


def media_path(folder: Path, event: int, suffix: str) -> Path:
    return folder / "media" / f"{event:09}{suffix}"


def export_false_frames(log: EventReader, output: Path) -> int:
    """Copy the snapshots of the events that an operator marked false, to train on as normal frames."""
    marked = {event["about"] for event in log.newest(-1, ["marked_false"])}
    snapshots = [path for event in sorted(marked) if (path := media_path(log.folder, event, ".jpg")).exists()]
    output.mkdir(parents=True, exist_ok=True)
    for path in snapshots:
        if not (copy := output / f"false-{path.name}").exists():
            shutil.copy(path, copy)
    return len(snapshots)


class Archive:
    """Writes media into the log folder, and keeps that folder inside its quota by deleting the oldest."""

    def __init__(self, config: LogConfig, log: EventLog, sent_up_to: Callable[[], int]) -> None:
        self.config, self._log, self._sent_up_to = config, log, sent_up_to
        (config.folder / "media").mkdir(exist_ok=True)
        self._files = deque((path, path.stat().st_size) for path in sorted((config.folder / "media").iterdir()))
        self._jobs: queue.Queue[tuple[Path, Callable[[Path], None]] | None] = queue.Queue(_MOST_WAITING)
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
        draft = path.with_name(f".draft{path.suffix}")
        try:
            write(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        self._files.append((path, path.stat().st_size))

    def _prune(self) -> None:
        folder = self.config.folder
        used = (folder / DATABASE).stat().st_size + sum(size for _, size in self._files)
        excess = max(used - self.config.quota_mb * 1e6, _FREE_BYTES - shutil.disk_usage(folder).free)
        while excess > 0 and self._files:
            path, size = self._files.popleft()
            path.unlink(missing_ok=True)
            excess -= size
        if excess > 0 and not self._log.failing:
            self._log.forget_states(1000, self._sent_up_to())


class _Still(NamedTuple):
    """A small picture as JPEG. Its overlay is drawn only if someone looks, which is rare."""

    jpeg: np.ndarray
    overlay: Overlay

    def draw(self) -> np.ndarray:
        if (pixels := cv2.imdecode(self.jpeg, cv2.IMREAD_COLOR)) is None:
            raise InputError("a recorded frame cannot be decoded")
        return self.overlay(pixels)


@dataclass
class _Clip:
    event: int
    until: float
    frames: list[_Still] = field(default_factory=list)


class Recorder:
    """One camera's recent pictures."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._recent: deque[_Still] = deque(maxlen=round(archive.config.clip_s * CLIP_FPS) + 1)
        self._offered: deque[tuple[np.ndarray, Overlay]] = deque(maxlen=1)
        self._new_events: deque[int] = deque(maxlen=_MOST_WAITING)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._thread.start()

    @property
    def live(self) -> bytes | None:
        return _jpeg(self._recent[-1].draw()).tobytes() if self._recent else None

    def offer(self, frame: np.ndarray, overlay: Overlay) -> None:
        """`overlay` is called later, if at all, with a small copy of the frame."""
        self._offered.append((frame, overlay))

    def keep(self, event: int, snapshot: Callable[[], np.ndarray]) -> None:
        self._archive.save(event, ".jpg", lambda path: write_image(path, snapshot()))
        self._new_events.append(event)

    def keep_file(self, event: int, suffix: str, write: Callable[[Path], None]) -> None:
        self._archive.save(event, suffix, write)

    def close(self) -> None:
        self._stop.set()
        self._thread.join(5)

    def _run(self) -> None:
        clips: deque[_Clip] = deque()
        while True:
            stopping, now = self._stop.wait(1 / CLIP_FPS), time.monotonic()
            while self._new_events:
                clips.append(_Clip(self._new_events.popleft(), now + self._archive.config.clip_s, list(self._recent)))
            if self._offered:
                frame, overlay = self._offered.pop()
                if frame.shape[1] > _WIDTH:
                    frame = cv2.resize(frame, (_WIDTH, max(2, _WIDTH * frame.shape[0] // frame.shape[1])))
                self._recent.append(_Still(_jpeg(frame), overlay))
                for clip in clips:
                    clip.frames.append(self._recent[-1])
            while clips and (stopping or clips[0].until <= now):
                clip = clips.popleft()
                self._archive.save(clip.event, ".mp4", partial(_write_clip, frames=clip.frames))
            if stopping:
                return


def _jpeg(pixels: np.ndarray) -> np.ndarray:
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]


def _write_clip(path: Path, frames: list[_Still]) -> None:
    with closing(VideoWriter(path, CLIP_FPS)) as writer:
        for frame in frames:
            writer.write(frame.draw())
