"""Video files, one frame at a time."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import dropwhile, islice
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from runtime.errors import InputError

VIDEO_SUFFIXES = frozenset({".avi", ".flv", ".h264", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".ts", ".webm", ".wmv"})
_BURST, _BURST_STEP = 16, 4
_THREAD = threading.local()


class Video:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as container:
            if not container.streams.video:
                raise InputError(f"{path}: has no video stream")
            stream = container.streams.video[0]
            self.fps = float(stream.average_rate or stream.guessed_rate or 25)
            self._listed, self._seekable = stream.frames, bool(container.duration)
            self.frame_count = stream.frames or round((container.duration or 0) / av.time_base * self.fps)
            if not self.frame_count:  # a bare stream, or a recording that was never closed
                self.frame_count = sum(packet.size > 0 for packet in container.demux(stream))

    @contextmanager
    def _open(self) -> Iterator[av.container.InputContainer]:
        try:
            # A playlist named like a video must not make us fetch anything.
            with av.open(str(self.path.absolute()), options={"protocol_whitelist": "file"}) as container:
                for stream in container.streams.video:
                    stream.codec_context.thread_type = "AUTO"
                yield container
        except av.FFmpegError as error:
            raise InputError(f"{self.path}: not a video, or damaged ({error.strerror})") from error

    def frames(self, every: int = 1) -> Iterator[tuple[int, np.ndarray]]:
        """(index, upright BGR frame) from start to end."""
        index = packets = 0
        with self._open() as container:
            for packet in container.demux(container.streams.video[0]):
                packets += packet.size > 0
                for frame in packet.decode():
                    if index % every == 0:
                        yield index, frame_pixels(frame)
                    index += 1
            # AVI counts the frames that a recorder dropped, so only MP4's count can be held against the file.
            if index == 0 or ("mp4" in container.format.name and packets < self._listed):
                raise InputError(f"{self.path}: cut short; it ends after {index} of {self.frame_count} frames")

    def sample(self, most: int) -> Iterator[tuple[float, np.ndarray]]:
        """(seconds, frame) for at most about `most` frames from all over, in a time that does not grow with it."""
        every = math.ceil(self.frame_count / most)
        if every <= 4 * _BURST_STEP or not self._seekable:
            yield from ((index / self.fps, frame) for index, frame in self.frames(every))
            return
        bursts = math.ceil(most / _BURST)
        with self._open() as container:
            stream = container.streams.video[0]
            for burst in range(bursts):
                into_video = burst / bursts * self.frame_count / self.fps
                seconds = into_video + (container.start_time or 0) / av.time_base
                container.seek(round(seconds * av.time_base))
                # Decoding starts at the key frame before; key frames alone look cleaner than those the box will see.
                frames = dropwhile(lambda frame: (frame.time or math.inf) < seconds, container.decode(stream))  # noqa: B023
                for index, frame in islice(enumerate(frames), 0, _BURST * _BURST_STEP, _BURST_STEP):
                    yield into_video + index / self.fps, frame_pixels(frame)


def frame_pixels(frame: av.VideoFrame) -> np.ndarray:
    """Upright BGR. Each thread keeps its converter, because setting one up costs as much as a conversion."""
    if not hasattr(_THREAD, "converter"):
        _THREAD.converter = VideoReformatter()
    pixels = _THREAD.converter.reformat(frame, format="bgr24").to_ndarray()
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


class VideoWriter:
    """H.264 in MP4, which browsers and players all open. The first frame sets the size."""

    def __init__(self, path: Path, fps: float, quality: int = 23) -> None:
        self._container = av.open(str(path.absolute()), "w")
        options = {"preset": "ultrafast", "crf": str(quality)}
        self._stream = self._container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        self._sized = False

    def write(self, frame: np.ndarray) -> None:
        if not self._sized:
            codec = self._stream.codec_context
            codec.height, codec.width = (side + side % 2 for side in frame.shape[:2])
            self._sized = True
        self._container.mux(self._stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))

    def close(self) -> None:
        if self._sized:
            self._container.mux(self._stream.encode())
        self._container.close()
