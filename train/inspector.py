"""From normal frames to a trained inspector with its threshold."""

from __future__ import annotations

import math
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from runtime.errors import InputError
from runtime.folder import LABELLED_FAULT, MADE_UP_FAULT, NORMAL, Manifest
from runtime.region import Region
from runtime.sensitivity.optics import Optics
from runtime.sensitivity.pieces import BeltPainter
from runtime.sensitivity.threshold import (
    PHOTO_RATE,
    REAL_TIME_FPS,
    VIDEO_RATE,
    choose_threshold,
    outliers,
    quiet_threshold,
)
from runtime.sensitivity.trial import Trial
from train.augment.scene import scene_variants
from train.inspection import ganomaly, report
from train.inspection.detector import DetectorLesson
from train.inspection.frames import load_frames
from train.inspection.lesson import InspectionLesson
from train.loop import Run, fit
from train.networks.ganomaly import SIDE
from train.readers.survey import input_size
from train.settings import InspectorSettings
from train.store import spread
from train.trained import SAMPLE_FRAMES, Trained, run_files, run_record

# Training ends at whichever comes first. The head is small, and gains nothing from more steps than these.
DEFAULT_MINUTES, DEFAULT_EPOCHS, DEFAULT_STEPS = 8, 150, 3000
_BELT_STEPS = 6000  # there is more to learn to ignore
_TRIES, _TRIAL_FRAMES = 50, 100  # for each test object, and the held-out frames that they are drawn on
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
    if frames.source != data:
        run.say(f"The normal frames are those in {frames.source}.")
    torch.manual_seed(settings.seed)
    lesson: InspectionLesson
    if fast:
        lesson = DetectorLesson(frames, run.team.device, settings.encoder_weights)
    else:
        lesson = ganomaly.GanomalyLesson(frames, run.team.device, light=settings.arch == "ganomaly")
    if not settings.minutes and not settings.epochs:
        steps = _BELT_STEPS if frames.of_belt else DEFAULT_STEPS
        epochs = min(DEFAULT_EPOCHS, math.ceil(steps / lesson.steps_per_epoch)) if fast else ganomaly.EPOCHS
        settings = replace(settings, minutes=DEFAULT_MINUTES if fast else None, epochs=epochs)
    progress = fit(lesson, settings, run, (len(frames.normal), len(frames.faults), int(frames.normal[0].sum())))
    if not run.team.leads:
        return None
    auroc = lesson.validate()
    lesson.finish()

    scores = lesson.scores(frames.normal[index] for index in frames.held)
    rate = settings.false_alarm_rate or (VIDEO_RATE if frames.fps else PHOTO_RATE)
    painter = BeltPainter(Region(frames.region), width, height)
    clean = list(frames.normal.stack(spread(frames.held[~outliers(scores)], _TRIAL_FRAMES)))
    trial = Trial.run(lesson.heat, painter, clean, _TRIES, Optics(frames.blur))
    threshold = choose_threshold(trial.levels, scores, rate, real_time=(frames.fps or 0) >= REAL_TIME_FPS)
    thresholds = {"alarm": threshold, "typical": float(np.median(scores))}
    metrics = {
        "test_objects_caught": trial.share_caught(threshold),
        "held_out_false_alarms": float(np.mean(scores > threshold)),
        "held_out_made_up_auroc": auroc,
    }
    if len(lesson.held_faults):
        found = lesson.scores(frames.faults[index] for index in lesson.held_faults) > threshold
        metrics["held_out_fault_recall"] = float(found.mean())
    unusual, warnings = _unusual_frames(lesson, threshold)
    summary = report.describe(trial, scores, threshold, quiet_threshold(scores, rate), frames.fps) + warnings
    pictures = {report.SENSITIVITY: report.sensitivity_sheet(trial, threshold, painter, clean), report.UNUSUAL: unusual}
    record = run_record(
        settings,
        progress,
        frames=len(frames.taught),
        held_out=len(frames.held),
        labelled_faults=len(frames.faults),
        false_alarm_rate=rate,
        rate_supported=len(np.unique(frames.held_groups)) * rate >= 3,  # the rule of three
        test_object_levels={str(piece): level for piece, level in trial.levels.items()},
        frame_aspects=frames.aspects if frames.of_belt else None,
        scene_blur=frames.blur,
        scene_contrast=frames.contrast,
        summary=summary,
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
    files = {name: cv2.imencode(".png", picture)[1].tobytes() for name, picture in pictures.items()}
    files |= run_files(lesson.network, progress, lesson.figure)
    scene = partial(scene_variants, frames.normal, np.union1d(frames.taught, frames.held), fixed_camera=True)
    return Trained(manifest, lesson.graph, calibration, gate, files, scene)


def _unusual_frames(lesson: InspectionLesson, threshold: float) -> tuple[np.ndarray, list[str]]:
    """A sheet of the highest-scoring normal frames, trained on or held out, and a warning if they stand far out."""
    frames = lesson.frames
    indices = np.r_[frames.taught, frames.held]
    scores = lesson.scores(frames.normal[index] for index in indices)

    def frame_at(position: int) -> tuple[np.ndarray, np.ndarray, str]:
        frame = frames.normal[indices[position]]
        return frame, lesson.heat(frame), frames.names[indices[position]]

    return report.unusual_sheet(scores, frame_at, threshold), report.describe_outliers(scores)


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
