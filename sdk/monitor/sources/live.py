"""A live picture: RTSP, a USB camera, a GStreamer pipeline, or a file played at its own pace."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import av

from runtime.errors import InputError
from sdk.monitor.sources.address import Address
from sdk.monitor.sources.decoders import choose_decoder, hardware_acceleration, open_decoder
from sdk.monitor.sources.gstreamer import PipelineError, UserPipeline
from sdk.monitor.sources.picture import Picture
from sdk.monitor.sources.stream import StreamReader

_log = logging.getLogger(__name__)
_OPEN_SECONDS, _READ_SECONDS = 4.0, 1.5
_FIRST_RETRY, _LAST_RETRY = 0.1, 0.8
# Common cameras lock an account after 5 to 7 failed logins. Doubling from 2 minutes makes 4 in the first half hour.
_FIRST_LOGIN_RETRY, _LAST_LOGIN_RETRY = 120.0, 1800.0
# A slow decoder is level again after each skip, and is reported for this long so that the state does not flicker.
_SLOW_SECONDS = 10.0
_STALE_PIPELINE_SECONDS = 1.0
# After a short hold-up, frames are taken from the backlog at steps of this, so that no stretch of belt is skipped.
_BACKLOG_SECONDS, _CATCH_UP_STEP_SECONDS, _BACKLOG_FRAMES = 0.35, 0.09, 24
ADVICE = {
    "wrong_password": "the camera refused the username or password; a password with % in it belongs in its own key",
    "damaged_stream": "packets were lost, so pictures are left out until the next key frame",
    "slow_decoder": "the stream cannot be decoded in time; lower its size, frame rate or bit rate",
}


class LiveSource:
    """Keeps only the newest frames, and reconnects for ever. The address may hold a password, so it is never logged.

    The constructor raises `InputError` for what no retry can mend. `start` begins to read.
    """

    def __init__(self, name: str, address: Address, loop: bool = False, decoder: str = "auto") -> None:
        self._name, self._address, self._loop = name, address, loop
        if address.kind == "file" and not Path(address.text).is_file():
            raise InputError(f"{name}: source is neither a file nor an address like rtsp://host/path")
        if address.kind == "pipeline":
            try:
                UserPipeline(address.text).close()
            except PipelineError as error:
                raise InputError(f"{name}: GStreamer refuses the pipeline in source: {error}") from None
        self._automatic = decoder == "auto"
        self._chosen = "gstreamer" if address.kind == "pipeline" else choose_decoder(decoder)
        self.decoder = ""  # the one that gave the newest picture
        self.trouble = ""  # why the last connection ended, in words
        self.dropped = 0  # frames that arrived and were never taken
        self.unreadable = False  # a file that gave an error and no picture
        self._problem, self._slow_until = "", -math.inf
        self._waiting: deque[Picture] = deque(maxlen=_BACKLOG_FRAMES)
        self._taken_at = -math.inf
        self._changed, self._stop = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"source {name}", daemon=True)

    @property
    def problem(self) -> str:
        """A key of `ADVICE`, or empty."""
        return "slow_decoder" if time.monotonic() < self._slow_until else self._problem

    def start(self) -> None:
        self._thread.start()

    def take(self, timeout: float, catch_up: bool = False) -> Picture | None:
        """The newest picture that has not been taken yet. To `catch_up` is to skip only a few at a time."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._waiting, timeout):
                return None
            latest = self._taken_at + _CATCH_UP_STEP_SECONDS if catch_up else math.inf
            picture = self._waiting.popleft()
            while self._waiting and self._waiting[0].seen_at <= latest:
                picture, self.dropped = self._waiting.popleft(), self.dropped + 1
            self._taken_at = picture.seen_at
            return picture

    def close(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join(_OPEN_SECONDS + 1)

    def _run(self) -> None:
        retry, is_file = 0.0, self._address.kind == "file"
        while not self._stop.is_set():
            refused = False
            try:
                for item in self._pipeline() if self._address.kind == "pipeline" else self._stream():
                    retry, self.trouble = 0.0, ""
                    self._receive(item)
                if is_file and self._loop:
                    self._stop.wait(0.03)
                    continue
                trouble = "the stream ended or fell behind"
            except PipelineError as error:
                trouble, refused = str(error), error.refused_login
            except Exception as error:  # whatever went wrong, the camera must be tried again
                trouble = getattr(error, "strerror", None) or type(error).__name__  # str(error) has the address
                refused = isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError)
            self._report("wrong_password" if refused else "")
            if trouble != self.trouble and not self._stop.is_set():
                _log.warning("%s: no picture (%s)", self._name, trouble)
            self.trouble, self.unreadable = trouble, is_file and not self.decoder
            if is_file and not self._loop:
                return
            first, last = (_FIRST_LOGIN_RETRY, _LAST_LOGIN_RETRY) if refused else (_FIRST_RETRY, _LAST_RETRY)
            self._stop.wait(retry := min(max(2 * retry, first), last))

    def _receive(self, item: Picture | str) -> None:
        if isinstance(item, str):
            self.dropped += bool(item)
            self._report(item)
            return
        with self._changed:
            while self._waiting and (
                len(self._waiting) == _BACKLOG_FRAMES or item.seen_at - self._waiting[0].seen_at > _BACKLOG_SECONDS
            ):
                self._waiting.popleft()
                self.dropped += 1
            self._waiting.append(item)
            self._problem = ""
            self._changed.notify()

    def _report(self, problem: str) -> None:
        if problem and self.problem not in (problem, "slow_decoder"):
            _log.warning("%s: %s", self._name, ADVICE[problem])
        self._problem = problem
        if problem == "slow_decoder":
            self._slow_until = time.monotonic() + _SLOW_SECONDS

    def _stream(self) -> Iterator[Picture | str]:
        address = self._address
        with av.open(
            address.url,
            format="v4l2" if address.kind == "usb" else None,
            options=address.ffmpeg_options,
            timeout=(_OPEN_SECONDS, _READ_SECONDS),
            hwaccel=hardware_acceleration(self._chosen),
        ) as container:
            stream = container.streams.video[0]
            try:
                with closing(open_decoder(self._chosen, stream)) as decoder:
                    for item in StreamReader(stream, decoder, address.kind == "file", self._stop):
                        self.decoder = decoder.name
                        yield item
                return
            except PipelineError as error:
                if not self._automatic:
                    raise
                _log.warning("%s: %s failed (%s), so software decodes from now on", self._name, self._chosen, error)
                self._chosen = "software"
        yield from self._stream()

    def _pipeline(self) -> Iterator[Picture | str]:
        with closing(UserPipeline(self._address.text)) as pipeline:
            give_up_at, named = time.monotonic() + 2 * _OPEN_SECONDS, False
            for picture in pipeline.pictures():
                if self._stop.is_set() or (not picture and time.monotonic() > give_up_at):
                    return
                if picture:
                    give_up_at = picture.decoded_at + _READ_SECONDS
                    if not named:  # a decodebin has chosen only by the first picture
                        self.decoder, named = pipeline.name, True
                    stale = picture.decoded_at - picture.seen_at > _STALE_PIPELINE_SECONDS
                    yield "slow_decoder" if stale else picture
