"""Which decoder runs, and FFmpeg's two: software and NVDEC."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Protocol

import av
from av.codec.hwaccel import HWAccel

from runtime.backends.cuda import gpu_present
from runtime.errors import InputError
from runtime.targets import JETSON_RELEASE
from sdk.monitor.sources import gstreamer
from sdk.monitor.sources.h264 import START_CODE, nal_units

_H265_SEI = (39, 40)


class DamagedError(Exception):
    """This picture is wrong, and so is every one until the next key frame."""


class Decoder(Protocol):
    name: str

    def decode(self, packet: av.Packet, seen_at: float) -> list[tuple[av.VideoFrame, float]]:
        """The frames that are ready, each with its `seen_at`. Raises `DamagedError`."""

    def reset(self) -> None:
        """Forget the pictures so far; a key frame comes next."""

    def close(self) -> None: ...


class FfmpegDecoder:
    def __init__(self, stream: av.VideoStream) -> None:
        self._context = context = stream.codec_context
        self.name = "nvdec" if context.is_hwaccel else "software"
        context.thread_count = 1  # frame threads hold frames back, and slice threads do not report damage
        if context.name == "hevc":  # which otherwise hides damage too
            context.options = {"err_detect": "explode"}

    def decode(self, packet: av.Packet, seen_at: float) -> list[tuple[av.VideoFrame, float]]:
        try:
            frames = self._context.decode(_without_sei(packet) if self._context.name == "hevc" else packet)
        except av.InvalidDataError as error:
            raise DamagedError from error
        if any(frame.is_corrupt for frame in frames):
            raise DamagedError
        if frames and frames[0].format.name.startswith("yuv"):  # NVDEC gives NV12, so FFmpeg has fallen back
            self.name = "software"
        return [(frame, seen_at) for frame in frames]

    def reset(self) -> None:
        self._context.flush_buffers()

    def close(self) -> None:
        """The context belongs to its container."""


def _without_sei(packet: av.Packet) -> av.Packet:
    """Cameras put malformed notes in SEI units, which a strict decoder would take for damage."""
    data = bytes(packet)
    units = list(nal_units(data)) if data.startswith((START_CODE, b"\0" + START_CODE)) else []
    kept = [unit for unit in units if unit[0] >> 1 not in _H265_SEI]
    return av.Packet(b"".join(START_CODE + unit for unit in kept)) if 0 < len(kept) < len(units) else packet


def hardware_acceleration(decoder: str) -> HWAccel | None:
    """What `av.open` must be given for this decoder."""
    return HWAccel("cuda") if decoder == "nvdec" else None


@functools.cache
def _nvdec_works() -> bool:
    if JETSON_RELEASE.exists() or not gpu_present():  # a Jetson's decoder is out of FFmpeg's reach
        return False
    try:
        return av.CodecContext.create("h264", "r", hwaccel=hardware_acceleration("nvdec")).is_hwaccel
    except (av.FFmpegError, RuntimeError):
        return False


# Whether each can run here, the most wanted first.
DECODERS: dict[str, Callable[[], bool]] = {
    "nvv4l2decoder": gstreamer.has_jetson_decoder,
    "nvdec": _nvdec_works,
    "software": lambda: True,
}


def choose_decoder(wanted: str = "auto") -> str:
    if wanted == "auto":
        return next(name for name, available in DECODERS.items() if available())
    if wanted not in DECODERS or not DECODERS[wanted]():
        raise InputError(f'decoder "{wanted}" cannot run on this box; see `coal-run doctor`, or use "auto"')
    return wanted


def open_decoder(name: str, stream: av.VideoStream) -> Decoder:
    if name == "nvv4l2decoder" and stream.codec_context.name in gstreamer.JETSON_CODECS:
        return gstreamer.JetsonDecoder(stream)
    return FfmpegDecoder(stream)
