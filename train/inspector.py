"""From normal frames to a trained inspector with its threshold."""

from __future__ import annotations

import math
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from runtime.errors import InputError
from runtime.folder import Manifest
from train.inspection import ganomaly
from train.inspection.detector import DetectorLesson
from train.inspection.frames import load_frames
from train.inspection.lesson import LABELLED_FAULT, MADE_UP_FAULT, NORMAL, InspectionLesson
from train.loop import Run, fit
from train.networks.ganomaly import SIDE
from train.readers.survey import input_size
from train.settings import InspectorSettings
from train.store import spread
from train.threshold import LEAST_MARGIN, PHOTO_RATE, SHIFT_SECONDS, alarm_threshold, frames_to_support
from train.trained import SAMPLE_FRAMES, Trained, run_files, run_record

# Training ends at whichever comes first. The head is small, and gains nothing from more steps than these.
DEFAULT_MINUTES, DEFAULT_EPOCHS, DEFAULT_STEPS = 8, 150, 3000
_INPUT_PIXELS = 256 * 256


def train_inspector(data: Path, settings: InspectorSettings, run: Run) -> Trained | None:
    """Under torchrun, only the leading process gets the result."""
    fast = settings.arch == "fast"
    if not fast and settings.size not in (None, (SIDE, SIDE)):
        raise InputError(f"{settings.arch} takes only {SIDE}x{SIDE}; leave out --size")
    if fast and settings.encoder_weights == "none":
        run.say("Without pretrained weights the frozen encoder is random, and the inspector will be much weaker.")

    def size_for(width: float, height: float) -> tuple[int, int]:
        return settings.size or (input_size(width, height, _INPUT_PIXELS) if fast else (SIDE, SIDE))

    frames = load_frames(data, settings.faults, settings.region, size_for, run.workspace.model.parent)
    height, width, channels = frames.normal.shape
    run.say(
        f"Training {settings.arch} at {width}x{height} on {len(frames.taught)} normal frames and {len(frames.faults)} "
        f"labelled faults, with {len(frames.held)} held out and {frames.left_out} left out as dark, blinded or covered."
    )
    torch.manual_seed(settings.seed)
    lesson: InspectionLesson
    if fast:
        lesson = DetectorLesson(frames, run.team.device, settings.encoder_weights)
    else:
        lesson = ganomaly.GanomalyLesson(frames, run.team.device, light=settings.arch == "ganomaly")
    if not settings.minutes and not settings.epochs:
        epochs = min(DEFAULT_EPOCHS, math.ceil(DEFAULT_STEPS / lesson.steps_per_epoch)) if fast else ganomaly.EPOCHS
        settings = replace(settings, minutes=DEFAULT_MINUTES if fast else None, epochs=epochs)
    progress = fit(lesson, settings, run, (len(frames.normal), len(frames.faults), int(frames.normal[0].sum())))
    if not run.team.leads:
        return None
    auroc = lesson.validate()
    lesson.finish()

    scores = lesson.scores(frames.normal[index] for index in frames.held)
    rate = settings.false_alarm_rate or (1 / (SHIFT_SECONDS * frames.fps) if frames.fps else PHOTO_RATE)
    typical = float(np.median(scores))
    thresholds = {
        "alarm": max(alarm_threshold(scores, rate, frames.held_groups), LEAST_MARGIN * typical),
        "typical": typical,
    }
    independent = len(np.unique(frames.held_groups))
    supported = independent >= frames_to_support(rate)
    if not supported:
        run.say(
            f"Too few frames to support a false-alarm rate of {rate:.2g}: {independent} independent ones are held "
            f"out, and it takes {frames_to_support(rate):,}. The threshold is extrapolated from their highest scores; "
            "check it on more normal running with `coal-run evaluate` or `coal-run replay`."
        )
    metrics = {"held_out_made_up_auroc": auroc}
    if len(lesson.held_faults):
        found = lesson.scores(frames.faults[index] for index in lesson.held_faults) > thresholds["alarm"]
        metrics["held_out_fault_recall"] = float(found.mean())
    record = run_record(
        settings,
        progress,
        frames=len(frames.taught),
        held_out=len(frames.held),
        labelled_faults=len(frames.faults),
        false_alarm_rate=rate,
        rate_supported=supported,
    )
    manifest = Manifest(
        "inspector",
        settings.arch,
        width,
        height,
        channels,
        asdict(frames.visibility),
        thresholds=thresholds,
        region=frames.region,
        metrics=metrics,
        training=record,
    )
    calibration, gate = _samples(lesson, frames.held[np.argsort(-scores)])
    lesson.graph.cpu()
    return Trained(manifest, lesson.graph, calibration, gate, run_files(lesson.network, progress, lesson.figure))


def _samples(lesson: InspectionLesson, held_highest_first: np.ndarray) -> list[dict[str, np.ndarray]]:
    """Calibration and gate frames. Both have faults, since ranges taken from normal frames alone would clip them."""
    frames, half, sets = lesson.frames, SAMPLE_FRAMES // 2, []
    # Each build's threshold is carried over by the frames that score nearest to it, so calibration gets those.
    for normal, faults in (
        (np.r_[held_highest_first[:half:2], spread(frames.taught, half // 2)], lesson.taught_faults),
        (spread(held_highest_first[1::2], half), lesson.held_faults),
    ):
        normal = normal if len(normal) else held_highest_first
        groups = {
            NORMAL: list(frames.normal.stack(normal)),
            LABELLED_FAULT: [frames.faults[index] for index in spread(faults, half)],
            MADE_UP_FAULT: lesson.with_faults(normal),
        }
        labels = np.repeat(list(groups), [len(group) for group in groups.values()]).astype(np.uint8)
        sets.append({"frames": np.stack([frame for group in groups.values() for frame in group]), "labels": labels})
    return sets
