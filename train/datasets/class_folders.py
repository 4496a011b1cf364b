"""Pictures sorted into a folder for each class."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from runtime.errors import InputError
from runtime.media.images import find_files
from train.datasets.photos import split_of


def find_classes(data: Path, splits: Sequence[str], wanted: Sequence[str] = ()) -> dict[str, list[Path]]:
    """The pictures by class, in the first of `splits` that there is; "" stands for pictures in no split.

    Pictures in no class folder count only when there is no such folder, as one class named after `data`.
    """
    if not data.is_dir():
        raise InputError(f"{data}: no such folder")
    found: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path in find_files(data):
        folders = path.relative_to(data).parts[:-1]
        split = split_of(folders[:1])
        name = next(iter(folders[bool(split) :]), "")
        if name.casefold() != "ground_truth":
            found[split][name].append(path)
    classes = next((found[split] for split in splits if split in found), None)
    if not classes:
        where = " or ".join(f"{split}/" for split in splits if split)
        raise InputError(f"{data}: holds no pictures; expected a folder for each class, here or in {where}")
    loose = classes.pop("", [])
    if missing := [name for name in wanted if name not in classes]:
        raise InputError(f"{data}: has no folder {missing[0]}; it has {', '.join(classes) or 'none'}")
    return {name: classes[name] for name in wanted or classes} or {data.resolve().name: loose}
