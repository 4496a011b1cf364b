"""Opening a model folder as whatever it is."""

from __future__ import annotations

import os
from typing import Any

from runtime import Inspector, Segmenter
from runtime.folder import ModelFolder


def open_model(path: str | os.PathLike[str], **options: Any) -> Segmenter | Inspector:
    return (Inspector if ModelFolder(path).manifest.task == Inspector.task else Segmenter)(path, **options)
