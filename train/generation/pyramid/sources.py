"""What each pyramid learns from: one photo, the photos in a class's folder, or one material of labelled photos."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from runtime.errors import InputError
from runtime.frames import prepare
from runtime.media.images import is_grey, read_image
from train.datasets.class_folders import find_classes
from train.datasets.labelled import load_labelled
from train.datasets.photos import NoLabelsError
from train.generation.pyramid.glints import find_glints, paint_over
from train.generation.scenes import material_patches
from train.settings import GeneratorSettings

LONG_SIDE, SHORTEST_SIDE = 250, 24
MOST_PYRAMIDS, MOST_SOURCES = 32, 32
_PATCH_SIDE = 72


@dataclass(frozen=True)
class SourceImage:
    picture: np.ndarray  # HxWxC
    masked: np.ndarray  # boolean HxW; these pixels are left out of the loss


def load_sources(
    data: Path, settings: GeneratorSettings, directory: Path, say: Callable[[str], None]
) -> tuple[dict[str, list[SourceImage]], tuple[int, int]]:
    """The sources by class, and the size that samples have by default."""
    if data.is_file():
        pictures = _read_photos({data.stem: [data]}, settings.size)
    else:
        try:
            return _materials(data, settings, directory, say)
        except NoLabelsError:
            pictures = _read_photos(_photo_classes(data, settings.classes), settings.size)
    sources = {name: [_source(one, settings, name) for one in own] for name, own in pictures.items()}
    height, width = next(iter(sources.values()))[0].masked.shape
    return sources, (width, height)


def _materials(
    data: Path, settings: GeneratorSettings, directory: Path, say: Callable[[str], None]
) -> tuple[dict[str, list[SourceImage]], tuple[int, int]]:
    """At the segmenter's own scale, since that is the texture which it will see."""
    labelled, sources = load_labelled(data, settings, settings.size, directory, say), {}
    for material, patches in material_patches(labelled).items():
        name = labelled.classes.names[material]
        wide = (np.pad(p, [(0, max(_PATCH_SIDE - len(p), 0))] * 2 + [(0, 0)], "reflect") for p in patches)
        sources[name] = [_source(patch, settings, name) for patch in wide][:MOST_SOURCES]
    if not sources:
        raise InputError(f"{data}: no labelled region is large enough to learn a texture from")
    return sources, (labelled.frames.shape[1], labelled.frames.shape[0])


def _photo_classes(data: Path, wanted: tuple[str, ...]) -> dict[str, list[Path]]:
    classes = find_classes(data, ("train", ""), wanted)
    if list(classes) == [data.resolve().name]:  # in no folders, so each photo is a class
        paths = classes.popitem()[1]
        stems = [path.stem for path in paths]
        classes = {
            path.stem if stems.count(path.stem) == 1 else path.name: [path] for path in paths[: MOST_PYRAMIDS + 1]
        }
    if len(classes) > MOST_PYRAMIDS:
        raise InputError(
            f"{data}: needs a generator for each photo or folder, and has over {MOST_PYRAMIDS}; "
            "pick fewer, or sort the photos into a folder for each material"
        )
    return {name: paths[:: -(-len(paths) // MOST_SOURCES)] for name, paths in classes.items()}


def _read_photos(classes: dict[str, list[Path]], size: tuple[int, int] | None) -> dict[str, list[np.ndarray]]:
    def read(path: Path) -> np.ndarray:
        photo = read_image(path)
        scale = min(1, LONG_SIDE / max(photo.shape[:2]))
        width, height = size or (round(scale * side) for side in photo.shape[1::-1])
        if min(width, height) < SHORTEST_SIDE:
            raise InputError(f"{path}: would be learnt at {width}x{height}, and each side needs {SHORTEST_SIDE} pixels")
        return prepare(photo, np.empty((height, width, 3), np.uint8))

    pictures = {name: [read(path) for path in paths] for name, paths in classes.items()}
    if all(is_grey(picture) for own in pictures.values() for picture in own):
        return {name: [picture[..., 1:2].copy() for picture in own] for name, own in pictures.items()}
    return pictures


def _source(picture: np.ndarray, settings: GeneratorSettings, name: str) -> SourceImage:
    glints = find_glints(picture) & (not settings.keep_glints)
    if glints.mean() > 0.6:
        raise InputError(f"{name}: is mostly glare; use another photo, or pass --keep-glints if the surface is white")
    return SourceImage(paint_over(picture, glints), glints)
