"""coal-run"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from sdk.commands.console import (
    PATH,
    PRECISIONS,
    TARGETS,
    Positive,
    Program,
    Size,
    json_option,
    model_argument,
    options,
    report,
    say,
)

_runtime_options = options(
    click.option("--backend", type=click.Choice(TARGETS), default="auto"),
    click.option("--precision", type=click.Choice(["auto", *PRECISIONS]), default="auto"),
    click.option("--threads", type=click.IntRange(1, 256), help="CPU threads for the network."),
    json_option,
)


@click.group(cls=Program)
def main() -> None:
    """Run, score and sign off a model."""


@main.command()
@click.argument("model", type=PATH)
@click.argument("source", type=PATH)
@click.option("-o", "--output", type=PATH, default="out", help="The folder for masks, overlays and results.jsonl.")
@click.option("--labelme", is_flag=True, help="Also write LabelMe files to correct, least certain first.")
@_runtime_options
def predict(model: Path, source: Path, output: Path, labelme: bool, as_json: bool, **runtime: Any) -> None:
    """Run MODEL on SOURCE: a picture, a folder of pictures or a video."""
    from sdk import predict as application
    from sdk.models import open_model

    with open_model(model, **runtime) as opened:
        figures = application.predict(opened, source, output, labelme)
    figures |= {"backend": opened.backend, "precision": opened.precision}
    counts = figures["statuses"] | ({"alarms": figures["alarms"]} if "alarms" in figures else {})
    listed = ", ".join(f"{count} {name}" for name, count in counts.items())
    report(
        as_json, figures, [f"{figures['frames']} frames ({listed}) on {opened.backend} {opened.precision}: {output}"]
    )
    for error in figures["errors"]:
        say(f"Error: {error}")
    if figures["errors"]:
        raise click.exceptions.Exit(2)


@main.command()
@click.argument("model", type=PATH)
@click.argument("data", type=PATH)
@click.option(
    "--split", type=click.Choice(["train", "val", "test"]), help="For a segmenter; by default val, then test."
)
@click.option("-o", "--output", "--report", type=PATH, help="A folder for report.html and its pictures.")
@_runtime_options
def evaluate(model: Path, data: Path, split: str | None, output: Path | None, as_json: bool, **runtime: Any) -> None:
    """Score MODEL on the labelled DATA."""
    from runtime import Segmenter
    from sdk.evaluation.inspector import evaluate_inspector
    from sdk.evaluation.segmenter import evaluate_segmenter
    from sdk.models import open_model

    with open_model(model, **runtime) as opened:
        if isinstance(opened, Segmenter):
            figures, lines = evaluate_segmenter(opened, data, split, output)
        else:
            figures, lines = evaluate_inspector(opened, data, output)
    report(as_json, figures, [*lines, f"Report: {output / 'report.html'}"] if output else lines)


@main.command()
@model_argument
@click.option("--budget-ms", type=Positive(), default=40, help="The time allowed from frame to result.")
@click.option("--size", type=Size(32, 8192), default="1920x1080", help="The camera's frame size.")
@click.option("--fps", type=Positive(), default=25, help="The camera's pace.")
@click.option("--seconds", type=Positive(), default=10, help="The length of the soak.")
@click.option("--cameras", type=click.IntRange(1, 64), default=1, help="How many cameras run at once.")
@click.option("--source", type=PATH, help="Pictures or video to run on, in place of the model's reference frames.")
@click.option("-o", "--output", "--report", type=PATH, help="A folder for the report as JSON, JUnit XML and HTML.")
@_runtime_options
def conformance(model: Path, output: Path | None, as_json: bool, **settings: Any) -> None:
    """Check that MODEL gives right answers on time on this box. Exits 1 if it does not."""
    from sdk.conformance import check_conformance
    from sdk.conformance_report import conformance_lines, write_conformance

    result = check_conformance(model, **settings)
    if output:
        write_conformance(result, output)
    report(as_json, result.to_dict(), conformance_lines(result), result.passed)


@main.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check the driver, GPU, TensorRT and Python set-up. Exits 1 on a fault."""
    from sdk.doctor import examine

    findings = examine()
    passed = all(finding.state != "fault" for finding in findings)
    lines = [f"{state:<7}{name:<24}{detail}{f' ({fix})' if fix else ''}" for name, state, detail, fix in findings]
    report(as_json, {"passed": passed, "findings": [finding._asdict() for finding in findings]}, lines, passed)
