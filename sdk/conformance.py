"""The acceptance test for a box: right answers, on time, at the camera's size and pace.

From a pytest suite: `check_conformance("model", budget_ms=40).assert_passed()`.
"""

from __future__ import annotations

import math
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import psutil

from runtime import CheckError, Classifier, InputError, Segmenter
from runtime.backends.cpu import cpu_name
from runtime.folder import GATE
from runtime.model import Result
from runtime.region import Region
from runtime.visibility import Visibility
from sdk.models import AnyModel, open_model
from train.readers.images import as_bgr
from train.readers.sampling import Footage

STAGES = ("wait", "prepare", "visibility", "network", "result")
MAX_FRAMES = 10_000_000
_RING = 6
_MEMORY_SHARE, _MEMORY_SLACK_MB = 0.05, 16


class Check(NamedTuple):
    name: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class Conformance:
    checks: list[Check]
    figures: dict[str, Any]
    latencies_ms: np.ndarray = field(default_factory=lambda: np.empty(0), repr=False)

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def to_dict(self) -> dict[str, Any]:
        return {"passed": self.passed, **self.figures, "checks": [check._asdict() for check in self.checks]}

    def assert_passed(self) -> None:
        if not self.passed:
            raise AssertionError("; ".join(f"{name}: {detail}" for name, passed, detail in self.checks if not passed))


class _Camera:
    """One model, called at a camera's pace. Like a live camera, it drops the frames that it was too late for."""

    def __init__(self, model: AnyModel, frames: list[np.ndarray], count: int) -> None:
        self.model, self.frames = model, frames
        # Filled now, so that the record of a long soak is not taken for a leak.
        self.times = np.full((count, 1 + len(STAGES)), np.nan, np.float32)
        self.first_ms = self._call(frames[0])[0]
        self._answers = [self._call(frame)[2] for frame in frames]
        self.unjudged = self.changed = 0

    def _call(self, frame: np.ndarray) -> tuple[float, Result, np.ndarray]:
        started = time.perf_counter()
        if isinstance(self.model, Segmenter):
            result = self.model(frame)
            mask = result.mask
            return (time.perf_counter() - started) * 1e3, result, mask[::16, ::16].copy()
        if isinstance(self.model, Classifier):
            choice = self.model(frame)
            return (time.perf_counter() - started) * 1e3, choice, choice.scores
        verdict = self.model(frame)
        boxes = verdict.boxes
        return (time.perf_counter() - started) * 1e3, verdict, np.array([verdict.score, len(boxes)])

    def soak(self, start: float, fps: float, stop: threading.Event) -> None:
        tick = 0
        while tick < len(self.times) and not stop.wait(max(0, start + tick / fps - time.perf_counter())):
            total, result, answer = self._call(self.frames[tick % len(self.frames)])
            self.times[tick] = total, *result.stages_ms.values(), total - result.latency_ms
            self.unjudged += result.status != "ok"
            self.changed += bool(np.isclose(answer, self._answers[tick % len(self.frames)], 1e-2).mean() < 0.999)
            tick = max(tick + 1, math.floor((time.perf_counter() - start) * fps))


def check_conformance(
    model: str | os.PathLike[str] = "model",
    budget_ms: float = 40,
    size: tuple[int, int] = (1920, 1080),
    fps: float = 25,
    seconds: float = 10,
    cameras: int = 1,
    source: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Conformance:
    """`options` go to the model (backend, precision, threads). Frames from `source` keep their own size."""
    if not (budget_ms > 0 and fps > 0 and cameras > 0 and 0 < seconds * fps * cameras <= MAX_FRAMES):
        raise InputError(f"the budget, pace, time and cameras must be above 0, and make {MAX_FRAMES:,} frames at most")
    with ExitStack() as stack:
        started = time.perf_counter()
        try:
            models: list[AnyModel] = [
                stack.enter_context(closing(open_model(model, **options))) for _ in range(cameras)
            ]
        except CheckError as error:
            return Conformance([Check("reference frames", False, str(error))], {"budget_ms": budget_ms})
        load_ms, first = (time.perf_counter() - started) * 1e3 / cameras, models[0]
        frames = list(Footage(Path(source)).sample(_RING)) if source else _camera_frames(first, *size)
        running = [_Camera(one, frames, math.ceil(seconds * fps)) for one in models]
        before_mb, after_mb = _soak(running, fps, seconds)

    times = np.concatenate([camera.times for camera in running]).astype(np.float64)
    done = times[~np.isnan(times[:, 0])]
    p50, p99, slowest = np.percentile(done[:, 0], [50, 99, 100]).tolist()
    first_ms, misses = max(camera.first_ms for camera in running), int(np.sum(done[:, 0] > budget_ms))
    unjudged, changed = sum(camera.unjudged for camera in running), sum(camera.changed for camera in running)
    growth, allowed = after_mb - before_mb, max(_MEMORY_SHARE * before_mb, _MEMORY_SLACK_MB)
    agreement = ", ".join(f"{name.replace('_', ' ')} {value:.4f}" for name, value in first.agreement.items())
    checks = [
        Check("reference frames", True, agreement),  # loading has refused any other outcome
        Check("first frame", first_ms <= budget_ms, f"{first_ms:.2f} ms against {budget_ms:g} ms"),
        Check("latency", p99 <= budget_ms, f"p99 {p99:.2f} ms against {budget_ms:g} ms; {misses} of {len(done)} late"),
        Check("steady answers", not unjudged + changed, f"{changed} changed for the same frame, {unjudged} unknown"),
        Check("memory", growth <= allowed, f"grew {growth:.1f} MB from {before_mb:.0f} MB; {allowed:.0f} MB allowed"),
    ]
    figures = {
        "p50_ms": p50,
        "p99_ms": p99,
        "max_ms": slowest,
        "first_ms": first_ms,
        "load_ms": load_ms,
        "budget_ms": budget_ms,
        "frames": len(done),
        "deadline_misses": misses,
        "dropped_frames": len(times) - len(done),
        "stages_ms": dict(zip(STAGES, np.median(done[:, 1:], axis=0).tolist(), strict=True)),
        "memory_growth_mb": growth,
        "size": f"{frames[0].shape[1]}x{frames[0].shape[0]}",
        "fps": fps,
        "cameras": cameras,
        "backend": first.backend,
        "precision": first.precision,
        "build": first.build.key,
        "device": cpu_name() if first.backend == "cpu" else first.build.gpu or "an RTX card",
    }
    return Conformance(checks, figures, done[:, 0])


def _camera_frames(model: AnyModel, width: int, height: int) -> list[np.ndarray]:
    """Reference frames that the model can judge, enlarged to the camera's size and put where the belt is."""
    region, references = Region(model.manifest.region), list(model.folder.samples(GATE)["frames"])
    visibility, frames = Visibility(**model.manifest.visibility), []
    references = [frame for frame in references if visibility.status(frame) == "ok"] or references
    for reference in references[:: max(1, len(references) // _RING)][:_RING]:
        window = region.crop(frame := np.zeros((height, width, 3), np.uint8))
        window[:] = cv2.resize(as_bgr(reference), window.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        frames.append(frame)
    return frames


def _soak(cameras: list[_Camera], fps: float, seconds: float) -> tuple[float, float]:
    """Run all cameras in step, which is the worst case. Gives the memory in MB once settled, and at the end."""
    process, stop = psutil.Process(), threading.Event()
    with ThreadPoolExecutor(len(cameras)) as pool:
        start = time.perf_counter() + 0.02
        futures = [pool.submit(camera.soak, start, fps, stop) for camera in cameras]
        try:
            time.sleep(seconds / 5)
            before = process.memory_info().rss
            for future in futures:
                future.result()
        finally:
            stop.set()
        return before / 1e6, process.memory_info().rss / 1e6
