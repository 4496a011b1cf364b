"""Opening a model folder as whatever it is."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from runtime import Classifier, Inspector, Segmenter
from runtime.folder import RUNNABLE, read_manifest

AnyModel = Segmenter | Inspector | Classifier
_KINDS: dict[str, type[AnyModel]] = {"segmenter": Segmenter, "inspector": Inspector, "classifier": Classifier}


def open_model(path: str | os.PathLike[str], *tasks: str, threshold: float | None = None, **options: Any) -> AnyModel:
    """With `tasks`, a model for any other is refused, as is any but an inspector with a `threshold`."""
    if threshold is not None:
        return Inspector(path, threshold=threshold, **options)
    return _KINDS[read_manifest(Path(path), *(tasks or RUNNABLE)).task](path, **options)
