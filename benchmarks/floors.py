"""The least that a job could cost: decoding, the network and encoding, with nothing of ours between them.

    python benchmarks/floors.py predict MODEL SOURCE OUT | decode SOURCE [MODEL]

Two threads work at once, as in the commands that these are set beside.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import av
import cv2
import numpy as np

from runtime import Segmenter
from runtime.media.parallel import read_ahead
from runtime.media.video import VideoWriter, frame_pixels
from runtime.models import open_model


def frames_of(source: Path) -> Iterator[Path | np.ndarray]:
    if source.is_dir():
        yield from source.rglob("*.[jp][pn]g")
        return
    with av.open(str(source)) as container:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        yield from map(frame_pixels, container.decode(video=0))


def decoded(frame: Path | np.ndarray) -> np.ndarray:
    return cv2.imread(str(frame), cv2.IMREAD_UNCHANGED) if isinstance(frame, Path) else frame


def decode(source: str, model: str | None = None) -> None:
    segmenter = model and Segmenter(model)

    def work(frame: Path | np.ndarray) -> object:
        picture = decoded(frame)
        return segmenter(picture).mask if segmenter and frame.suffix == ".jpg" else None

    for _, future in read_ahead(work, frames_of(Path(source))):
        future.result()


def predict(model: str, source: str, output: str) -> None:
    opened = open_model(model)
    Path(output).mkdir(exist_ok=True)

    def work(job: tuple[int, Path | np.ndarray]) -> np.ndarray:
        number, frame = job[0], decoded(job[1])
        result = opened(frame)
        if isinstance(opened, Segmenter):
            cv2.imwrite(f"{output}/{number}.png", result.mask)
        if isinstance(job[1], Path):
            cv2.imwrite(f"{output}/{number}.jpg", frame)
        return frame

    with closing(VideoWriter(Path(output, "overlay.mp4"), 25)) as film:
        for (_, frame), future in read_ahead(work, enumerate(frames_of(Path(source)))):
            if not isinstance(frame, Path):
                film.write(future.result())


if __name__ == "__main__":
    {"predict": predict, "decode": decode}[sys.argv[1]](*sys.argv[2:])
