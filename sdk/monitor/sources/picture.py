"""A decoded frame with its times, and the cheapest way from it to the pixels that a model needs."""

from __future__ import annotations

import functools
from typing import NamedTuple

import av
import cv2
import numpy as np

from runtime.frames import halve, halving_factor
from runtime.media.video import frame_pixels

_SUBSAMPLED = ("yuv420p", "yuvj420p", "nv12")
_FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG
# Red's and blue's shares of luma by FFmpeg's colour space number: BT.709, BT.2020, and otherwise BT.601.
_LUMA_SHARES, _BT601 = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}, (0.299, 0.114)


class Picture(NamedTuple):
    """The times are on the monotonic clock."""

    frame: av.VideoFrame
    seen_at: float  # when it would have arrived, had it not waited in buffers
    received_at: float  # when the packet that completed it was read
    decoded_at: float

    def pixels(self) -> np.ndarray:
        """Upright BGR at full size."""
        return frame_pixels(self.frame)

    def reduced(self, width: int, height: int) -> np.ndarray:
        """Upright BGR, halved as often as leaves it at least this size.

        `prepare` would begin with the same halving. Done before the colour conversion, it leaves few pixels to convert.
        """
        frame = self.frame
        factor = min(halving_factor(frame.width, width), halving_factor(frame.height, height))
        while frame.width % factor or frame.height % factor:
            factor //= 2
        if factor == 1 or frame.format.name not in _SUBSAMPLED or frame.rotation:
            return self.pixels()
        luma, *chroma = planes(frame)
        small = [halve(luma, factor, factor), *(halve(plane, factor // 2, factor // 2) for plane in chroma)]
        full_range = frame.color_range == _FULL_RANGE or frame.format.name == "yuvj420p"
        return cv2.transform(cv2.merge(small), _yuv_to_bgr(frame.colorspace, full_range))


def planes(frame: av.VideoFrame) -> list[np.ndarray]:
    """Views of a 4:2:0 frame's memory, as HxWx1, or HxWx2 for NV12's interleaved chroma."""
    views = []
    for index, plane in enumerate(frame.planes):
        channels = 2 if index and frame.format.name == "nv12" else 1
        shape, strides = (plane.height, plane.width, channels), (plane.line_size, channels, 1)
        views.append(np.ndarray(shape, np.uint8, memoryview(plane), strides=strides))
    return views


@functools.cache
def _yuv_to_bgr(colour_space: int, full_range: bool) -> np.ndarray:
    """The 3x4 affine map from (Y, U, V, 1)."""
    red, blue = _LUMA_SHARES.get(colour_space, _BT601)
    green = 1 - red - blue
    from_u, from_v = 2 * (1 - blue), 2 * (1 - red)
    matrix = np.array([[1, from_u, 0], [1, -from_u * blue / green, -from_v * red / green], [1, 0, from_v]])
    if not full_range:  # luma runs from 16 to 235, and chroma from 16 to 240
        matrix *= (255 / 219, 255 / 224, 255 / 224)
    black = (0 if full_range else 16, 128, 128)
    return np.c_[matrix, -matrix @ black].astype(np.float32)
