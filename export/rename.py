"""Giving a model's classes other names. Its graphs and builds stay as they are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from runtime.errors import InputError
from runtime.files import write_whole
from runtime.folder import MANIFEST, ModelFolder, seal


def rename_classes(model: Path, names: Sequence[str]) -> list[str]:
    """`names` has every class in order. Gives the names that they had."""
    manifest, names = ModelFolder(model, "segmenter", "classifier").manifest, [name.strip() for name in names]
    if len({name.casefold() for name in names if name}) != len(names) or len(names) != len(manifest.classes):
        raise InputError(f"give {len(manifest.classes)} different names, in the order of {', '.join(manifest.classes)}")
    write_whole(model / MANIFEST, seal(replace(manifest, classes=names)))
    return manifest.classes
