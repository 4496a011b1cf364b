"""Normal video through the belt's alarm logic: how often would it have stopped the belt, and at what threshold not."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from tqdm import tqdm

from runtime import InputError, Inspector
from sdk.monitor.belt import BeltAlarm
from sdk.monitor.config import BeltConfig, CameraConfig
from sdk.monitor.judge import THRESHOLDS, Judge, replayed_thresholds
from train.readers.files import write_whole
from train.readers.sampling import Footage
from train.threshold import LEAST_MARGIN, SHIFT_SECONDS, alarm_threshold

_BLOCK_SECONDS = 2
_FEWEST_SECONDS = 10


def count_stops(config: BeltConfig, scores: np.ndarray, fps: float, threshold: float) -> int:
    alarm = BeltAlarm(config)
    return sum(alarm.update(index / fps, score > threshold, lambda: 1) for index, score in enumerate(scores))


def replay(camera: CameraConfig, source: Path, log_folder: Path, apply: bool = False) -> dict[str, Any]:
    """With `apply`, the threshold that meets `belt.false_stops_per_shift` is stored for this camera and build."""
    judge, videos = Judge(camera, log_folder), Footage(source).videos
    if not isinstance(model := judge.model, Inspector) or not videos:
        raise InputError("a replay needs a camera with an inspector, and video of normal running")
    model.deadline_ms, belt, fps = None, judge.belt, videos[0].fps
    frames = (frame for video in videos for _, frame in video.frames())
    progress = tqdm(frames, total=sum(video.frame_count for video in videos), unit="frame", leave=False, disable=None)
    everything = np.fromiter((model(frame).score for frame in progress), np.float32)
    scores = everything[np.isfinite(everything)]
    if len(scores) < max(_FEWEST_SECONDS * fps, 2 * belt.of):
        raise InputError(f"{source}: has under {_FEWEST_SECONDS} seconds that can be judged")
    # A window confirms when its `confirm`-th highest score passes the threshold.
    confirming = np.sort(sliding_window_view(scores, belt.of), axis=1)[:, -belt.confirm]
    peaks = np.maximum.reduceat(confirming, np.arange(0, len(confirming), round(_BLOCK_SECONDS * fps)))
    suggested = alarm_threshold(peaks, belt.false_stops_per_shift * _BLOCK_SECONDS / SHIFT_SECONDS)
    suggested = max(suggested, LEAST_MARGIN * float(np.median(scores)))
    shifts, stops = len(scores) / fps / SHIFT_SECONDS, count_stops(belt, scores, fps, judge.threshold)
    if apply:
        thresholds = replayed_thresholds(log_folder) | {judge.threshold_key: suggested}
        write_whole(log_folder / THRESHOLDS, json.dumps(thresholds, indent=2).encode())
    return {
        "camera": camera.name,
        "minutes": len(scores) / fps / 60,
        "unjudged_frames": len(everything) - len(scores),
        "threshold": judge.threshold,
        "false_stops": stops,
        "false_stops_per_shift": stops / shifts,
        "allowed_per_shift": belt.false_stops_per_shift,
        "suggested_threshold": suggested,
        "false_stops_at_suggested": count_stops(belt, scores, fps, suggested),
        "extrapolated": shifts * belt.false_stops_per_shift < 3,
        "applied": apply,
        "passed": apply or stops / shifts <= belt.false_stops_per_shift,
    }
