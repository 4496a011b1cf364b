"""Labelled scenes, composed from textures that have no labels of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import cv2
import numpy as np

from runtime.errors import InputError
from runtime.media.footage import subsample
from train.augment.fields import blend, clouds, log_uniform
from train.datasets.annotation import label_key
from train.datasets.labelled import LabelledSet
from train.simulation.face import seam_geometry

Texture = Callable[[int, np.random.Generator], np.ndarray]
"""Gives a frame-sized picture of one class."""

_SMALLEST_PATCH, _MOST_PHOTOS = 12, 64


def material_patches(labelled: LabelledSet) -> dict[int, list[np.ndarray]]:
    """For each class that is a material, the largest square of it in each taught photo, largest first."""
    names = [label_key(name) for name in labelled.classes.names]
    backdrops = {index for index, name in enumerate(names) if name in ("background", "shadow")}
    if names[0] == "class_0" and len(names) > 2 and labelled.shares[0] > 0.5:
        backdrops.add(0)
    patches: dict[int, list[np.ndarray]] = {}
    for index in subsample(labelled.train, _MOST_PHOTOS):
        frame, labels = labelled.frames[index], labelled.labels[index]
        for material in set(range(len(names))) - backdrops:
            depth = cv2.distanceTransform(np.pad(labels == material, 1).view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
            _, deepest, _, (x, y) = cv2.minMaxLoc(depth)
            if 2 * (reach := int(deepest) - 2) >= _SMALLEST_PATCH:  # an outline is a pixel or two out
                patches.setdefault(material, []).append(frame[y - reach : y + reach, x - reach : x + reach].copy())
    return {material: sorted(own, key=len, reverse=True) for material, own in sorted(patches.items())}


def real_texture(patches: dict[int, list[np.ndarray]], shape: tuple[int, ...]) -> Texture:
    def draw(material: int, rng: np.random.Generator) -> np.ndarray:
        patch = patches[material][rng.integers(len(patches[material]))]
        warp = cv2.getRotationMatrix2D((0, 0), 0, 1) + np.c_[np.zeros((2, 2)), rng.integers(2 * len(patch), size=2)]
        return cv2.warpAffine(patch, warp, shape[1::-1], None, cv2.INTER_NEAREST, cv2.BORDER_REFLECT).reshape(shape)

    return draw


def compose(
    labelled: LabelledSet, materials: list[int], texture: Texture, layout: str, count: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Frames and their labels."""
    if len(materials) < (fewest := 2 if layout == "seam" else 1):
        raise InputError(f"{layout} scenes need {fewest} materials with regions {_SMALLEST_PATCH} pixels wide")
    rng = np.random.default_rng(seed)
    for _ in range(count):
        yield (_along_seam if layout == "seam" else _inside_masks)(labelled, materials, texture, rng)


def _inside_masks(
    labelled: LabelledSet, materials: list[int], texture: Texture, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A photo with new bands across its materials, so that shape and place stop telling the class."""
    index = rng.choice(labelled.train)
    frame, before = labelled.frames[index], labelled.labels[index]
    labels, grey, solid = before.copy(), frame.mean(2, dtype=np.float32), np.isin(before, materials)
    if not solid.any():
        return frame, labels
    if rng.random() < 0.5:
        for region in (region for material in materials if (region := before == material).any()):
            labels[region] = material = int(rng.choice(materials))
            frame = blend(frame, texture(material, rng) * _shade(grey, region, 12), _soft(region))
    shade, places = _shade(grey, solid, 6), np.flatnonzero(solid)
    for _ in range(rng.integers(1, 4)):
        row, column = divmod(rng.choice(places), solid.shape[1])
        band = solid & _band(rng, row, column, *solid.shape)
        labels[band] = material = int(rng.choice([one for one in materials if one != labels[row, column]] or materials))
        frame = blend(frame, texture(material, rng) * shade, _soft(band))
    return frame, labels


def _band(rng: np.random.Generator, row: int, column: int, height: int, width: int) -> np.ndarray:
    """A ragged strip through this point at any angle, 3 to 20 % of the frame's height thick."""
    (y, x), angle = np.ogrid[:height, :width], rng.uniform(0, np.pi)
    across = ((x - column) * np.cos(angle) + (y - row) * np.sin(angle)) / height + 0.02 * clouds(rng, width, height, 6)
    return np.abs(across) < log_uniform(rng, 0.015, 0.1)


def _shade(grey: np.ndarray, region: np.ndarray, parts: int) -> np.ndarray:
    """The gain that gives a texture the region's own light, averaged over one of `parts` of the frame's height."""
    inside, window = region.astype(np.float32), (1 + len(grey) // parts,) * 2
    light = cv2.blur(grey * inside, window) / (cv2.blur(inside, window) + 1e-6)
    return np.sqrt(np.abs(light) / (grey[region].mean() + 1))[..., None]


def _along_seam(
    labelled: LabelledSet, materials: list[int], texture: Texture, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    height, width = labelled.labels.shape
    coal = next((index for index in materials if label_key(labelled.classes.names[index]) == "coal"), materials[0])
    rock = int(rng.choice([index for index in materials if index != coal]))
    in_rock = seam_geometry(rng, width, height)[0]
    frame = blend(texture(coal, rng), texture(rock, rng), _soft(in_rock))
    return blend(frame, 0, 0.12 * clouds(rng, width, height, 2)), np.where(in_rock, rock, coal).astype(np.uint8)


def _soft(region: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(region.astype(np.float32), (3, 3), 0.6)
