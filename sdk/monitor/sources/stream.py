"""One connection's packets through a decoder, giving only pictures that are right and keeping up with the camera."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator

import av

from sdk.monitor.sources.decoders import DamagedError, Decoder
from sdk.monitor.sources.h264 import FrameNumbers
from sdk.monitor.sources.picture import Picture

# A stream that stays this far behind for this long will not catch up by itself.
_BEHIND_SECONDS, _PATIENCE_SECONDS = 0.3, 1.5
# The decoder is to blame for that if it took this share of the time. Otherwise the link or the camera's clock is.
_BUSY_SHARE = 0.5
# Two clocks drift apart by less than this, so a lag that grows faster is a backlog.
_DRIFT = 1e-3
# Frame numbers can wrap after 16 frames, so a gap in the time stamps that long counts as a loss by itself.
_LOST_STEPS = 12


class Lag:
    """How far a stream has fallen behind its own time stamps."""

    def __init__(self) -> None:
        self._offset, self._time = math.inf, 0.0

    def update(self, now: float, stamp: float | None) -> float:
        if stamp is None:
            return 0.0
        self._offset, self._time = min(self._offset + _DRIFT * (now - self._time), now - stamp), now
        return now - stamp - self._offset


class LossDetector:
    """Finds lost packets before decoding, because hardware decoders report none and FFmpeg's H.264 only some."""

    def __init__(self, stream: av.VideoStream) -> None:
        context = stream.codec_context
        self._numbers = FrameNumbers(context.extradata or b"") if context.name == "h264" else None
        self._stamp: float | None = None
        self._step = math.inf

    def lost_before(self, packet: av.Packet, stamp: float | None) -> bool:
        gap = False
        if stamp is not None and self._stamp is not None and stamp > self._stamp:
            step = stamp - self._stamp
            gap, self._step = step > max(_LOST_STEPS * self._step, _BEHIND_SECONDS), step
        self._stamp = stamp
        follows = self._numbers is None or self._numbers.follows(bytes(packet))
        return packet.is_corrupt or (not packet.is_keyframe and (gap or not follows))


class StreamReader:
    """Iterating gives a `Picture`, or for a packet that is left out the reason: "" before the first key frame,
    "damaged_stream" or "slow_decoder". It ends with the stream, or when only a new connection can help.
    """

    def __init__(self, stream: av.VideoStream, decoder: Decoder, is_file: bool, stop: threading.Event) -> None:
        self._stream, self._decoder, self._is_file, self._stop = stream, decoder, is_file, stop
        self._interval = 1 / float(stream.average_rate or 25)

    def __iter__(self) -> Iterator[Picture | str]:
        losses = LossDetector(self._stream)
        skipping: str | None = ""
        level_at, busy = time.monotonic(), 0.0
        for packet, stamp, received_at, behind in self._packets():
            now = time.monotonic()
            if behind < _BEHIND_SECONDS:
                level_at, busy = now, 0.0
            elif now - level_at > _PATIENCE_SECONDS:
                if busy < _BUSY_SHARE * (now - level_at) and not self._is_file:
                    return
                skipping, level_at, busy = "slow_decoder", now, 0.0
            if packet.size and losses.lost_before(packet, stamp):
                skipping = skipping or "damaged_stream"
            elif skipping is not None and packet.is_keyframe and behind < _BEHIND_SECONDS:
                self._decoder.reset()
                skipping = None
            if skipping is not None:
                yield skipping
                continue
            try:
                frames = self._decoder.decode(packet, now - behind)
            except DamagedError:
                yield (skipping := "damaged_stream")
                continue
            busy += time.monotonic() - now
            for index, (frame, seen_at) in enumerate(frames):
                if index and not packet.size:  # the end of a file gives up all the frames that were held back
                    self._stop.wait(self._interval)
                    seen_at = received_at = time.monotonic()
                yield Picture(frame, seen_at, received_at, time.monotonic())

    def _packets(self) -> Iterator[tuple[av.Packet, float | None, float, float]]:
        """Each packet, its time stamp, when it arrived, and how far behind it is. A file plays at its own pace."""
        lag, started = Lag(), time.monotonic()
        for index, packet in enumerate(self._stream.container.demux(self._stream)):  # type: ignore[attr-defined]
            due = started + index * self._interval
            if self._stop.wait(max(due - time.monotonic(), 0)) if self._is_file else self._stop.is_set():
                return
            now, ticks = time.monotonic(), packet.pts if packet.dts is None else packet.dts
            stamp = None if ticks is None else float(ticks * packet.time_base)
            yield (packet, stamp, due, now - due) if self._is_file else (packet, stamp, now, lag.update(now, stamp))
