"""Video files, one frame at a time."""

from __future__ import annotations

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from runtime.errors import InputError

_CONTAINERS = {".3gp", ".asf", ".avi", ".dav", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".ogv", ".webm", ".wmv"}
_STREAMS = {".264", ".265", ".h264", ".h265", ".hevc", ".m2ts", ".mjpeg", ".mpeg", ".mpg", ".mts", ".ts", ".vob"}
VIDEO_SUFFIXES = frozenset(_CONTAINERS | _STREAMS)
_MOST_READ_ERRORS = 1000  # in a row; after that, the rest of the file is taken to be lost
_log = logging.getLogger(__name__)
_BURST, _BURST_STEP = 16, 4
_THREAD = threading.local()


class Damage(NamedTuple):
    """The frames from `first` up to `end` could not be decoded, or depend on one that could not."""

    first: int
    end: int


class Video:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged: list[Damage] = []  # as far as it has been read
        with self._open() as container:
            if not container.streams.video:
                raise InputError(f"{path}: has no video stream")
            stream = container.streams.video[0]
            self.fps = float(stream.average_rate or stream.guessed_rate or 25)
            self._listed, self._seekable = stream.frames, bool(container.duration)
            self.frame_count = stream.frames or round((container.duration or 0) / av.time_base * self.fps)
            if not self.frame_count:  # a bare stream, or a recording that was never closed
                self.frame_count = sum(packet.size > 0 for packet in _packets(container) if packet)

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
        """(index, upright BGR frame) from start to end. Damaged stretches are left out, and added to `damaged`."""
        sound = 0
        with self._open() as container:
            for index, frame in self._sound_frames(container, whole=True):
                sound += 1
                if index % every == 0:
                    yield index, frame_pixels(frame)
        if not sound:
            raise InputError(f"{self.path}: cut short or damaged; none of its {self.frame_count} frames can be read")

    def _sound_frames(self, container: av.container.InputContainer, whole: bool) -> Iterator[tuple[int, av.VideoFrame]]:
        """After an error, pictures are wrong until the next key frame. `whole` is false after a seek."""
        stream, index, packets, damaged = container.streams.video[0], 0, 0, False
        start = float((stream.start_time or 0) * (stream.time_base or 0))
        for packet in _packets(container):
            packets += bool(packet and packet.size)
            try:
                frames = packet.decode() if packet is not None else []
                damaged |= packet is None
            except av.FFmpegError:
                frames, damaged = [], True
            for frame in frames:
                damaged |= frame.is_corrupt
                if damaged and (frame.is_corrupt or not frame.key_frame):
                    continue
                # A bare stream has no times, and there the packets that were read are the nearest count.
                by_time = packets - 1 if frame.time is None else round((frame.time - start) * self.fps)
                if damaged:
                    self._note_damage(index, by_time, named=whole or index > 0)
                index, damaged = max(by_time, index) if damaged or not whole else index, False
                yield index, frame
                index += 1
        # AVI counts the frames that a recorder dropped, so only MP4's count can be held against the file.
        if whole and "mp4" in container.format.name and packets < self._listed:
            raise InputError(f"{self.path}: cut short; it ends after {index} of {self.frame_count} frames")
        if damaged and index:
            self._note_damage(index, self.frame_count)

    def _note_damage(self, first: int, end: int, named: bool = True) -> None:
        if named and end > first and (damage := Damage(first, end)) not in self.damaged:
            self.damaged.append(damage)
            message = "%s: damaged from %.2f s to %.2f s; frames %d to %d are left out"
            _log.warning(message, self.path, first / self.fps, end / self.fps, first, end - 1)

    def sample(self, most: int) -> Iterator[tuple[float, np.ndarray]]:
        """(seconds, frame) for at most about `most` frames from all over, in a time that does not grow with it."""
        every = math.ceil(self.frame_count / most)
        if every <= 4 * _BURST_STEP or not self._seekable:
            yield from ((index / self.fps, frame) for index, frame in self.frames(every))
            return
        bursts = math.ceil(most / _BURST)
        with self._open() as container:
            for burst in range(bursts):
                first = burst * self.frame_count // bursts
                container.seek(round(first / self.fps * av.time_base) + (container.start_time or 0))
                # Decoding starts at the key frame before; key frames alone look cleaner than those the box will see.
                frames = (one for one in self._sound_frames(container, whole=False) if one[0] >= first)
                for index, frame in islice(frames, 0, _BURST * _BURST_STEP, _BURST_STEP):
                    yield index / self.fps, frame_pixels(frame)


def _packets(container: av.container.InputContainer) -> Iterator[av.Packet | None]:
    """With None wherever the file itself could not be read."""
    errors = 0
    while errors < _MOST_READ_ERRORS:
        try:
            for packet in container.demux(container.streams.video[0]):
                errors = 0
                yield packet
            return
        except av.InvalidDataError:
            errors += 1
            yield None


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
