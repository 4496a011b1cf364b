"""coal-train"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import click

from sdk.commands.console import PATH, Positive, Program, Size, json_option, options, report, say
from train.settings import INSPECTORS, MAX_SIDE, MIN_SIDE, RECIPES, SEGMENTERS, InspectorSettings, SegmenterSettings


def _list(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[str, ...] | None:
    if value is None:
        return None if param.name == "ignore" else ()
    return () if value == "none" else tuple(re.split("[,\uff0c]", value))


_run_options = options(
    click.argument("data", type=PATH),
    click.option("-o", "--output", type=PATH, default="model", help="The model folder to write."),
    click.option(
        "--size", type=Size(MIN_SIDE, MAX_SIDE), help="The network's input; by default from the photos' shape."
    ),
    click.option("--minutes", type=Positive(), help="Train for this long."),
    click.option("--epochs", type=click.IntRange(1), help="Train for this many passes over the data instead."),
    click.option("--seed", type=click.IntRange(0, 2**32), default=0),
    click.option("--encoder-weights", default="hub", metavar="hub|none|FILE", help="The pretrained encoder's source."),
    click.option("--overwrite", is_flag=True, help="Replace the model in the output folder."),
    json_option,
)
_label_options = options(
    click.option("--classes", callback=_list, help="Names in class order, like coal,rock or coal=#00ff00,rock=255."),
    click.option("--ignore", callback=_list, help="Values, colours or labels that teach nothing, or `none`."),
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
@click.option("--arch", type=click.Choice(SEGMENTERS), default="fast")
@click.option("--recipe", type=click.Choice(list(RECIPES)), default="default", help="Ours, or a paper's settings.")
@click.option("--from", "start_from", type=PATH, help="Fine-tune this model, keeping its architecture and size.")
@_label_options
def segmenter(data: Path, output: Path, overwrite: bool, as_json: bool, **settings: Any) -> None:
    """Learn where coal and rock are from the labelled photos in DATA (10 minutes by default)."""
    _train(data, output, SegmenterSettings(**settings), overwrite, as_json)


@main.command()
@_run_options
@click.option("--arch", type=click.Choice(INSPECTORS), default="fast")
@click.option(
    "--false-alarm-rate",
    type=Positive(0.5),
    help="The share of normal frames that may alarm; by default 0.01 for photos, and one a shift for video.",
)
@click.option("--region", metavar="'X,Y X,Y ...'|FILE", help="The belt's corners, or a LabelMe file that outlines it.")
@click.option("--faults", type=PATH, help="A folder of photos that do show a foreign object.")
def inspector(data: Path, output: Path, overwrite: bool, as_json: bool, **settings: Any) -> None:
    """Learn what is normal from DATA: a video, a folder of videos or frames, or the MVTec layout."""
    _train(data, output, InspectorSettings(**settings), overwrite, as_json)


def _train(
    data: Path, output: Path, settings: SegmenterSettings | InspectorSettings, overwrite: bool, as_json: bool
) -> None:
    from sdk.training import train_model

    if manifest := train_model(data, output, settings, overwrite, say):
        figures = {"model": output, "task": manifest.task, "arch": manifest.arch, "classes": manifest.classes}
        figures |= manifest.metrics | manifest.thresholds | manifest.training
        metrics = ", ".join(f"{name.replace('_', ' ')} {value:.4g}" for name, value in manifest.metrics.items())
        report(as_json, figures, [f"Wrote {output} after {manifest.training['steps']} steps: {metrics}."])


@main.command()
@click.argument("data", type=PATH)
@click.option("--sheet", type=PATH, default="contact-sheet.png", help="Where to draw the photos with their labels.")
@_label_options
@json_option
def check(data: Path, sheet: Path, as_json: bool, **labels: Any) -> None:
    """Report every problem in the labelled photos of DATA. Exits 1 if one would stop training."""
    from sdk.data_check import check_data

    figures, lines = check_data(data, sheet, SegmenterSettings(**labels))
    report(as_json, figures, lines, figures["passed"])


@main.command()
@click.argument("video", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The folder to write the frames to.")
@click.option("--every", type=Positive(), default=0.5, metavar="SECONDS", help="The time between samples.")
@json_option
def frames(video: Path, output: Path, every: float, as_json: bool) -> None:
    """Sample frames from VIDEO, dropping near-duplicates."""
    from train.readers.sampling import write_frames

    kept, dropped = write_frames(video, output, every)
    figures = {"output": output, "frames": kept, "duplicates": dropped}
    report(as_json, figures, [f"Wrote {kept} frames to {output}, and dropped {dropped} near-duplicates."])
