"""coal-export"""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from runtime.targets import PRECISIONS
from sdk.commands.console import PATH, TARGETS, Positive, Program, json_option, model_argument, report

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
