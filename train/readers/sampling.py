"""Unlabelled frames from a picture, a video, or a folder of either."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from runtime.errors import InputError
from runtime.folder import ModelFolder
from runtime.frames import prepare
from runtime.region import Region
from runtime.visibility import Visibility
from train.readers.duplicates import alike, thumbnail
from train.readers.files import write_once
from train.readers.generated import only_real
from train.readers.images import IMAGE_SUFFIXES, find_files, read_image
from train.readers.parallel import read_ahead
from train.readers.video import VIDEO_SUFFIXES, Video
from train.store import spread

_CALIBRATION_FRAMES, _FEWEST_CALIBRATION_FRAMES = 64, 4
_REMEMBERED = 256


class Footage:
    """The pictures, or else the videos, at a path."""

    def __init__(self, source: Path) -> None:
        if not source.exists():
            raise InputError(f"{source}: no such file or folder")
        files = find_files(source, IMAGE_SUFFIXES | VIDEO_SUFFIXES) if source.is_dir() else [source]
        self.pictures = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]
        self.videos = [Video(path) for path in files if path.suffix.lower() not in IMAGE_SUFFIXES]
        if not files:
            raise InputError(f"{source}: holds no pictures or videos")
        if self.pictures and self.videos:
            raise InputError(f"{source}: holds both pictures and videos ({self.videos[0].path.name}); give one kind")

    def chosen_pictures(self, most: int) -> list[Path]:
        return [self.pictures[index] for index in spread(np.arange(len(self.pictures)), most)]

    def sample(self, most: int) -> Iterator[np.ndarray]:
        """About `most` frames or fewer, in order and evenly spread."""
        return (frame for _, frame in self.named_sample(most))

    def named_sample(self, most: int) -> Iterator[tuple[str, np.ndarray]]:
        """`sample`, with each frame's file name, and its time if it is from a video."""
        for path, future in read_ahead(read_image, self.chosen_pictures(most)):
            yield path.name, future.result()
        total = sum(video.frame_count for video in self.videos)
        for video in self.videos:
            for seconds, frame in video.sample(max(1, most * video.frame_count // max(total, 1))):
                yield f"{video.path.name} at {seconds:.1f} s", frame


def calibration_frames(source: Path, folder: ModelFolder) -> np.ndarray:
    """Prepared frames that the model could judge."""
    manifest = folder.manifest
    region, visibility = Region(manifest.region), Visibility(**manifest.visibility)
    shape = manifest.height, manifest.width, manifest.channels
    footage = Footage(source)
    footage.pictures = only_real(footage.pictures, source)
    frames = (prepare(region.crop(f), np.empty(shape, np.uint8)) for f in footage.sample(_CALIBRATION_FRAMES))
    usable = [frame for frame in frames if visibility.status(frame) == "ok"]
    if len(usable) < _FEWEST_CALIBRATION_FRAMES:
        raise InputError(
            f"{source}: has {len(usable)} frames that are not dark, blinded or covered, "
            f"and calibration needs {_FEWEST_CALIBRATION_FRAMES}"
        )
    return np.stack(usable)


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
