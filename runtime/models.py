"""The kinds of model, by the task that their manifest names."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from runtime.build_checks import BuildChecks
from runtime.classifier import Classifier
from runtime.folder import Manifest, read_manifest
from runtime.inspector import Inspector
from runtime.model import Model
from runtime.segmenter import Segmenter

# A generator is not among them: it has weights, but no graph.
MODELS: dict[str, type[Model]] = {model.task: model for model in (Segmenter, Inspector, Classifier)}


def open_model(path: str | os.PathLike[str], *tasks: str, threshold: float | None = None, **options: Any) -> Model:
    """With `tasks`, a model for any other is refused, as is any but an inspector with a `threshold`."""
    if threshold is not None:
        return Inspector(path, threshold=threshold, **options)
    return MODELS[read_manifest(Path(path), *(tasks or MODELS)).task](path, **options)


def checks_for(manifest: Manifest) -> BuildChecks:
    return MODELS[manifest.task].checks(manifest)
