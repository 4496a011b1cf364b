"""What a finished run hands over to be written as a model folder."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from safetensors.torch import save
from torch import nn

from runtime.folder import WEIGHTS, Manifest
from train.engine.checkpoint import Progress, snapshot
from train.settings import Settings

SAMPLE_FRAMES = 32


@dataclass
class TrainingResult:
    manifest: Manifest
    graph: nn.Module | None  # a generator has none
    calibration: dict[str, np.ndarray]
    gate: dict[str, np.ndarray]
    files: dict[str, bytes]
    scene: Callable[[], Iterable[np.ndarray]] = tuple  # gives the frames by which the model knows its scene
    pruned: list[nn.Module] = field(default_factory=list)  # the graphs of L1, L2, ... short of the deepest


def run_files(network: nn.Module, progress: Progress, metric: str) -> dict[str, bytes]:
    """The weights, and the learning curves as a picture."""
    steps, losses, metrics = zip(*progress.history, strict=True)
    picture = Figure((9, 3.4), layout="constrained")
    titles = "training loss", metric
    for axes, values, title in zip(picture.subplots(1, 2), (losses, metrics), titles, strict=True):
        axes.plot(steps, values, marker=".")
        axes.axvline(progress.best_step, color="grey", linestyle=":", label="weights kept")
        axes.set(title=title, xlabel="step")
    axes.legend()
    picture.savefig(png := io.BytesIO(), format="png")
    return {WEIGHTS: save(snapshot(network)), "curves.png": png.getvalue()}


def run_record(settings: Settings, progress: Progress, **more: Any) -> dict[str, Any]:
    return {
        "seed": settings.seed,
        "steps": progress.step,
        "kept_step": progress.best_step,
        "seconds": round(progress.seconds, 1),
        "data_seconds": round(progress.data_seconds, 1),
        **more,
    }
