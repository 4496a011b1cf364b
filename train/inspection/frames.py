"""The normal frames that an inspector learns from, parted so that neighbours never cross into the held-out set."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from tqdm import tqdm

from runtime.errors import InputError
from runtime.frames import prepare
from runtime.media.footage import Footage, subsample
from runtime.media.generated import only_real
from runtime.media.images import read_image
from runtime.region import Region
from runtime.sensitivity.optics import contrast, measure_optics
from runtime.visibility import Visibility
from train.datasets.duplicates import group_pictures, hold_out
from train.datasets.frame_cache import FrameCache
from train.datasets.mvtec import training_sources
from train.datasets.outlines import malformed, read_json

MOST_FRAMES = 2400
FEWEST_FRAMES = 10
_HELD_SHARE = 0.2
_OPTICS_STEP = 5  # after the first few frames, blur and contrast are measured on one in this many
# A lump stays in view for a second or so, and that many frames on each side of a held-out stretch are left unused.
_GAP_SECONDS = 1.0


@dataclass(frozen=True)
class InspectionFrames:
    source: Path
    normal: FrameCache
    train: np.ndarray
    held_out: np.ndarray
    held_out_groups: np.ndarray  # frames with one number show the same thing
    anomalies: FrameCache
    region: list[list[float]]
    visibility: Visibility
    fps: float | None  # None for photos
    left_out: int  # dark, blinded or covered
    names: list[str]  # of each normal frame: its file, and its time in a video
    aspects: tuple[float, float]  # the least and the greatest width over height of the whole frames
    blur: float  # of a typical frame; see `Optics`
    contrast: float  # of the flattest frames, below which a live one is taken to be foggy

    @property
    def of_belt(self) -> bool:
        """Whether this is a camera's view of a belt. Otherwise the photos may be of parts, each filling its frame."""
        return bool(self.region or self.fps)

    @property
    def inside(self) -> np.ndarray:
        return Region(self.region).mask(*self.normal.shape[1::-1])


def read_region(text: str, width: int, height: int) -> list[list[float]]:
    """Corners as shares of the frame, from pixels or shares typed as "x,y x,y x,y", or from a LabelMe file."""
    if (path := Path(text)).suffix.lower() == ".json":
        document = read_json(path)
        with malformed(path, "LabelMe"):
            if len(document["shapes"]) != 1:
                raise InputError(f"{path}: has {len(document['shapes'])} shapes, and the belt region must be one")
            size = document.get("imageWidth") or width, document.get("imageHeight") or height
            corners = np.clip(np.array(document["shapes"][0]["points"], float).reshape(-1, 2) / size, 0, 1)
    else:
        numbers = re.findall(r"-?\d*\.?\d+", text)
        if len(numbers) % 2 or len(numbers) < 4 or re.search("[a-zA-Z]", text):
            raise InputError(
                f"--region {text!r} is neither corners like '100,0 500,0 500,360 100,360' nor a .json file"
            )
        corners = np.array(numbers, float).reshape(-1, 2)
        corners /= (width, height) if corners.max() > 1 else 1
    if len(corners) == 2:  # a rectangle, by opposite corners
        (x1, y1), (x2, y2) = corners
        corners = np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]])
    return corners.round(5).tolist()


def load_frames(
    data: Path,
    anomalies: Path | None,
    region_text: str | None,
    size_for: Callable[[float, float], tuple[int, int]],
    directory: Path,
) -> InspectionFrames:
    """`size_for` gives the network's input for a belt region of some width and height."""
    source, anomaly_paths = training_sources(data)
    if anomalies:
        anomaly_paths = Footage(anomalies).pictures
    footage, known = Footage(source), {path.resolve() for path in anomaly_paths}
    # A threshold says how real frames score, so an inspector has no use for generated ones.
    anomaly_paths = only_real(anomaly_paths, anomalies or data)
    footage.pictures = only_real([path for path in footage.pictures if path.resolve() not in known], source)
    first = list(islice(footage.sample(16), 1 if footage.videos else 16))
    if not first:
        raise InputError(f"{source}: holds no normal frames")
    height, width = np.median([frame.shape[:2] for frame in first], axis=0)
    corners = read_region(region_text, round(width), round(height)) if region_text else []
    region = Region(corners)
    x1, y1, x2, y2 = region.box(round(width), round(height))
    # Coal looks grey even in colour, and colour is what gives rust away, so only grey files make a grey model.
    shape = (*size_for(x2 - x1, y2 - y1)[::-1], 1 if all(frame.ndim == 2 for frame in first) else 3)
    del first

    def prepared(frame: np.ndarray) -> np.ndarray:
        return prepare(region.crop(frame), np.empty(shape, np.uint8))

    normal, anomalous, optics = FrameCache(shape, directory), FrameCache(shape, directory), {}
    names: list[str] = []
    aspects = set()
    for name, frame in tqdm(footage.named_sample(MOST_FRAMES), "reading", unit="frame", leave=False, disable=None):
        if len(names) < 4 * _OPTICS_STEP or len(names) % _OPTICS_STEP == 0:
            optics[len(names)] = measure_optics(frame).blur, contrast(frame)
        names.append(name)
        aspects.add(frame.shape[1] / frame.shape[0])
        normal.append(prepared(frame))
    for path in anomaly_paths:
        anomalous.append(prepared(read_image(path)))
    everything = np.arange(len(normal))
    visibility = Visibility.fit(normal[index] for index in subsample(everything, 256))
    usable = np.array([index for index in everything if visibility.status(normal[index]) == "ok"], np.intp)
    if len(usable) < FEWEST_FRAMES:
        raise InputError(f"{source}: has {len(usable)} frames that are lit and sharp; {FEWEST_FRAMES} are the fewest")

    if footage.videos:
        seconds = sum(video.frame_count / video.fps for video in footage.videos)
        gap = min(round(_GAP_SECONDS * len(usable) / seconds), len(usable) // 20)
        held_out = hold_out(np.arange(len(usable)), _HELD_SHARE, runs=int(np.clip(seconds / 10, 1, 20)))
        groups = np.arange(len(usable)) // max(gap, 1)
        near = np.convolve(held_out, np.ones(2 * gap + 1), "same") > 0
    else:
        paths = footage.chosen_pictures(MOST_FRAMES)
        groups = group_pictures([paths[index] for index in usable], (normal[index] for index in usable))
        near = held_out = hold_out(groups, _HELD_SHARE, runs=20)
    fps = max((video.fps for video in footage.videos), default=None)
    blurs, contrasts = np.array([optics[index] for index in usable.tolist() if index in optics] or [(0, 0)]).T
    return InspectionFrames(
        source=source,
        normal=normal,
        train=usable[~near],
        held_out=usable[held_out],
        held_out_groups=groups[held_out],
        anomalies=anomalous,
        region=corners,
        visibility=visibility,
        fps=fps,
        left_out=len(normal) - len(usable),
        names=names,
        aspects=(min(aspects), max(aspects)),
        blur=float(np.median(blurs)),
        contrast=float(np.percentile(contrasts, 10)),
    )
