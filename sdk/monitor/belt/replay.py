"""Normal video through the belt's alarm logic: how often would it have stopped the belt, and at what threshold not."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from tqdm import tqdm

from runtime import InputError, Inspector
from runtime.media.footage import Footage
from runtime.region import Region
from runtime.sensitivity.threshold import SHIFT_SECONDS, outliers, quiet_threshold
from sdk.monitor.belt.commissioned import highest_threshold, store_threshold, threshold_in_force
from sdk.monitor.belt.inspector_job import InspectorJob
from sdk.monitor.belt.mark_learning import learnt_marks
from sdk.monitor.belt.marks import Marks
from sdk.monitor.belt.sightings import look
from sdk.monitor.belt.tracks import Sighting
from sdk.monitor.belt.watch import BeltReading, BeltWatch
from sdk.monitor.config import BeltConfig, CameraConfig
from sdk.monitor.jobs import job_type
from sdk.monitor.watch import Observation

_BLOCK_SECONDS = 2
_FEWEST_SECONDS = 10
_TRIAL_FRAMES = 40
_MOST_LISTED = 20


class _Frame(NamedTuple):
    video: str
    seconds: float
    score: float
    sightings: list[Sighting]  # at the lowest threshold that may be chosen


def _stops(camera: CameraConfig, region: Region, frames: list[_Frame], fps: float, threshold: float) -> list[_Frame]:
    now, kinds, stops = 0.0, [], []

    def record(kind: str, **detail: object) -> int:
        kinds.append(kind)
        return len(kinds)

    watch = BeltWatch(camera, lambda: now, 0, record)
    watch.follow(region)
    for index, frame in enumerate(frames):
        now, sightings = index / fps, [sighting for sighting in frame.sightings if sighting.score > threshold]
        events = watch.observe(Observation(now, reading=BeltReading(frame.score, threshold, sightings)))
        stops += [frame for event in events if kinds[event - 1] == "object"]
    return stops


def _judged(model: Inspector, footage: Footage, marks: Marks) -> Iterator[_Frame]:
    with tqdm(total=sum(video.frame_count for video in footage.videos), unit="frame", leave=False, disable=None) as bar:
        for video in footage.videos:
            for index, pixels in video.frames():
                result, sightings = look(model, pixels, marks)
                without_pixels = [Sighting(one.place, one.score, one.strong) for one in sightings]
                yield _Frame(video.path.name, index / video.fps, result.score, without_pixels)
                bar.update()


def _listed(frames: list[_Frame]) -> list[dict[str, Any]]:
    return [{"video": one.video, "seconds": round(one.seconds, 1), "score": one.score} for one in frames[:_MOST_LISTED]]


def replay(camera: CameraConfig, source: Path, log_folder: Path, apply: bool = False) -> dict[str, Any]:
    """With `apply`, the threshold nearest to `belt.false_stops_per_shift` that loses no test object is stored."""
    if job_type(camera) is not InspectorJob or not (footage := Footage(source)).videos:
        raise InputError("a replay needs a camera with an inspector, and video of normal running")
    camera = camera.model_copy(update={"profile": None})  # a threshold is the inspector's alone
    model: Inspector = InspectorJob.open_models(camera)[0]
    belt, fps, current = (
        camera.belt or BeltConfig(),
        footage.videos[0].fps,
        threshold_in_force(camera, log_folder, model),
    )
    if apply and belt.threshold:
        raise InputError(f"camera {camera.name}: belt.threshold is set, and would override --apply; remove that key")
    model.threshold = min(current, model.default_threshold)
    everything = list(_judged(model, footage, learnt_marks(log_folder, camera.name)))
    frames = [frame for frame in everything if np.isfinite(frame.score)]
    if len(frames) < max(_FEWEST_SECONDS * fps, 2 * belt.of):
        raise InputError(f"{source}: has under {_FEWEST_SECONDS} seconds that can be judged")

    scores, block = np.array([frame.score for frame in frames]), round(_BLOCK_SECONDS * fps)
    # A track needs at least that its window's `confirm`-th highest score passes the threshold.
    confirming = np.sort(sliding_window_view(scores, belt.of), axis=1)[:, -belt.confirm]
    starts, usual = np.arange(0, len(confirming), block), ~outliers(confirming)
    peaks = np.maximum.reduceat(confirming * usual, starts)
    quiet = quiet_threshold(peaks[peaks > 0], belt.false_stops_per_shift * _BLOCK_SECONDS / SHIFT_SECONDS)
    suggested = float(np.clip(quiet, model.default_threshold, highest_threshold(model)))
    hottest = (start + int(confirming[start : start + block].argmax()) for start in starts)
    unusual = [frames[index + belt.of // 2] for index in hottest if not usual[index] and confirming[index] > suggested]

    trial, normal_scores = model.try_on_frames(footage.sample(_TRIAL_FRAMES))
    apply &= not trial.blindness(suggested, normal_scores) or suggested == model.default_threshold
    if apply:
        store_threshold(log_folder, camera.name, model, suggested)
    stops, stops_at_suggested = (_stops(camera, model.region, frames, fps, one) for one in (current, suggested))
    in_force, stops_in_force = (suggested, stops_at_suggested) if apply else (current, stops)
    shifts, blindness = len(frames) / fps / SHIFT_SECONDS, trial.blindness(in_force, normal_scores)
    return {
        "camera": camera.name,
        "minutes": len(frames) / fps / 60,
        "unjudged_frames": len(everything) - len(frames),
        "damaged_frames": sum(end - first for video in footage.videos for first, end in video.damaged),
        "threshold": current,
        "false_stops": len(stops),
        "false_stops_per_shift": len(stops) / shifts,
        "allowed_per_shift": belt.false_stops_per_shift,
        "suggested_threshold": suggested,
        "limited_by_detection": quiet > suggested,
        "false_stops_at_suggested": len(stops_at_suggested),
        "extrapolated": shifts * belt.false_stops_per_shift < 3,
        "test_objects_caught": trial.share_caught(in_force),
        "blind": blindness,
        "stops": _listed(stops_in_force),
        "outliers": _listed(sorted(unusual, key=lambda frame: -frame.score)),
        "applied": apply,
        "passed": not blindness and len(stops_in_force) / shifts <= belt.false_stops_per_shift,
    }


def replay_lines(figures: dict[str, Any]) -> list[str]:
    """What the figures mean, for above their table."""
    lines = [f"BLIND: {figures['blind']}."] if figures["blind"] else []
    if figures["limited_by_detection"]:
        lines.append("So few false stops may take a threshold that loses test objects; detection wins.")
    titles = {
        "outliers": "These score far above the rest, and have no say in the threshold. Look at them for objects:",
        "stops": "The belt would have stopped at:",
    }
    for key, title in titles.items():
        if figures[key]:
            lines += [title, *("  {video} at {seconds:g} s, score {score:.2f}".format(**one) for one in figures[key])]
    return lines
