"""Unlabelled frames from a picture, a video, or a folder of either."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from runtime.errors import InputError
from runtime.media.images import IMAGE_SUFFIXES, find_files, read_image
from runtime.media.parallel import read_ahead
from runtime.media.video import VIDEO_SUFFIXES, Video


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
        return [self.pictures[index] for index in subsample(np.arange(len(self.pictures)), most)]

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


def subsample(indices: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of `indices`, evenly spaced."""
    return indices[np.linspace(0, len(indices) - 1, min(most, len(indices))).round().astype(int)]
