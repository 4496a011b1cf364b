"""Writing the frames of a video as photos, without near-duplicates."""

from __future__ import annotations

from collections import deque
from pathlib import Path

import cv2
import numpy as np

from runtime.files import write_once
from runtime.media.video import Video
from train.datasets.duplicates import alike, thumbnail

_REMEMBERED = 256


def write_frames(path: Path, output: Path, every_seconds: float) -> tuple[int, int]:
    """How many frames were written, and how many dropped as near-duplicates of a recent one."""
    video, dropped, kept = Video(path), 0, 0
    recent: deque[np.ndarray] = deque(maxlen=_REMEMBERED)
    for index, frame in video.frames(max(1, round(every_seconds * video.fps))):
        small = thumbnail(frame)
        if recent and alike(np.stack(recent), small).any():
            dropped += 1
            continue
        recent.append(small)
        content = cv2.imencode(".jpg", frame)[1].tobytes()
        write_once(output / f"{path.stem}_{index:07}.jpg", content, "choose another folder")
        kept += 1
    return kept, dropped
