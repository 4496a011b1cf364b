"""Labels saved as pictures: palette, RGB, grey and index masks."""

from __future__ import annotations

import io
from dataclasses import dataclass, field
from functools import cached_property, reduce
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from runtime.errors import InputError
from train.readers.images import open_image

MAX_CLASSES = 254
VOID = "__ignore__"
UNLABELLED = "__unlabelled__"
_MAX_EDGE_VALUES = 8


@dataclass(frozen=True)
class Drawing:
    """One photo's labels. `pixels` indexes `keys`: a grey value ("2"), a colour ("#800000") or a label's name."""

    pixels: np.ndarray
    keys: list[str]
    numbers: dict[str, int] = field(default_factory=dict)  # where the file itself numbers its keys
    named: bool = False

    @cached_property
    def counts(self) -> dict[str, int]:
        """Pixels by key, for the keys in use."""
        counts: dict[str, int] = {}
        for key, count in zip(self.keys, count_values(self.pixels), strict=False):
            if count:
                counts[key] = counts.get(key, 0) + count
        return counts


def runs_of(*masks: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Each mask's values, and the lengths, of the runs over which none changes. There are far fewer than pixels."""
    flats = [mask.ravel() for mask in masks]
    changes = reduce(np.logical_or, (flat[1:] != flat[:-1] for flat in flats))
    starts = np.r_[0, 1 + np.flatnonzero(changes)]
    return [flat[starts] for flat in flats], np.diff(starts, append=flats[0].size)


def count_values(mask: np.ndarray) -> list[int]:
    (values,), lengths = runs_of(mask)
    return np.bincount(values, lengths, 256).astype(np.int64).tolist()


def colour_key(red: int, green: int, blue: int) -> str:
    return str(red) if red == green == blue else f"#{red:02x}{green:02x}{blue:02x}"


def read_mask(path: Path) -> Drawing:
    with open_image(path) as image:
        if image.format == "JPEG":
            raise InputError(f"{path}: is a JPEG, whose compression blurs class values; export the masks as PNG")
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "P":
            drawing = _from_palette(image)
        elif image.mode in ("1", "L"):
            drawing = Drawing(np.asarray(image.convert("L")), [str(value) for value in range(256)])
        else:
            drawing = _from_values(path, image)
    used = len(drawing.counts)
    if used > _MAX_EDGE_VALUES:
        kernel = np.ones((2, 2), np.uint8)
        solid = cv2.morphologyEx(drawing.pixels, cv2.MORPH_GRADIENT, kernel) == 0
        if used - np.count_nonzero(np.bincount(drawing.pixels[solid])) > max(_MAX_EDGE_VALUES, used // 2):
            raise InputError(f"{path}: has {used} values, most on soft edges; export masks without anti-aliasing")
    return drawing


def _from_palette(image: Image.Image) -> Drawing:
    pixels = np.asarray(image)
    used = [index for index, count in enumerate(count_values(pixels)) if count]
    palette = (image.getpalette() or []) + [0] * 768
    keys = [colour_key(*palette[3 * index : 3 * index + 3]) for index in range(256)]
    if len({keys[index] for index in used if index < 255}) < len(set(used) - {255}):  # the colours say nothing
        return Drawing(pixels, [str(value) for value in range(256)])
    if keys[255] != "255" or any(key.startswith("#") for key in keys):
        keys[255] = VOID
    return Drawing(pixels, keys, {keys[index]: index for index in used})


def _from_values(path: Path, image: Image.Image) -> Drawing:
    wide = image.mode.startswith("I")
    values = np.asarray(image) if wide else np.asarray(image.convert("RGBA")).view("<u4")[..., 0]
    (firsts,), lengths = runs_of(values)
    distinct, runs = np.unique(firsts, return_inverse=True)
    if len(distinct) > MAX_CLASSES + 1:
        raise InputError(f"{path}: has {len(distinct)} colours, and a mask may have {MAX_CLASSES}; is it a photo?")
    pixels = np.repeat(runs.astype(np.uint8), lengths).reshape(values.shape)
    if wide:
        return Drawing(pixels, [str(value) for value in distinct])
    colours = distinct.view(np.uint8).reshape(-1, 4).tolist()
    return Drawing(pixels, [colour_key(*colour[:3]) if colour[3] else UNLABELLED for colour in colours])


def encode_mask(mask: np.ndarray, colours: list[list[int]]) -> bytes:
    """A palette PNG: the values are class indices, and a viewer shows the classes' colours."""
    palette = np.full((256, 3), (224, 224, 192), np.uint8)
    palette[: len(colours)] = colours
    image = Image.fromarray(mask)
    image.putpalette(palette.tobytes())
    image.save(png := io.BytesIO(), "PNG", compress_level=1)
    return png.getvalue()
