"""coal-export"""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from runtime.targets import PRECISIONS
from sdk.commands.console import (
    PATH,
    TARGETS,
    Positive,
    Program,
    Size,
    json_option,
    model_argument,
    name_list,
    number_list,
    report,
    say,
)

if TYPE_CHECKING:
    from runtime.folder import Build


@click.group(cls=Program)
def main() -> None:
    """Build checked graphs and TensorRT engines inside a model folder."""


@main.command()
@model_argument
@click.option("--precision", type=click.Choice(PRECISIONS), default="fp16")
@click.option(
    "--target", type=click.Choice(TARGETS), default="auto", help="auto needs a GPU and TensorRT for an engine."
)
@click.option("--sm", type=click.IntRange(1), help="The card that tensorrt-rtx builds for, such as 86.")
@click.option("--calibration", type=PATH, help="A folder or video to calibrate on, in place of the model's own frames.")
@click.option("--level", type=click.IntRange(1, 4), help="Prune a nested network (r2unetpp, unetpp) to this level.")
@click.option("--budget-ms", type=Positive(), help="Take the most accurate level whose network runs in this time.")
@click.option("--force", is_flag=True, help="Build again even if nothing has changed.")
@json_option
def build(
    model: Path,
    precision: str,
    target: str,
    sm: int | None,
    calibration: Path | None,
    level: int | None,
    budget_ms: float | None,
    force: bool,
    as_json: bool,
) -> None:
    """Build MODEL at one precision. Exits 1, and changes nothing, if the build fails the accuracy gate."""
    from export.build import build_model
    from export.precision.calibration import calibration_frames
    from export.target import resolve_target
    from runtime.folder import ModelFolder
    from runtime.models import MODELS

    if level and budget_ms:
        raise click.UsageError("give --level or --budget-ms, not both")
    folder, resolved = ModelFolder(model, *MODELS), resolve_target(target, sm)
    frames = calibration_frames(calibration, folder) if calibration else None
    made, reused = build_model(folder, precision, resolved, level, budget_ms, frames, force)
    path, engine = folder.build_folder(made.key), made.is_engine
    lines = [f"{'Already built' if reused else 'Built'}: {path}", *_describe(made)]
    if budget_ms:
        lines.append(f"Its network takes {made.latency_ms:.2f} ms of the {budget_ms:g} ms.")
        if folder.levels == 1:
            lines.append(
                f"{folder.manifest.arch} has no levels to choose from; `coal-export sizes` shows what else fits."
            )
    if not engine and target == "auto":
        lines.append(
            "No engine was built, because this machine lacks TensorRT or an NVIDIA GPU. On the box, run: "
            f'coal-export build "{model}" --precision {precision} --target tensorrt'
        )
    report(as_json, {**asdict(made), "key": made.key, "path": path, "engine": engine, "reused": reused}, lines)


@main.command()
@model_argument
@json_option
def info(model: Path, as_json: bool) -> None:
    """Show what MODEL holds: for which device, with what accuracy and latency."""
    from runtime.errors import BackendError
    from runtime.folder import ModelFolder
    from runtime.models import MODELS
    from runtime.selection import select

    folder = ModelFolder(model)
    manifest, builds = folder.manifest, folder.builds()
    lines = [f"{model}: {manifest.task} ({manifest.arch}), input {manifest.width}x{manifest.height}"]
    if manifest.classes:
        lines.append(f"  classes: {', '.join(manifest.classes)}")
    lines.append(f"  {_figures(manifest.metrics | {f'{k}_score': v for k, v in manifest.thresholds.items()})}")
    for made in builds:
        folder.runnable(made)
        lines += [made.key, *_describe(made)]
    chosen = None
    try:
        if manifest.task in MODELS:
            chosen = select(folder, "auto", "auto")
            lines.append(
                f"This machine would run {chosen.key if chosen.files else 'the trained FP32 graph on the CPU'}."
            )
    except BackendError as error:
        lines.append(f"This machine cannot run it: {error}")
    records = [{**asdict(made), "key": made.key} for made in builds]
    report(as_json, {**asdict(manifest), "builds": records, "selected": chosen and chosen.key}, lines)


@main.command("import")
@click.argument("network", type=PATH)
@click.option("--data", type=PATH, required=True, help="Photos or video from the camera. With labels, it is scored.")
@click.option("--classes", required=True, callback=name_list, help="The names, in the order of its outputs.")
@click.option("-o", "--output", type=PATH, default="model", help="The model folder to write.")
@click.option("--size", type=Size(16, 4096), help="Its input, if the file leaves that open.")
@click.option("--mean", callback=number_list, help="What is taken from each colour; by default ImageNet's.")
@click.option("--std", callback=number_list, help="What each is then divided by; by default ImageNet's.")
@click.option("--bgr", is_flag=True, help="It takes blue first, and not red.")
@click.option("--range", "pixel_range", type=click.Choice(["1", "255"]), default="1", help="White, before --mean.")
@click.option("--overwrite", is_flag=True, help="Replace the model in the output folder.")
@json_option
def import_(network: Path, output: Path, pixel_range: str, as_json: bool, **settings: Any) -> None:
    """Make a model folder of the segmentation network in the ONNX file NETWORK. Exits 1 if it scores near chance."""
    from sdk.importing import import_network

    manifest = import_network(network, output=output, pixel_range=int(pixel_range), say=say, **settings)
    line = f"Wrote {output}, at {manifest.width}x{manifest.height}: {_figures(manifest.metrics)}."
    report(as_json, {"model": output, "classes": manifest.classes, **manifest.metrics}, [line])


@main.command()
@model_argument
@click.option("--classes", required=True, callback=name_list, help="The new names, in class order.")
@json_option
def rename(model: Path, classes: tuple[str, ...], as_json: bool) -> None:
    """Give the classes of MODEL other names. Its builds stay valid."""
    from export.rename import rename_classes

    pairs = dict(zip(rename_classes(model, classes), classes, strict=True))
    report(as_json, {"model": model, "classes": classes}, [f"{old} is now {new}" for old, new in pairs.items()])


@main.command()
@click.option("--budget-ms", type=Positive(), default=40, help="The time allowed from frame to result.")
@click.option("--target", type=click.Choice(TARGETS), default="auto", help="auto times FP16 engines if it can.")
@click.option("--graphs", type=PATH, help="Keep the untrained graphs here. With them, a box needs no torch.")
@json_option
def sizes(budget_ms: float, target: str, graphs: Path | None, as_json: bool) -> None:
    """Show which architectures and input sizes answer in time on this box. It takes a minute or two."""
    from tempfile import TemporaryDirectory

    from export.target import resolve_target
    from sdk.box.sizes import time_sizes
    from sdk.reports.render import text_table

    if (resolved := resolve_target(target)).is_engine and not resolved.gpu:
        raise click.UsageError("timing an engine needs the GPU that will run it")
    with TemporaryDirectory() as scratch:
        rows = list(time_sizes(budget_ms, resolved, graphs or Path(scratch)))
    table = [[*list(row.values())[:-1], "fits" if row["fits"] else "too slow"] for row in rows]
    lines = text_table([("task", "--arch", "--size", "GFLOP", "network ms", f"in {budget_ms:g} ms"), *table])
    report(as_json, {"target": resolved.name, "budget_ms": budget_ms, "rows": rows}, lines)


def _figures(figures: dict[str, float]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {value:.4g}" for name, value in figures.items())


def _describe(build: Build) -> list[str]:
    what = f"{build.precision.upper()}{f', pruned to L{build.level},' if build.level else ''}"
    if not build.is_engine:
        what += f" ONNX graph; the network takes {build.latency_ms:.2f} ms on {build.cpu}"
        what += ", where FP16 is never picked unasked" if build.precision == "fp16" else ""
    elif build.gpu:
        what += f" engine, {build.target} {build.tensorrt}; it takes {build.latency_ms:.2f} ms on {build.gpu}"
    else:
        cards = f"SM {build.sm}" if build.sm else "its default RTX cards"
        what += f" engine, {build.target} {build.tensorrt}, for {cards}; built without that GPU, and never run"
    figures = {name: value for name, value in build.gate.items() if name != "judged"}
    lines = [f"  {what}", f"  gate passed by {build.gate['judged']}: {_figures(figures)}"]
    return [*lines, f"  layers kept in FP32: {len(build.float_layers)}"] if build.float_layers else lines
