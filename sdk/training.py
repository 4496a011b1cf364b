"""Training from start to model folder."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from runtime.errors import InputError
from runtime.folder import Manifest
from train.settings import ClassifierSettings, GeneratorSettings, InspectorSettings, SegmenterSettings, Settings
from train.workspace import Workspace

if TYPE_CHECKING:
    from train.trained import Trained

_TASKS = {
    SegmenterSettings: "segmenter",
    InspectorSettings: "inspector",
    ClassifierSettings: "classifier",
    GeneratorSettings: "generator",
}


def train_model(
    data: Path,
    model: Path,
    settings: Settings,
    overwrite: bool = False,
    say: Callable[[str], None] = print,
) -> Manifest | None:
    """Train and write `model`. Under torchrun only the first process writes, and the others return None."""
    if settings.minutes and settings.epochs:
        count = "iterations" if isinstance(settings, GeneratorSettings) else "epochs"
        raise InputError(f"give --minutes or --{count}, not both")
    leads = int(os.environ.get("RANK", 0)) == 0
    workspace = Workspace(model, overwrite)
    with workspace.claim() if leads else nullcontext():
        if not data.exists():  # only now, since the claim brings back what a killed run had set aside
            raise InputError(f"{data}: no such file or folder")
        # These import torch, which takes seconds, so they come after the checks that can fail at once.
        from export.files import write_folder
        from train.loop import Run
        from train.team import describe_device, join_team

        with join_team() as team:
            if leads:
                say(describe_device(team.device))
            trained = _trainer(settings)(data, settings, Run(workspace, team, say if leads else lambda message: None))
        if trained is None:
            return None
        with workspace.publishing() as staged:
            if trained.graph is None:
                return write_folder(staged, trained.manifest, trained.files)
            from export.package import write_model

            graphs = [*trained.pruned, trained.graph]
            samples = trained.calibration, trained.gate
            return write_model(staged, trained.manifest, graphs, *samples, trained.files, trained.scene)


def _trainer(settings: Settings) -> Callable[..., Trained | None]:
    task = _TASKS[type(settings)]
    return getattr(import_module(f"train.{task}"), f"train_{task}")
