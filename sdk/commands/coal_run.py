"""coal-run"""

from __future__ import annotations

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
    options,
    report,
    say,
)

if TYPE_CHECKING:
    from sdk.monitor.config import CameraConfig, Config

_runtime_options = options(
    click.option("--backend", type=click.Choice(TARGETS), default="auto"),
    click.option("--precision", type=click.Choice(["auto", *PRECISIONS]), default="auto"),
    click.option("--threads", type=click.IntRange(1, 256), help="CPU threads for the network."),
    click.option("--threshold", type=Positive(), help="For an inspector: alarm above this score, not the model's own."),
    json_option,
)
_camera_option = click.option("--camera", help="The camera's name, if the config has several.")


def _load_camera(config: Path, name: str | None) -> tuple[Config, CameraConfig]:
    from sdk.monitor.config import load_config

    site = load_config(config)
    chosen = [one for one in site.camera if name in (None, one.name)]
    if len(chosen) != 1:
        raise click.UsageError(f"give --camera as one of {', '.join(one.name for one in site.camera)}")
    return site, chosen[0]


@click.group(cls=Program)
def main() -> None:
    """Run, score and sign off a model."""


@main.command()
@click.argument("model", type=PATH)
@click.argument("source", type=PATH)
@click.option("-o", "--output", type=PATH, default="out", help="The folder for masks, overlays and results.jsonl.")
@click.option("--labelme", is_flag=True, help="Also write LabelMe files to correct, least certain first.")
@click.option("--config", type=PATH, help="Measure a belt by the classes, sizes and limits in this monitor config.")
@_camera_option
@_runtime_options
def predict(
    model: Path,
    source: Path,
    output: Path,
    labelme: bool,
    config: Path | None,
    camera: str | None,
    as_json: bool,
    **runtime: Any,
) -> None:
    """Run MODEL on SOURCE: a picture, a folder of pictures or a video."""
    from runtime.models import open_model
    from sdk.prediction import predict as application

    if camera and not config:
        raise click.UsageError("--camera names a camera of --config")
    chosen = _load_camera(config, camera)[1] if config else None
    with open_model(model, **runtime) as opened:
        figures = application.predict(opened, source, output, labelme, chosen)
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
    "--split",
    type=click.Choice(["train", "val", "test"]),
    help="For a segmenter or classifier; by default val, then test.",
)
@click.option("-o", "--output", "--report", type=PATH, help="A folder for report.html and its pictures.")
@_runtime_options
def evaluate(model: Path, data: Path, split: str | None, output: Path | None, as_json: bool, **runtime: Any) -> None:
    """Score MODEL on the labelled DATA. Exits 1 for an inspector that misses plain test objects."""
    from runtime.models import open_model
    from sdk.tasks import task_of

    with open_model(model, **runtime) as opened:
        figures, lines = task_of(opened).evaluate(data, split, output)
    passed = figures.get("passed", True)
    report(as_json, figures, [*lines, f"Report: {output / 'report.html'}"] if output else lines, passed)


@main.command()
@model_argument
@click.option("--budget-ms", type=Positive(), default=40, help="The time allowed from frame to result.")
@click.option("--size", type=Size(32, 8192), default="1920x1080", help="The camera's frame size.")
@click.option("--fps", type=Positive(), default=25, help="The camera's pace.")
@click.option("--seconds", type=Positive(), default=10, help="The length of the soak.")
@click.option("--cameras", type=click.IntRange(1, 64), default=1, help="How many cameras run at once.")
@click.option(
    "--source",
    metavar="VIDEO|ADDRESS|PICTURES",
    help="A video or a camera, timed from packet to result at its own pace; or pictures to run on.",
)
@click.option("-o", "--output", "--report", type=PATH, help="A folder for the report as JSON, JUnit XML and HTML.")
@_runtime_options
def conformance(model: Path, output: Path | None, as_json: bool, **settings: Any) -> None:
    """Check that MODEL gives right answers on time on this box. Exits 1 if it does not."""
    from runtime.output_folder import OutputFolder
    from sdk.conformance import check_conformance
    from sdk.reports.conformance import conformance_lines, write_conformance

    if output:  # now, and not after a soak of hours
        OutputFolder(output).check(f"conformance.{suffix}" for suffix in ("json", "xml", "html"))
    result = check_conformance(model, **settings)
    if output:
        write_conformance(result, output)
    report(as_json, result.to_dict(), conformance_lines(result), result.passed)


@main.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check the driver, GPU, TensorRT and Python set-up. Exits 1 on a fault."""
    from sdk.box.doctor import examine

    findings = examine()
    passed = all(finding.state != "fault" for finding in findings)
    lines = [f"{state:<7}{name:<24}{detail}{f' ({fix})' if fix else ''}" for name, state, detail, fix in findings]
    report(as_json, {"passed": passed, "findings": [finding._asdict() for finding in findings]}, lines, passed)


@main.command()
@click.argument("config", type=PATH)
@click.option(
    "--check", is_flag=True, help="Only try the config, models, cameras, ports and broker. Exits 1 on a problem."
)
@json_option
def monitor(config: Path, check: bool, as_json: bool) -> None:
    """Watch the cameras of CONFIG (TOML) and serve Modbus, OPC UA, MQTT and the operator's page, until stopped."""
    if check:
        _check_site(config, as_json)
    elif as_json:
        raise click.UsageError("--json goes with --check")
    else:
        _run_monitor(config)


def _check_site(config: Path, as_json: bool) -> None:
    from sdk.monitor.check import check_site
    from sdk.reports.render import text_table

    outcomes = check_site(config)
    problems = sum(not outcome.passed for outcome in outcomes)
    lines = text_table([("ok" if passed else "PROBLEM", name, detail) for name, passed, detail in outcomes])
    figures = {"passed": not problems, "checks": [outcome._asdict() for outcome in outcomes]}
    report(as_json, figures, [*lines, f"Problems: {problems}." if problems else "All is well."], not problems)


def _run_monitor(config: Path) -> None:
    import logging
    import signal
    import threading

    from sdk.monitor.config import load_config
    from sdk.monitor.service import Monitor

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with Monitor(load_config(config)):
        while not stop.wait(0.5):
            pass


@main.command()
@click.argument("config", type=PATH)
@click.argument("video", type=PATH)
@_camera_option
@click.option("--apply", is_flag=True, help="Store the suggested threshold; a running monitor takes it up.")
@json_option
def replay(config: Path, video: Path, camera: str | None, apply: bool, as_json: bool) -> None:
    """Count the false stops in VIDEO of normal running, and suggest a threshold that loses no test object."""
    from sdk.monitor.belt import replay as application
    from sdk.reports.render import text_table

    site, chosen = _load_camera(config, camera)
    figures = application.replay(chosen, video, site.log.folder, apply)
    table = text_table([(name, value) for name, value in figures.items() if name not in ("blind", "stops", "outliers")])
    report(as_json, figures, [*application.replay_lines(figures), *table], figures["passed"])


@main.command()
@click.argument("config", type=PATH)
@click.option("--csv", "csv_file", type=PATH, help="Write every event to this new file.")
@click.option("--false-frames", type=PATH, help="Copy the snapshots that were marked false to this folder.")
@click.option("--repair", is_flag=True, help="If the log is damaged, set it aside and save what can be read.")
@json_option
def events(config: Path, csv_file: Path | None, false_frames: Path | None, repair: bool, as_json: bool) -> None:
    """Show or export the event log of the monitor that CONFIG describes."""
    from runtime.files import replacing
    from sdk.monitor.config import load_config
    from sdk.monitor.storage.archive import export_false_frames
    from sdk.monitor.storage.database import LATCHING, EventReader, write_csv
    from sdk.monitor.storage.events import EventLog

    folder = load_config(config).log.folder
    if repair:
        EventLog(folder).close()
    log = EventReader(folder)
    figures: dict[str, Any] = {"alarms": log.newest(20, LATCHING)}
    lines = ["{id}  {time}  {camera}  {kind}".format(**event) for event in figures["alarms"]] or ["No alarms."]
    if csv_file:
        if csv_file.exists():
            raise click.UsageError(f"{csv_file} exists; give a new name")
        with replacing(csv_file) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
            figures["exported"] = write_csv(file, log)
        lines.append(f"Wrote {figures['exported']} events to {csv_file}.")
    if false_frames:
        figures["false_frames"], figures["without_snapshot"] = copied, missing = export_false_frames(log, false_frames)
        lines.append(f"Copied {copied} frames to {false_frames}.")
        if missing:
            lines.append(f"These were marked false, but their snapshots are gone: {', '.join(map(str, missing))}.")
    report(as_json, figures, lines)
