"""Writing generated pictures and composed scenes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from tqdm import tqdm

from runtime.errors import InputError
from runtime.folder import ModelFolder
from runtime.media.generated import PREFIX, encode_generated, is_generated
from runtime.media.images import find_files
from runtime.output_folder import OutputFolder
from train.datasets.labelled import load_labelled
from train.generation.mixing import scenes_from, write_scenes
from train.settings import SegmenterSettings


def write_samples(
    model: Path,
    output: Path,
    count: int,
    seed: int = 0,
    size: tuple[int, int] | None = None,
    classes: Sequence[str] = (),
    blend: bool = False,
    overwrite: bool = False,
) -> None:
    """A generator of several classes writes a folder for each, as `coal-train classifier` reads them."""
    ModelFolder(model, "generator")
    from train.generation.sampler import Sampler  # imports torch, so it follows the checks that can fail at once

    sampler, samples = Sampler.open(model), OutputFolder(output)
    plan = tqdm(sampler.plan(classes, blend, count), total=count, unit="picture", leave=False, disable=None)
    for number, (folder, weights) in enumerate(plan):
        picture = sampler.sample(weights, (seed, number), size)
        name, content = Path(folder, f"{PREFIX}{seed}_{number:05}.png").as_posix(), encode_generated(picture)
        if not overwrite and (output / name).exists() and (output / name).read_bytes() != content:
            raise InputError(
                f"{output / name}: holds something else; choose another --seed or folder, or pass --overwrite"
            )
        samples.write(name, content)


def write_composed(
    data: Path, output: Path, settings: SegmenterSettings, layout: str, count: int, say: Callable[[str], None]
) -> None:
    strangers = {path.name for path in output.glob("[!.]*")} - {"images", "masks", "classes.txt"}
    if strangers or not all(map(is_generated, find_files(output))):
        raise InputError(f"{output}: holds other things than composed scenes; choose another place with -o")
    scenes = OutputFolder(output)
    scenes.check(path.relative_to(output).as_posix() for path in find_files(output))
    labelled = load_labelled(data, settings, settings.size, output.parent, say)
    write_scenes(labelled, scenes_from(labelled, settings.mix, layout, count, settings.seed), scenes)
