"""Opening a model folder as whatever it is."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from runtime import Inspector, Segmenter
from runtime.folder import read_manifest


def open_model(path: str | os.PathLike[str], **options: Any) -> Segmenter | Inspector:
    return (Inspector if read_manifest(Path(path)).task == Inspector.task else Segmenter)(path, **options)
