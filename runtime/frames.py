"""The one way from a camera frame to a network input, and from a network's map back to the frame."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from runtime.errors import InputError

UNKNOWN = 255  # in a mask, in place of a class
MAX_PIXELS = 128_000_000
_BILINEAR_REACH = 1.5  # a bilinear resize reads two pixels, so it aliases when it shrinks by more than this
_SHAPE_TOLERANCE = 1.03  # 1920x1088 is as good as 1920x1080


def check_frame(frame: object) -> None:
    """Raise `InputError` unless `frame` is uint8 BGR or grey."""
    if not isinstance(frame, np.ndarray):
        hint = " (cv2.imread and VideoCapture.read give None when they fail)" if frame is None else ""
        raise InputError(f"a frame must be a NumPy array, got {type(frame).__name__}{hint}")
    if frame.dtype != np.uint8:
        raise InputError(f"a frame must be uint8 with values 0-255, got {frame.dtype}")
    if frame.ndim < 2 or frame.shape[2:] not in ((), (1,), (3,)) or frame.size == 0:
        raise InputError(f"a frame must be HxWx3 (BGR) or HxW (grey) and not empty, got shape {frame.shape}")
    if frame.shape[0] * frame.shape[1] > MAX_PIXELS:
        raise InputError(f"a frame may have {MAX_PIXELS // 10**6} megapixels at most, got shape {frame.shape}")


def fits_shape(frame: np.ndarray, aspects: Sequence[float] | None) -> bool:
    """Whether the frame's width over its height is among `aspects`. In any other, a region lies somewhere else."""
    aspect = frame.shape[1] / frame.shape[0]
    return not aspects or min(aspects) / _SHAPE_TOLERANCE <= aspect <= max(aspects) * _SHAPE_TOLERANCE


def halving_factor(side: int, wanted: int) -> int:
    """The largest power of two that `side` can be divided by and stay at least `wanted`."""
    return 1 << max(0, (side // wanted).bit_length() - 1)


def halve(frame: np.ndarray, down: int, across: int) -> np.ndarray:
    """Shrink by these powers of two. Halving reads every pixel, and is OpenCV's only vectorised area path."""
    spare_rows, spare_columns = frame.shape[0] % down, frame.shape[1] % across  # under one pixel of the result
    frame = frame[spare_rows // 2 :, spare_columns // 2 :][: len(frame) - spare_rows, : frame.shape[1] - spare_columns]
    while across > 1 or down > 1:
        size = frame.shape[1] // min(across, 2), frame.shape[0] // min(down, 2)
        both_ways = across > 1 and down > 1
        frame = cv2.resize(frame, size, interpolation=cv2.INTER_AREA if both_ways else cv2.INTER_LINEAR)
        across, down = max(across // 2, 1), max(down // 2, 1)
    return frame


def prepare(frame: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Resize `frame` into `out` (contiguous uint8, HxWx3 or HxWx1) without aliasing, and return `out`."""
    check_frame(frame)
    height, width, channels = out.shape
    frame = halve(frame, halving_factor(frame.shape[0], height), halving_factor(frame.shape[1], width))
    is_colour = frame.shape[2:] == (3,)
    if is_colour and channels == 1:
        frame = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    frame = _blur_for_reduction(frame, width, height)
    if channels == 3 and not is_colour:  # converted last, when it has the fewest pixels
        cv2.cvtColor(cv2.resize(frame, (width, height)), cv2.COLOR_GRAY2BGR, dst=out)
    else:
        cv2.resize(frame, (width, height), dst=out)
    return out


def _blur_for_reduction(frame: np.ndarray, width: int, height: int) -> np.ndarray:
    kernel_width = 3 if frame.shape[1] > _BILINEAR_REACH * width else 1
    kernel_height = 3 if frame.shape[0] > _BILINEAR_REACH * height else 1
    return frame if kernel_width == kernel_height == 1 else cv2.GaussianBlur(frame, (kernel_width, kernel_height), 0)


def resize_mask(mask: np.ndarray, width: int, height: int) -> np.ndarray:
    """Nearest-neighbour resize about pixel centres. The result never shares memory with `mask`."""
    # Widening the few rows first leaves only whole-row copies at full size.
    widened = cv2.resize(mask, (width, len(mask)), interpolation=cv2.INTER_NEAREST_EXACT)
    return widened.take((2 * np.arange(height) + 1) * len(mask) // (2 * height), axis=0)
