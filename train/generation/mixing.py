"""Where a segmenter's composed scenes come from, and writing them as a data set."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from runtime.errors import InputError
from runtime.folder import MANIFEST
from runtime.frames import prepare
from runtime.media.generated import PREFIX, encode_generated
from runtime.media.images import encode_mask
from runtime.media.parallel import refuse
from runtime.output_folder import OutputFolder
from train.datasets.annotation import label_key
from train.datasets.discovery import find_photos
from train.datasets.labelled import LabelledSet, prepare_photo
from train.generation.scenes import compose, material_patches, real_texture
from train.settings import RECIPES, SegmenterSettings

SCENES = 400
FEW_PHOTOS = 20  # with more, scenes were not found to help
_TEXTURES = 48  # of each material; a scene takes one at a random shift, so few are needed


def scenes_from(
    labelled: LabelledSet, textures: str, layout: str, count: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """`textures` is "real", or the folder of a generator whose classes have the names of the labels' own."""
    shape = labelled.frames.shape
    if textures == "real":
        patches = material_patches(labelled)
        return compose(labelled, list(patches), real_texture(patches, shape), layout, count, seed)
    from train.generation.sampler import Sampler

    sampler = Sampler.open(Path(textures))
    places = {label_key(name): index for index, name in enumerate(labelled.classes.names)}
    if strange := [name for name in sampler.classes if label_key(name) not in places]:
        raise InputError(
            f"{textures}: makes {strange[0]}, which is none of {', '.join(labelled.classes.names)}; train it on the "
            "labelled photos with the same --classes, or on a folder for each class"
        )
    made: dict[tuple[int, int], np.ndarray] = {}
    names = {places[label_key(name)]: name for name in sampler.classes}

    def draw(material: int, rng: np.random.Generator) -> np.ndarray:
        if (key := (material, int(rng.integers(_TEXTURES)))) not in made:
            made[key] = prepare(sampler.sample({names[material]: 1}, (seed, *key)), np.empty(shape, np.uint8))
        return made[key][:: rng.choice((1, -1)), :: rng.choice((1, -1))]

    return compose(labelled, sorted(names), draw, layout, count, seed)


def _choose_mix(labelled: LabelledSet, settings: SegmenterSettings) -> str:
    """Unasked, scenes are for few photos of several materials, and never for a paper's recipe."""
    if settings.mix != "auto":
        return settings.mix
    few = len(labelled.train) + len(labelled.held_out) <= FEW_PHOTOS and not labelled.generated
    wanted = few and RECIPES[settings.recipe].mine_augmentation and len(material_patches(labelled)) > 1
    return "real" if wanted else "none"


def mix_in(labelled: LabelledSet, settings: SegmenterSettings) -> None:
    """`settings.mix` is "auto", "none", what `scenes_from` takes, or a folder that `write_scenes` wrote."""
    mix, seed = _choose_mix(labelled, settings), settings.seed
    if mix == "real" or (Path(mix) / MANIFEST).exists():
        for scene in scenes_from(labelled, mix, "masks", SCENES, seed):
            labelled.add_scene(*scene)
    elif mix != "none":
        found = find_photos(Path(mix))
        refuse(found.problems)
        for photo in found.of("train", ""):
            labelled.add_scene(*prepare_photo(photo, replace(labelled.classes, of_a_model=True), labelled.frames.shape))


def write_scenes(labelled: LabelledSet, scenes: Iterator[tuple[np.ndarray, np.ndarray]], output: OutputFolder) -> None:
    output.write("classes.txt", "".join(f"{name}\n" for name in labelled.classes.names).encode())
    for number, (frame, labels) in enumerate(scenes):
        name = f"{PREFIX}{number:05}.png"
        mask = encode_mask(labels, labelled.classes.colours)
        output.write_all({f"masks/{name}": mask, f"images/{name}": encode_generated(frame)})
