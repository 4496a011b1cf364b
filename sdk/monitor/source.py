"""A live picture: RTSP, a USB camera, or a file played at its own pace."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

import av
import numpy as np

from train.readers.video import frame_pixels

_log = logging.getLogger(__name__)
_OPEN_SECONDS, _READ_SECONDS = 4.0, 1.5
_FIRST_RETRY, _LAST_RETRY = 0.1, 0.8
# A stream that stays this far behind for this long will not catch up, and is opened afresh.
_BEHIND_SECONDS, _PATIENCE_SECONDS = 0.3, 1.5
# Two clocks drift apart by less than this, so a lag that grows faster is a backlog.
_DRIFT = 1e-3


class Picture(NamedTuple):
    frame: av.VideoFrame
    seen_at: float  # on the monotonic clock: when it was decoded, less any time that it waited in buffers
    decoded_at: float

    def pixels(self) -> np.ndarray:
        return frame_pixels(self.frame)


class Lag:
    """How far a stream has fallen behind its own time stamps."""

    def __init__(self) -> None:
        self._offset, self._time = math.inf, 0.0

    def update(self, now: float, stamp: float | None) -> float:
        if stamp is None:
            return 0.0
        self._offset, self._time = min(self._offset + _DRIFT * (now - self._time), now - stamp), now
        return now - stamp - self._offset


class LiveSource:
    """Keeps only the newest frame, and reconnects for ever. The address may hold a password, so it is never logged."""

    def __init__(self, name: str, address: str, loop: bool = False) -> None:
        self._name, self._address, self._loop = name, address, loop
        self._is_file = "://" not in address and not address.startswith("/dev/video")
        self._newest: Picture | None = None
        self._changed, self._stop = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"source {name}", daemon=True)
        self._thread.start()

    def take(self, timeout: float) -> Picture | None:
        """The newest picture that has not been taken yet."""
        with self._changed:
            self._changed.wait_for(lambda: self._newest is not None, timeout)
            picture, self._newest = self._newest, None
            return picture

    def close(self) -> None:
        self._stop.set()
        self._thread.join(_OPEN_SECONDS + 1)

    def _run(self) -> None:
        retry, said = _FIRST_RETRY, ""
        while not self._stop.is_set():
            try:
                for picture in self._pictures():
                    retry, said = _FIRST_RETRY, ""
                    with self._changed:
                        self._newest = picture
                        self._changed.notify()
                if self._is_file and self._loop:
                    self._stop.wait(0.03)
                    continue
                trouble = "the stream ended or fell behind"
            except Exception as error:  # whatever went wrong, the camera must be tried again
                trouble = getattr(error, "strerror", None) or type(error).__name__  # str(error) has the address
            if trouble != said and not self._stop.is_set():
                _log.warning("%s: no picture (%s)", self._name, said := trouble)
            if self._is_file and not self._loop:
                return
            self._stop.wait(retry)
            retry = min(2 * retry, _LAST_RETRY)

    def _pictures(self) -> Iterator[Picture]:
        # A short probe, since the stream's description already says what it holds.
        live = {"rtsp_transport": "tcp", "probesize": "32", "analyzeduration": "0", "fpsprobesize": "0"}
        options = {"protocol_whitelist": "file"} if self._is_file else live
        device = "v4l2" if self._address.startswith("/dev/video") else None
        with av.open(
            self._address, format=device, options=options, timeout=(_OPEN_SECONDS, _READ_SECONDS)
        ) as container:
            stream, lag, started = container.streams.video[0], Lag(), time.monotonic()
            level_at = started
            stream.codec_context.thread_type = "SLICE"  # threads by frame would hold frames back
            for index, frame in enumerate(container.decode(stream)):
                pause = started + index / float(stream.average_rate or 25) - time.monotonic() if self._is_file else 0
                if self._stop.wait(max(pause, 0)):
                    return
                now = time.monotonic()
                behind = max(-pause, 0) if self._is_file else lag.update(now, frame.time)
                level_at = now if behind < _BEHIND_SECONDS or not index else level_at
                if now - level_at > _PATIENCE_SECONDS and not self._is_file:
                    return
                if not frame.is_corrupt:
                    yield Picture(frame, now - behind, now)
