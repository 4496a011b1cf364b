"""GStreamer, through PyGObject: a Jetson's hardware decoder, and a user's own pipeline."""

from __future__ import annotations

import ctypes
import functools
import re
import sys
import time
from collections.abc import Iterator
from typing import Any

import av
import numpy as np

from runtime.errors import InputError
from sdk.monitor.sources.picture import Picture, planes

JETSON_CODECS = {"h264": ("h264", "avc"), "hevc": ("h265", "hvc1")}  # GStreamer's name, and its name for MP4's form
_DECODER, _CONVERTER = "nvv4l2decoder", "nvvidconv"
# A decoder that holds no frames back answers well inside this. One that does is waited for only while it fills.
_DECODE_SECONDS = 0.1
_POLL_SECONDS = 0.1


class PipelineError(Exception):
    def __init__(self, message: str, refused_login: bool = False) -> None:
        super().__init__(re.sub(r"://\S*@", "://", message))
        self.refused_login = refused_login


@functools.cache
def load_gstreamer() -> Any:
    try:
        import gi

        # GStreamer brings libunwind, which would take over C++ exceptions from GCC's library in every module that is
        # loaded later, and crash it at the first one. Whichever of the two is loaded first wins.
        if sys.platform == "linux":
            ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)
        gi.require_version("Gst", "1.0")
        from gi.repository import Gst
    except (ImportError, ValueError) as error:
        raise InputError(
            f"GStreamer cannot be loaded ({error}); run `sudo apt install python3-gi gir1.2-gstreamer-1.0 "
            "gstreamer1.0-plugins-bad`, and use an environment made with --system-site-packages or the gstreamer extra"
        ) from error
    Gst.init([])
    return Gst


def has_jetson_decoder() -> bool:
    try:
        gst = load_gstreamer()
    except InputError:
        return False
    return all(gst.ElementFactory.find(name) for name in (_DECODER, _CONVERTER, "h264parse"))


class Pipeline:
    """A pipeline that ends in I420 frames in ordinary memory. Raises `PipelineError`."""

    def __init__(self, description: str) -> None:
        self.gst = gst = load_gstreamer()
        sink = "video/x-raw,format=I420 ! appsink name=coal_edge_sink sync=false max-buffers=2"
        try:
            self.bin = gst.parse_launch_full(f"{description} ! {sink}", None, gst.ParseFlags.FATAL_ERRORS)
        except RuntimeError as error:  # GLib.Error
            raise PipelineError(getattr(error, "message", str(error))) from None
        self.sink = self.bin.get_by_name("coal_edge_sink")

    def pull(self, seconds: float) -> Any:
        """The next sample, or None if there is none in that time."""
        sample = self.sink.emit("try-pull-sample", round(seconds * self.gst.SECOND))
        if message := self.bin.get_bus().pop_filtered(self.gst.MessageType.ERROR):
            error, _ = message.parse_error()
            refused = error.matches(self.gst.ResourceError.quark(), self.gst.ResourceError.NOT_AUTHORIZED)
            raise PipelineError(f"{message.src.get_name()}: {error.message}", refused)
        return sample

    def close(self) -> None:
        self.bin.set_state(self.gst.State.NULL)


def _to_frame(sample: Any) -> av.VideoFrame:
    layout, buffer = sample.get_caps().to_string(), sample.get_buffer()
    width, height = (int(re.findall(rf"\b{side}=\(int\)(\d+)", layout)[0]) for side in ("width", "height"))
    frame, data = av.VideoFrame(width, height, "yuv420p"), buffer.extract_dup(0, buffer.get_size())
    start = 0
    for index, plane in enumerate(planes(frame)):
        # GStreamer pads each row to 4 bytes, and the luma plane to an even number of rows.
        stride = -(-plane.shape[1] // 4) * 4
        plane[:] = np.ndarray(plane.shape, np.uint8, data, start, (stride, 1, 1))
        start += stride * (len(plane) if index else height + height % 2)
    frame.color_range = 2 if "colorimetry=(string)1:" in layout else 1  # FFmpeg's numbers for full and limited
    frame.colorspace = 1 if "colorimetry=(string)bt709" in layout else 2  # and for BT.709 and not stated
    return frame


class JetsonDecoder:
    """FFmpeg still receives the packets, so that logins, retries and lost frames are handled as for any decoder."""

    name = "nvv4l2decoder"

    def __init__(self, stream: av.VideoStream) -> None:
        context = stream.codec_context
        codec, mp4_form = JETSON_CODECS[context.name]
        extradata = context.extradata or b""
        in_mp4 = extradata[:1] == b"\1"
        form = f"{mp4_form},codec_data=(buffer){extradata.hex()}" if in_mp4 else "byte-stream"
        self._parameter_sets = b"" if in_mp4 else extradata  # RTSP may send them only in its description
        self._pipeline = pipeline = Pipeline(
            f'appsrc name=packets is-live=true format=time caps="video/x-{codec},alignment=au,stream-format={form}" '
            f"! {codec}parse ! video/x-{codec},stream-format=byte-stream ! {_DECODER} name=decoder ! {_CONVERTER}"
        )
        self._packets, decoder = pipeline.bin.get_by_name("packets"), pipeline.bin.get_by_name("decoder")
        # The second stops it from holding frames back to reorder them. Not every JetPack has both.
        for name, value in {"enable-max-performance": True, "disable-dpb": not context.has_b_frames}.items():
            if decoder.find_property(name):
                decoder.set_property(name, value)
        pipeline.bin.set_state(pipeline.gst.State.PLAYING)
        self._epoch = time.monotonic() - 3600  # before any `seen_at`, since a time stamp cannot be negative

    def decode(self, packet: av.Packet, seen_at: float) -> list[tuple[av.VideoFrame, float]]:
        gst = self._pipeline.gst
        if packet.size:
            buffer = gst.Buffer.new_wrapped((self._parameter_sets if packet.is_keyframe else b"") + bytes(packet))
            buffer.pts = round((seen_at - self._epoch) * gst.SECOND)  # so that a frame that waits inside keeps its age
            self._packets.emit("push-buffer", buffer)
        frames: list[tuple[av.VideoFrame, float]] = []
        while sample := self._pipeline.pull(0 if frames else _DECODE_SECONDS):
            frames.append((_to_frame(sample), min(self._epoch + sample.get_buffer().pts / gst.SECOND, seen_at)))
        return frames

    def reset(self) -> None:
        """The key frame that comes next resets it."""

    def close(self) -> None:
        self._pipeline.close()


class UserPipeline:
    """A pipeline as gst-launch-1.0 takes it, up to the decoded picture. A closing appsink, as for OpenCV, may stay."""

    def __init__(self, description: str) -> None:
        self._pipeline = Pipeline(re.sub(r"!\s*appsink\b[^!]*$", "", description) + " ! videoconvert")

    @property
    def name(self) -> str:
        factories: list[Any] = []
        self._pipeline.bin.iterate_recurse().foreach(lambda element: factories.append(element.get_factory()))
        decoders = [one.get_name() for one in factories if one and "Decoder/" in one.get_metadata("klass") + "/"]
        return f"gstreamer {decoders[0]}" if decoders else "gstreamer"

    def pictures(self) -> Iterator[Picture | None]:
        """Until the stream ends; None while it is silent, so that the caller can give up."""
        gst, elements, sink = self._pipeline.gst, self._pipeline.bin, self._pipeline.sink
        live = elements.set_state(gst.State.PAUSED) == gst.StateChangeReturn.NO_PREROLL
        sink.set_property("sync", not live)  # a file plays at its own pace
        elements.set_state(gst.State.PLAYING)
        started = False
        while (sample := self._pipeline.pull(_POLL_SECONDS)) or not (started and sink.get_property("eos")):
            started |= bool(sample)
            now = time.monotonic()
            yield Picture(_to_frame(sample), now - self._age(sample), now, time.monotonic()) if sample else None

    def _age(self, sample: Any) -> float:
        """A live source stamps each frame with the pipeline's clock as it is taken."""
        gst, clock = self._pipeline.gst, self._pipeline.bin.get_clock()
        if clock is None or sample.get_buffer().pts == gst.CLOCK_TIME_NONE:
            return 0.0
        taken = sample.get_segment().to_running_time(gst.Format.TIME, sample.get_buffer().pts)
        return max(0.0, (clock.get_time() - self._pipeline.bin.get_base_time() - taken) / gst.SECOND)

    def close(self) -> None:
        self._pipeline.close()
