"""Training from start to model folder."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from pkgutil import resolve_name

from runtime.errors import InputError
from runtime.folder import Manifest
from train.engine.workspace import Workspace
from train.settings import Settings


def train_model(
    data: Path,
    model: Path,
    settings: Settings,
    overwrite: bool = False,
    say: Callable[[str], None] = print,
) -> Manifest | None:
    """Train and write `model`. Under torchrun only the first process writes, and the others return None."""
    if settings.minutes and settings.epochs:
        raise InputError(f"give --minutes or --{settings.epochs_option}, not both")
    is_main = int(os.environ.get("RANK", 0)) == 0
    workspace = Workspace(model, overwrite)
    with workspace.claim() if is_main else nullcontext():
        if not data.exists():  # only now, since the claim brings back what a killed run had set aside
            raise InputError(f"{data}: no such file or folder")
        # These import torch, which takes seconds, so they come after the checks that can fail at once.
        from export.publish import write_folder
        from train.engine.distributed import describe_device, join_processes
        from train.engine.loop import TrainingRun

        with join_processes() as processes:
            if is_main:
                say(describe_device(processes.device))
            trained = resolve_name(settings.trainer)(
                data, settings, TrainingRun(workspace, processes, say if is_main else lambda message: None)
            )
        if trained is None:
            return None
        with workspace.publishing() as staged:
            if trained.graph is None:
                return write_folder(staged, trained.manifest, trained.files)
            from export.graph.from_torch import export_network
            from export.model_folder import write_model

            levels = [export_network(graph, trained.gate["frames"][0]) for graph in (*trained.pruned, trained.graph)]
            samples = trained.calibration, trained.gate
            return write_model(staged, trained.manifest, levels, *samples, trained.files, trained.scene)
