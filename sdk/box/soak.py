"""Running a model for a while at a camera's pace, and recording the time and the answer of each frame."""

from __future__ import annotations

import math
import threading
import time
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

from runtime import InputError
from runtime.model import Model, Result
from sdk.monitor.sources.live import ADVICE, LiveSource
from sdk.tasks import task_of

STAGES = ("decode", "wait", "prepare", "visibility", "network", "result")
_FASTEST_STREAM_FPS = 60  # sizes the record; a faster stream fills it early
_FIRST_PICTURE_SECONDS = 15
# A server begins with a burst of the frames since its last key frame.
_SETTLE_SECONDS = 0.5
_SILENCE_SECONDS = 1.0


class SoakCamera(ABC):
    """One model and its frames. Like a live camera, it drops the frames that it was too late for."""

    def __init__(self, model: Model, frames: list[np.ndarray], most_frames: int) -> None:
        self.model, self.frames, self.size = model, frames, frames[0].shape[1::-1]
        self._task = task_of(model)
        # Filled now, so that the record of a long soak is not taken for a leak.
        self._times = np.full((most_frames, 1 + len(STAGES)), np.nan, np.float32)
        self.judged = self.dropped = self.unjudged = self.changed = 0
        self.first_ms, _, self._first_answer = self._call(frames[0])

    @property
    def times_ms(self) -> np.ndarray:
        """A row for each judged frame: its whole time, then each of `STAGES`."""
        return self._times[: self.judged]

    @abstractmethod
    def soak(self, start: float, seconds: float, stop: threading.Event) -> None:
        """`start` is on the monotonic clock."""

    def _call(self, frame: np.ndarray) -> tuple[float, Result, np.ndarray]:
        """The time until the caller has the mask or the boxes, the result, and a small array that sums it up."""
        started = time.perf_counter()
        result = self.model(frame)
        answer = self._task.fingerprint(result)
        return (time.perf_counter() - started) * 1e3, result, answer

    def _time_frame(self, frame: np.ndarray, decode_ms: float = 0) -> np.ndarray:
        call_ms, result, answer = self._call(frame)
        stages = decode_ms, *result.stages_ms.values(), call_ms - result.latency_ms
        self._times[self.judged] = decode_ms + call_ms, *stages
        self.judged += 1
        self.unjudged += result.status != "ok"
        return answer

    def _compare(self, answer: np.ndarray, earlier: np.ndarray) -> None:
        self.changed += bool(np.isclose(answer, earlier, 1e-2).mean() < 0.999)


class RingCamera(SoakCamera):
    """A few decoded frames, in turn."""

    def __init__(self, model: Model, frames: list[np.ndarray], fps: float, seconds: float) -> None:
        super().__init__(model, frames, math.ceil(seconds * fps))
        self._fps = fps
        self._answers = [self._call(frame)[2] for frame in frames]

    def soak(self, start: float, seconds: float, stop: threading.Event) -> None:
        tick = 0
        while tick < len(self._times) and not stop.wait(max(0, start + tick / self._fps - time.monotonic())):
            index = tick % len(self.frames)
            self._compare(self._time_frame(self.frames[index]), self._answers[index])
            tick = max(tick + 1, math.floor((time.monotonic() - start) * self._fps))
        self.dropped = len(self._times) - self.judged


class StreamCamera(SoakCamera):
    """A stream, decoded and reduced as the monitor does it. A frame's time runs from the packet that completes it."""

    def __init__(self, model: Model, source: LiveSource, seconds: float) -> None:
        self.source = source
        self.troubles: set[str] = set()
        source.start()
        give_up_at = time.monotonic() + _FIRST_PICTURE_SECONDS
        while not (picture := source.take(0.1)):
            if source.problem == "wrong_password" or source.unreadable or time.monotonic() > give_up_at:
                raise InputError(
                    f"--source gives no picture: {ADVICE.get(source.problem) or source.trouble or 'silent'}"
                )
        super().__init__(model, [picture.pixels()], math.ceil(seconds * _FASTEST_STREAM_FPS))
        time.sleep(_SETTLE_SECONDS)

    def soak(self, start: float, seconds: float, stop: threading.Event) -> None:
        self.source.take(0)  # which has been waiting for the other cameras to open
        dropped_before, heard_at = self.source.dropped, start
        while (now := time.monotonic()) < start + seconds and self.judged < len(self._times) and not stop.is_set():
            if picture := self.source.take(0.1):
                frame, heard_at = picture.reduced(*self.model.least_frame_size), picture.decoded_at
                self._time_frame(frame, (time.monotonic() - picture.received_at) * 1e3)
            elif now - heard_at > _SILENCE_SECONDS:
                self.troubles.add(f"no picture came for over {_SILENCE_SECONDS:g} s")
            if problem := self.source.problem:
                self.troubles.add(ADVICE[problem])
        self.dropped = self.source.dropped - dropped_before
        self._compare(self._call(self.frames[0])[2], self._first_answer)


def soak(cameras: list[SoakCamera], seconds: float) -> tuple[float, float]:
    """Run all cameras at once. Gives the memory in MB once settled, and at the end."""
    process, stop = psutil.Process(), threading.Event()
    with ThreadPoolExecutor(len(cameras)) as pool:
        start = time.monotonic() + 0.02
        futures = [pool.submit(camera.soak, start, seconds, stop) for camera in cameras]
        try:
            time.sleep(seconds / 5)
            before = process.memory_info().rss
            for future in futures:
                future.result()
        finally:
            stop.set()
        return before / 1e6, process.memory_info().rss / 1e6
