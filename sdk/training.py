"""Training from start to model folder."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from runtime.errors import InputError
from runtime.folder import Manifest
from train.settings import InspectorSettings, SegmenterSettings
from train.workspace import Workspace


def train_model(
    data: Path,
    model: Path,
    settings: SegmenterSettings | InspectorSettings,
    overwrite: bool = False,
    say: Callable[[str], None] = print,
) -> Manifest | None:
    """Train and write `model`. Under torchrun only the first process writes, and the others return None."""
    if settings.minutes and settings.epochs:
        raise InputError("give --minutes or --epochs, not both")
    if not data.exists():
        raise InputError(f"{data}: no such file or folder")
    leads = int(os.environ.get("RANK", 0)) == 0
    workspace = Workspace(model, overwrite)
    with workspace.claim() if leads else nullcontext():
        # These import torch, which takes seconds, so they come after the checks that can fail at once.
        from export.package import write_model
        from train.inspector import train_inspector
        from train.loop import Run
        from train.segmenter import train_segmenter
        from train.team import join_team

        with join_team() as team:
            run = Run(workspace, team, say if leads else lambda message: None)
            if isinstance(settings, SegmenterSettings):
                trained = train_segmenter(data, settings, run)
            else:
                trained = train_inspector(data, settings, run)
        if trained is None:
            return None
        with workspace.publishing() as staged:
            graphs = [*trained.pruned, trained.graph]
            return write_model(staged, trained.manifest, graphs, trained.calibration, trained.gate, trained.files)
