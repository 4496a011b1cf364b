"""coal-train"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from sdk.commands.console import (
    PATH,
    Positive,
    Program,
    Size,
    json_option,
    model_argument,
    name_list,
    options,
    report,
    say,
)
from train.settings import (
    GENERATORS,
    INSPECTORS,
    MAX_SIDE,
    MIN_SIDE,
    PRESETS,
    RECIPES,
    SEGMENTERS,
    ClassifierSettings,
    GeneratorSettings,
    InspectorSettings,
    SegmenterSettings,
    Settings,
)

_seed_option = click.option("--seed", type=click.IntRange(0, 2**32), default=0)
_size_option = click.option(
    "--size", type=Size(MIN_SIDE, MAX_SIDE), help="The size that pictures are learnt at; by default chosen for you."
)
_minutes_option = click.option("--minutes", type=Positive(), help="Train for this long.")
_model_options = options(
    click.argument("data", type=PATH),
    click.option("-o", "--output", type=PATH, default="model", help="The model folder to write."),
    _size_option,
    _seed_option,
    click.option("--overwrite", is_flag=True, help="Replace the model in the output folder."),
    json_option,
)
_run_options = options(
    _model_options,
    _minutes_option,
    click.option("--epochs", type=click.IntRange(1), help="Train for this many passes over the data instead."),
    click.option(
        "--encoder-weights", default="hub", metavar="hub|none|FILE|FOLDER", help="The pretrained encoder's source."
    ),
)
_paper_options = options(
    click.option("--preset", type=click.Choice(PRESETS), default="default", help="Ours, or the paper's settings."),
    click.option("--binarise/--no-binarise", default=None, help="Make pictures black and white by Otsu's threshold."),
)
_count_type = click.IntRange(1, 1_000_000)
_label_options = options(
    click.option(
        "--classes", callback=name_list, help="Names in class order, like coal,rock or coal=#00ff00,rock=255."
    ),
    click.option("--ignore", callback=name_list, help="Values, colours or labels that teach nothing, or `none`."),
    click.option(
        "--unlabelled",
        type=click.Choice(["auto", "ignore", "background"]),
        default="auto",
        help="What pixels outside every outline are; auto makes them a class when they are over 5 %.",
    ),
)


@click.group(cls=Program)
def main() -> None:
    """Train a model from photos or video. An interrupted run resumes when its command is repeated."""


@main.command()
@_run_options
@click.option("--arch", type=click.Choice(list(SEGMENTERS)), default="fast")
@click.option("--recipe", type=click.Choice(list(RECIPES)), default="default", help="Ours, or a paper's settings.")
@click.option("--from", "start_from", type=PATH, help="Fine-tune this model, keeping its architecture and size.")
@click.option("--teacher", type=PATH, help="Also learn from this model's masks; it may be a much larger one.")
@click.option("--footage", type=PATH, help="Unlabelled video or photos for the --teacher to label.")
@click.option(
    "--mix",
    default=SegmenterSettings.mix,
    metavar="auto|none|real|FOLDER",
    help="Also learn from scenes of real textures (auto: with few photos) or a generator's, or a folder of scenes.",
)
@click.option(
    "--separate", callback=name_list, help="Classes, such as lumps, whose touching outlines are to be told apart."
)
@_label_options
def segmenter(data: Path, output: Path, overwrite: bool, as_json: bool, **settings: Any) -> None:
    """Learn where coal and rock are from the labelled photos in DATA (10 minutes by default)."""
    _train(data, output, SegmenterSettings(**settings), overwrite, as_json)


@main.command()
@_run_options
@click.option("--arch", type=click.Choice(list(INSPECTORS)), default="fast")
@click.option(
    "--false-alarm-rate",
    type=Positive(0.5),
    help="The share of normal frames that may alarm, if detection allows: 0.01 for photos, 0.00001 for video.",
)
@click.option("--region", metavar="'X,Y X,Y ...'|FILE", help="The belt's corners, or a LabelMe file that outlines it.")
@click.option("--faults", type=PATH, help="A folder of photos that do show a foreign object.")
def inspector(data: Path, output: Path, overwrite: bool, as_json: bool, **settings: Any) -> None:
    """Learn what is normal from DATA: a video, a folder of videos or frames, or the MVTec layout."""
    _train(data, output, InspectorSettings(**settings), overwrite, as_json)


@main.command()
@_model_options
@click.option("--arch", type=click.Choice(["elm-lrf"]), default="elm-lrf")
@_paper_options
@click.option("--classes", callback=name_list, help="The folders to learn, in class order; by default all.")
def classifier(data: Path, output: Path, overwrite: bool, as_json: bool, **settings: Any) -> None:
    """Learn to sort whole pictures from DATA, which has a folder for each class."""
    _train(data, output, ClassifierSettings(**settings), overwrite, as_json)


@main.command()
@_model_options
@click.option("--arch", type=click.Choice(GENERATORS), default="var-consingan")
@_paper_options
@_minutes_option
@click.option("--iterations", "epochs", type=click.IntRange(1), help="Train for this many (a pyramid's last stage).")
@click.option("--stages", type=click.IntRange(1, 10), default=4, help="Of a pyramid.")
@click.option("--keep-glints", is_flag=True, help="Learn bright blobs as texture too.")
@click.option("--samples", type=PATH, help="Then write the enlarged set to this folder.")
@click.option("--count", type=_count_type, default=200, help="How many pictures --samples gets.")
@_label_options
def generator(
    data: Path, output: Path, overwrite: bool, as_json: bool, samples: Path | None, count: int, **settings: Any
) -> None:
    """Learn to make more pictures like DATA: a photo, a folder of photos or of classes, or labelled photos."""
    from sdk.training.sampling import write_samples

    if _train(data, output, GeneratorSettings(**settings), overwrite, as_json) and samples:
        write_samples(output, samples, count, settings["seed"], overwrite=overwrite)
        say(f"Wrote {count} generated pictures to {samples}.")


def _train(data: Path, output: Path, settings: Settings, overwrite: bool, as_json: bool) -> bool:
    from sdk.training.run import train_model

    if manifest := train_model(data, output, settings, overwrite, say):
        figures = {"model": output, "task": manifest.task, "arch": manifest.arch, "classes": manifest.classes}
        figures |= manifest.metrics | manifest.thresholds | manifest.training
        metrics = ", ".join(f"{name.replace('_', ' ')} {value:.4g}" for name, value in manifest.metrics.items())
        wrote = f"Wrote {output} after {manifest.training['seconds']:g} s of training: {metrics}."
        report(as_json, figures, [*manifest.training.get("summary", []), wrote])
    return manifest is not None


@main.command()
@model_argument
@click.option("-o", "--output", type=PATH, default="samples", help="The folder to write the pictures to.")
@click.option("-n", "--count", type=_count_type, default=16, help="How many, over all classes.")
@click.option("--size", type=Size(16, 8192), help="Any size and aspect, for a pyramid; by default its photo's.")
@click.option("--classes", callback=name_list, help="The classes to draw; by default all.")
@click.option("--blend", is_flag=True, help="Go by steps from each class to the next (not for a pyramid).")
@_seed_option
@click.option("--overwrite", is_flag=True, help="Replace samples of the same seed.")
@json_option
def sample(model: Path, output: Path, count: int, as_json: bool, **choices: Any) -> None:
    """Draw pictures from the generator MODEL. Each is marked as generated."""
    from sdk.training.sampling import write_samples

    write_samples(model, output, count, **choices)
    report(as_json, {"output": output, "pictures": count}, [f"Wrote {count} generated pictures to {output}."])


@main.command()
@click.argument("data", type=PATH)
@click.option("-o", "--output", type=PATH, default="scenes", help="The folder to write the scenes to.")
@click.option("--textures", "mix", default="real", metavar="real|GENERATOR", help="Crops of DATA, or a generator's.")
@click.option("--layout", type=click.Choice(["masks", "seam"]), default="masks", help="DATA's regions, or a seam's.")
@click.option("-n", "--count", type=_count_type, default=200)
@_size_option
@_seed_option
@_label_options
@json_option
def compose(data: Path, output: Path, layout: str, count: int, as_json: bool, **settings: Any) -> None:
    """Compose labelled scenes for the photos in DATA, for `segmenter --mix` to learn from."""
    from sdk.training.sampling import write_composed

    write_composed(data, output, SegmenterSettings(**settings), layout, count, say)
    report(as_json, {"output": output, "scenes": count}, [f"Wrote {count} generated scenes to {output}."])


@main.command()
@click.argument("data", type=PATH)
@click.option("--sheet", type=PATH, default="contact-sheet.png", help="Where to draw the photos with their labels.")
@_label_options
@json_option
def check(data: Path, sheet: Path, as_json: bool, **labels: Any) -> None:
    """Report every problem in the labelled photos of DATA. Exits 1 if one would stop training."""
    from sdk.training.data_check import check_data

    figures, lines = check_data(data, sheet, SegmenterSettings(**labels))
    report(as_json, figures, lines, figures["passed"])


@main.command()
@click.argument("video", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The folder to write the frames to.")
@click.option("--every", type=Positive(), default=0.5, metavar="SECONDS", help="The time between samples.")
@json_option
def frames(video: Path, output: Path, every: float, as_json: bool) -> None:
    """Sample frames from VIDEO, or a folder of videos, dropping near-duplicates."""
    from runtime.media.images import find_files
    from runtime.media.video import VIDEO_SUFFIXES
    from train.datasets.video_frames import write_frames

    videos = find_files(video, VIDEO_SUFFIXES) if video.is_dir() else [video]
    if not videos:
        raise click.UsageError(f"{video} holds no videos")
    # Recorders give the same names to each day's files.
    counts = [
        write_frames(one, output / one.parent.relative_to(video if video.is_dir() else one.parent), every)
        for one in videos
    ]
    kept, dropped = map(sum, zip(*counts, strict=True))
    figures = {"output": output, "frames": kept, "duplicates": dropped}
    report(as_json, figures, [f"Wrote {kept} frames to {output}, and dropped {dropped} near-duplicates."])
