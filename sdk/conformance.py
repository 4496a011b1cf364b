"""The acceptance test for a box: right answers, on time, at the camera's size and pace.

From a pytest suite: `check_conformance("model", budget_ms=40).assert_passed()`.
"""

from __future__ import annotations

import math
import os
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from runtime import CheckError, InputError
from runtime.folder import GATE
from runtime.media.footage import Footage
from runtime.media.images import as_bgr
from runtime.model import Model
from runtime.models import open_model
from runtime.region import Region
from runtime.visibility import Visibility
from sdk.box.soak import STAGES, RingCamera, SoakCamera, StreamCamera, soak
from sdk.monitor.sources.address import Address
from sdk.monitor.sources.live import LiveSource
from sdk.reports.identity import device_of, identity
from sdk.tasks import task_of

MAX_FRAMES = 10_000_000
_RING = 6
_MISSED_SHARE = 0.01  # which makes the budget a limit on the 99th percentile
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
    """`options` go to the model (backend, precision, threads, threshold).

    `source` is pictures, which keep their size, or a video or a camera's address, which keeps its pace too.
    """
    if not (budget_ms > 0 and fps > 0 and cameras > 0 and 0 < seconds * fps * cameras <= MAX_FRAMES):
        raise InputError(f"the budget, pace, time and cameras must be above 0, and make {MAX_FRAMES:,} frames at most")
    with ExitStack() as stack:
        started = time.perf_counter()
        try:
            models: list[Model] = [stack.enter_context(closing(open_model(model, **options))) for _ in range(cameras)]
        except CheckError as error:
            figures = {"budget_ms": budget_ms, "identity": identity(Path(model), "not run")}
            return Conformance([Check("reference frames", False, str(error))], figures)
        load_ms = (time.perf_counter() - started) * 1e3 / cameras
        running: list[SoakCamera]
        if source and (address := _stream_address(os.fspath(source))):
            sources = [stack.enter_context(closing(LiveSource("--source", address, loop=True))) for _ in models]
            running = [StreamCamera(one, live, seconds) for one, live in zip(models, sources, strict=True)]
        else:
            frames = list(Footage(Path(source)).sample(_RING)) if source else _camera_frames(models[0], *size)
            running = [RingCamera(one, frames, fps, seconds) for one in models]
        memory_mb = soak(running, seconds)
        result = _verdict(running, memory_mb, {"load_ms": load_ms, "budget_ms": budget_ms, "fps": fps}, seconds)
        own_checks = task_of(models[0]).acceptance_checks(running[0].frames if source else [])
        result.checks.extend(map(Check._make, own_checks))
        result.figures["identity"] = identity(models[0], f"{seconds:g} s, {len(result.latencies_ms)} frames")
    return result


def _stream_address(source: str) -> Address | None:
    """None for pictures. Of a folder of videos, the first is played."""
    if (address := Address(source)).kind != "file":
        return address
    videos = Footage(Path(source)).videos
    return Address(str(videos[0].path.absolute())) if videos else None


def _verdict(
    cameras: list[SoakCamera], memory_mb: tuple[float, float], settings: dict[str, float], seconds: float
) -> Conformance:
    model, budget_ms = cameras[0].model, settings["budget_ms"]
    times = np.concatenate([camera.times_ms for camera in cameras]).astype(np.float64)
    streams = [camera for camera in cameras if isinstance(camera, StreamCamera)]
    troubles = "; ".join(sorted({trouble for camera in streams for trouble in camera.troubles}))
    if not len(times):
        return Conformance([Check("stream", False, troubles or "no frame came during the soak")], dict(settings))
    p50, p99, slowest = np.percentile(times[:, 0], [50, 99, 100]).tolist()
    first_ms = max(camera.first_ms for camera in cameras)
    late, dropped = int(np.sum(times[:, 0] > budget_ms)), sum(camera.dropped for camera in cameras)
    offered = len(times) + dropped
    unjudged, changed = sum(camera.unjudged for camera in cameras), sum(camera.changed for camera in cameras)
    before_mb, after_mb = memory_mb
    growth, allowed = after_mb - before_mb, max(_MEMORY_SHARE * before_mb, _MEMORY_SLACK_MB)
    agreement = ", ".join(f"{name.replace('_', ' ')} {value:.4f}" for name, value in model.agreement.items())
    on_time = p99 <= budget_ms and late + dropped <= _MISSED_SHARE * offered
    missed = f"of {offered} frames, {late} were late and {dropped} dropped; {_MISSED_SHARE:.0%} may be missed"
    checks = [
        Check("reference frames", True, agreement),  # loading has refused any other outcome
        Check("first frame", first_ms <= budget_ms, f"{first_ms:.2f} ms against {budget_ms:g} ms"),
        Check("latency", on_time, f"p99 {p99:.2f} ms against {budget_ms:g} ms; {missed}"),
        Check("steady answers", not unjudged + changed, f"{changed} changed for the same frame, {unjudged} unknown"),
        Check("memory", growth <= allowed, f"grew {growth:.1f} MB from {before_mb:.0f} MB; {allowed:.0f} MB allowed"),
    ]
    figures = {
        "p50_ms": p50,
        "p99_ms": p99,
        "max_ms": slowest,
        "first_ms": first_ms,
        **settings,
        "frames": len(times),
        "deadline_misses": late + dropped,
        "dropped_frames": dropped,
        "stages_ms": dict(zip(STAGES, np.median(times[:, 1:], axis=0).tolist(), strict=True)),
        "memory_growth_mb": growth,
        "size": "{}x{}".format(*cameras[0].size),
        "cameras": len(cameras),
        "decoder": None,
        "backend": model.backend,
        "precision": model.precision,
        "build": model.build.key,
        "device": device_of(model),
    }
    if streams:
        figures |= {"decoder": streams[0].source.decoder, "fps": round(offered / len(cameras) / seconds, 1)}
        checks.append(Check("stream", not troubles, troubles or f"unbroken; decoder: {figures['decoder']}"))
    return Conformance(checks, figures, times[:, 0])


def _camera_frames(model: Model, width: int, height: int) -> list[np.ndarray]:
    """Reference frames that the model can judge, enlarged to the camera's size and put where the belt is."""
    region, references = Region(model.manifest.region), list(model.folder.samples(GATE)["frames"])
    if aspects := model.manifest.training.get("frame_aspects"):  # as many pixels, in the shape that it takes
        height = round(math.sqrt(width * height / aspects[0]))
        width = round(height * aspects[0])
    visibility, frames = Visibility(**model.manifest.visibility), []
    references = [frame for frame in references if visibility.status(frame) == "ok"] or references
    for reference in references[:: max(1, len(references) // _RING)][:_RING]:
        window = region.crop(frame := np.zeros((height, width, 3), np.uint8))
        window[:] = cv2.resize(as_bgr(reference), window.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        frames.append(frame)
    return frames
