"""Snapshots, clips and the live picture. All of it runs beside the cameras, and drops pictures when it must."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from runtime.errors import InputError
from runtime.media.images import write_image
from runtime.media.video import VideoWriter
from sdk.monitor.storage.archive import MOST_WAITING, Archive

CLIP_FPS, _WIDTH = 8, 640
_LIVE_SECONDS = 2.0

Overlay = Callable[[np.ndarray], np.ndarray]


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
        self._new_events: deque[int] = deque(maxlen=MOST_WAITING)
        self._stop, self._newest_at = threading.Event(), -math.inf
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._thread.start()

    @property
    def live(self) -> bytes | None:
        """None rather than an old picture, which would pass for a live one."""
        is_fresh = time.monotonic() - self._newest_at < _LIVE_SECONDS
        return _jpeg(self._recent[-1].draw()).tobytes() if is_fresh else None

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
                self._newest_at = now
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
