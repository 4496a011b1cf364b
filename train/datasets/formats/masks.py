"""Labels saved as pictures: palette, RGB, grey and index masks."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from runtime.errors import InputError
from runtime.media.images import open_image
from runtime.metrics import count_values, runs_of
from train.datasets.annotation import MAX_CLASSES, UNLABELLED, VOID, Annotation, colour_key
from train.datasets.formats.labelmap import LABELMAP, read_labelmap
from train.datasets.photos import Photo, PhotoSet, split_of

_MAX_EDGE_VALUES = 8
_IMAGE_FOLDERS = {"images", "image", "img", "imgs", "img_dir", "jpegimages", "photos"}
# In order of preference, since VOC also keeps coloured previews beside its masks.
_MASK_FOLDERS = ("segmentationclass", "segmentationclasspng", "masks", "mask", "ann_dir", "annotations", "labels")


def read_mask(path: Path) -> Annotation:
    with open_image(path) as image:
        if image.format == "JPEG":
            raise InputError(f"{path}: is a JPEG, whose compression blurs class values; export the masks as PNG")
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "P":
            annotation = _from_palette(image)
        elif image.mode in ("1", "L"):
            annotation = Annotation(np.asarray(image.convert("L")), [str(value) for value in range(256)])
        else:
            annotation = _from_values(path, image)
    used = len(annotation.counts)
    if used > _MAX_EDGE_VALUES:
        kernel = np.ones((2, 2), np.uint8)
        solid = cv2.morphologyEx(annotation.pixels, cv2.MORPH_GRADIENT, kernel) == 0
        if used - np.count_nonzero(np.bincount(annotation.pixels[solid])) > max(_MAX_EDGE_VALUES, used // 2):
            raise InputError(f"{path}: has {used} values, most on soft edges; export masks without anti-aliasing")
    return annotation


def _from_palette(image: Image.Image) -> Annotation:
    pixels = np.asarray(image)
    used = [index for index, count in enumerate(count_values(pixels)) if count]
    palette = (image.getpalette() or []) + [0] * 768
    keys = [colour_key(*palette[3 * index : 3 * index + 3]) for index in range(256)]
    if len({keys[index] for index in used if index < 255}) < len(set(used) - {255}):  # the colours say nothing
        return Annotation(pixels, [str(value) for value in range(256)])
    if keys[255] != "255" or any(key.startswith("#") for key in keys):
        keys[255] = VOID
    return Annotation(pixels, keys, {keys[index]: index for index in used})


def _from_values(path: Path, image: Image.Image) -> Annotation:
    wide = image.mode.startswith("I")
    values = np.asarray(image) if wide else np.asarray(image.convert("RGBA")).view("<u4")[..., 0]
    (firsts,), lengths = runs_of(values)
    distinct, runs = np.unique(firsts, return_inverse=True)
    if len(distinct) > MAX_CLASSES + 1:
        raise InputError(f"{path}: has {len(distinct)} colours, and a mask may have {MAX_CLASSES}; is it a photo?")
    pixels = np.repeat(runs.astype(np.uint8), lengths).reshape(values.shape)
    if wide:
        return Annotation(pixels, [str(value) for value in distinct])
    colours = distinct.view(np.uint8).reshape(-1, 4).tolist()
    return Annotation(pixels, [colour_key(*colour[:3]) if colour[3] else UNLABELLED for colour in colours])


def read_photo_mask(path: Path, width: int, height: int) -> Annotation:
    return read_mask(path)


def find(found: PhotoSet) -> None:
    """Pair files whose paths are the same but for an image folder's name against a mask folder's."""
    images: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    masks: dict[tuple[str, ...], list[tuple[int, Path]]] = defaultdict(list)
    for path in found.pictures:
        *folders, stem = (part.casefold() for part in path.relative_to(found.root).with_suffix("").parts)
        role = next((part for part in reversed(folders) if part in _IMAGE_FOLDERS or part in _MASK_FOLDERS), None)
        key = (*(part for part in folders if part != role), stem)
        if role in _IMAGE_FOLDERS:
            images[key].append(path)
        elif role:
            masks[key].append((_MASK_FOLDERS.index(role), path))
    if not masks or not images:
        return
    for key, paths in images.items():
        names = (key[-1], f"{key[-1]}_mask", paths[0].name.casefold())
        candidates = next((masks.pop(full) for name in names if (full := (*key[:-1], name)) in masks), None)
        if not candidates:
            found.notes.append(f"{paths[0]}: has no mask, and is left out")
        elif len(paths) > 1:
            found.problems.append(f"{paths[0]}: shares its name, and so its mask, with {paths[1].name}; rename one")
        else:
            mask = min(candidates)[1]
            found.photos.append(Photo(paths[0], mask, split_of(key[:-1]), partial(read_photo_mask, mask)))
    found.notes += [f"{min(candidates)[1]}: has no photo, and is left out" for candidates in masks.values()]
    if found.photos:
        mask = found.photos[0].label_path
        labelmaps = (found.root / folder / LABELMAP for folder in mask.relative_to(found.root).parents)
        if labelmap := next(filter(Path.is_file, labelmaps), None):
            found.listed_classes = read_labelmap(labelmap, mask)
