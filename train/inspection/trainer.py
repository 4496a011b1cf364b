"""From normal frames to a trained inspector with its threshold."""

from __future__ import annotations

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import cv2
import numpy as np
import torch

from runtime.folder import LABELLED_ANOMALY, NORMAL, SYNTHETIC_ANOMALY, Manifest
from runtime.media.footage import subsample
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
from train.engine.loop import TrainingRun, fit
from train.engine.result import SAMPLE_FRAMES, TrainingResult, run_files, run_record
from train.inspection import report
from train.inspection.frames import load_frames
from train.inspection.training import InspectionTraining
from train.settings import INSPECTORS, InspectorSettings

_TRIAL_FRAMES = 100  # the held-out frames that the test objects are drawn on


def train_inspector(data: Path, settings: InspectorSettings, run: TrainingRun) -> TrainingResult | None:
    """Under torchrun, only the main process gets the result."""
    method: type[InspectionTraining] = resolve_name(INSPECTORS[settings.arch])
    size_for = partial(method.input_size, settings)
    frames = load_frames(data, settings.faults, settings.region, size_for, run.workspace.model.parent)
    height, width, channels = frames.normal.shape
    run.say(
        f"Training {settings.arch} at {width}x{height} on {len(frames.train)} normal frames and "
        f"{len(frames.anomalies)} labelled faults, with {len(frames.held_out)} held out and "
        f"{frames.left_out} left out as dark, blinded or covered."
    )
    if frames.source != data:
        run.say(f"The normal frames are those in {frames.source}.")
    torch.manual_seed(settings.seed)
    task = method(frames, run, settings)
    if not settings.minutes and not settings.epochs:
        minutes, epochs = task.default_length()
        settings = replace(settings, minutes=minutes, epochs=epochs)
    progress = fit(task, settings, run, (len(frames.normal), len(frames.anomalies), int(frames.normal[0].sum())))
    if not run.processes.is_main:
        return None
    auroc = task.validate()
    task.finish()

    scores = task.scores(frames.normal[index] for index in frames.held_out)
    rate = settings.false_alarm_rate or (VIDEO_RATE if frames.fps else PHOTO_RATE)
    painter = BeltPainter(Region(frames.region), width, height)
    clean = list(frames.normal.stack(subsample(frames.held_out[~outliers(scores)], _TRIAL_FRAMES)))
    trial = Trial.run(task.heat, painter, clean, task.tries, Optics(frames.blur))
    threshold = choose_threshold(trial.levels, scores, rate, real_time=(frames.fps or 0) >= REAL_TIME_FPS)
    thresholds = {"alarm": threshold, "typical": float(np.median(scores))}
    metrics = {
        "test_objects_caught": trial.share_caught(threshold),
        "held_out_false_alarms": float(np.mean(scores > threshold)),
        "held_out_made_up_auroc": auroc,
    }
    if len(task.held_out_anomalies):
        found = task.scores(frames.anomalies[index] for index in task.held_out_anomalies) > threshold
        metrics["held_out_fault_recall"] = float(found.mean())
    unusual, warnings = _unusual_frames(task, threshold)
    summary = report.describe(trial, scores, threshold, quiet_threshold(scores, rate), frames.fps) + warnings
    pictures = {report.SENSITIVITY: report.sensitivity_sheet(trial, threshold, painter, clean), report.UNUSUAL: unusual}
    record = run_record(
        settings,
        progress,
        frames=len(frames.train),
        held_out=len(frames.held_out),
        labelled_faults=len(frames.anomalies),
        false_alarm_rate=rate,
        rate_supported=len(np.unique(frames.held_out_groups)) * rate >= 3,  # the rule of three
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
    calibration, gate = _samples(task, frames.held_out[np.argsort(-scores)])
    task.graph.cpu()
    files = {name: cv2.imencode(".png", picture)[1].tobytes() for name, picture in pictures.items()}
    files |= run_files(task.network, progress, task.metric)
    scene = partial(scene_variants, frames.normal, np.union1d(frames.train, frames.held_out), fixed_camera=True)
    return TrainingResult(manifest, task.graph, calibration, gate, files, scene)


def _unusual_frames(task: InspectionTraining, threshold: float) -> tuple[np.ndarray, list[str]]:
    """A sheet of the highest-scoring normal frames, trained on or held out, and a warning if they stand far out."""
    frames = task.frames
    indices = np.r_[subsample(frames.train, task.most_ranked), subsample(frames.held_out, task.most_ranked)]
    scores = task.scores(frames.normal[index] for index in indices)

    def frame_at(position: int) -> tuple[np.ndarray, np.ndarray, str]:
        frame = frames.normal[indices[position]]
        return frame, task.heat(frame), frames.names[indices[position]]

    return report.unusual_sheet(scores, frame_at, threshold), report.describe_outliers(scores)


def _samples(task: InspectionTraining, held_highest_first: np.ndarray) -> list[dict[str, np.ndarray]]:
    """Calibration and gate frames. Both have anomalies, since ranges taken from normal frames alone would clip them."""
    frames, half, sets = task.frames, SAMPLE_FRAMES // 2, []
    # Each build's threshold is carried over by the frames that score nearest to it, so calibration gets those.
    for normal, anomalies in (
        (np.r_[held_highest_first[:half:2], subsample(frames.train, half // 2)], task.train_anomalies),
        (subsample(held_highest_first[1::2], half), task.held_out_anomalies),
    ):
        normal = normal if len(normal) else held_highest_first
        groups = {
            NORMAL: list(frames.normal.stack(normal)),
            LABELLED_ANOMALY: [frames.anomalies[index] for index in subsample(anomalies, half)],
            SYNTHETIC_ANOMALY: task.with_anomalies(normal),
        }
        labels = np.repeat(list(groups), [len(group) for group in groups.values()]).astype(np.uint8)
        sets.append({"frames": np.stack([frame for group in groups.values() for frame in group]), "labels": labels})
    return sets
