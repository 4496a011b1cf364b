"""What the benchmarks share: where things are kept, side-by-side timing, and printing."""

from __future__ import annotations

import argparse
import multiprocessing
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import TypeVar

import cv2
import numpy as np

from runtime import Inspector
from runtime.media.images import as_bgr, read_image
from sdk.reports.render import Table, text_table
from train.settings import InspectorSettings

ROOT = Path(__file__).resolve().parents[1]
_Result = TypeVar("_Result")


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data", help="the public data sets")
    arguments.add_argument("--runs", type=Path, default=ROOT / "benchmarks" / "runs", help="where models are kept")
    return arguments


def camera_frames(paths: Sequence[Path], width: int = 1920, height: int = 1080) -> list[np.ndarray]:
    """Enough different BGR frames that none is still in the CPU's cache when its turn comes."""
    return [cv2.resize(as_bgr(read_image(path)), (width, height), interpolation=cv2.INTER_CUBIC) for path in paths[:8]]


def side_by_side(
    calls: dict[str, Callable[[np.ndarray], object]], frames: Sequence[np.ndarray], rounds: int = 10, each: int = 30
) -> dict[str, tuple[float, float]]:
    """p50 and p99 in ms. The contenders take turns in short rounds, so that a busy moment hits all of them."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            for index in range(-3, each):
                started = time.perf_counter()
                call(frames[index % len(frames)])
                if index >= 0:
                    times[name].append((time.perf_counter() - started) * 1e3)
    return {name: tuple(np.percentile(own, [50, 99]).tolist()) for name, own in times.items()}


def trained(data: Path, model: Path, **settings: object) -> Inspector:
    """The inspector at `model`, trained first if it is not there."""
    from sdk.training.run import train_model

    if not model.exists():
        started = time.monotonic()
        train_model(data, model, InspectorSettings(**settings))
        print(f"{model.name}: {time.monotonic() - started:.0f} s from data to model folder")
    return Inspector(model, "cpu", "fp32")


def show(title: str, table: Table) -> None:
    print("", title, *text_table(table), sep="\n", flush=True)


def _time_training_by_processor() -> None:
    from train.engine import loop

    loop.time = SimpleNamespace(monotonic=time.process_time)


def one_thread_each(work: Callable[..., _Result], jobs: Sequence[tuple[object, ...]]) -> list[_Result]:
    """Run two jobs at a time, each in a process with one thread, whose training is timed in processor seconds."""
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), _time_training_by_processor) as pool:
        return list(pool.map(work, *zip(*jobs, strict=True)))
