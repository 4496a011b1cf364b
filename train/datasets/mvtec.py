"""The MVTec layout: train/good, test/good, test/<fault> and ground_truth/<fault>."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from runtime.errors import InputError
from runtime.media.generated import only_real
from runtime.media.images import IMAGE_SUFFIXES, find_files
from runtime.media.video import VIDEO_SUFFIXES

_NORMAL = ("good", "normal", "ok")
_NEVER_NORMAL = ("test", "ground_truth", "masks", "bad", "ng", "defect", "defects", "faults", "anomaly", "abnormal")


@dataclass(frozen=True)
class Case:
    path: Path
    kind: str
    mask: Path | None = None

    @property
    def is_anomaly(self) -> bool:
        return self.kind.casefold() not in _NORMAL


def _child(folder: Path, *names: str) -> Path | None:
    children = sorted(folder.iterdir()) if folder.is_dir() else []
    return next((child for child in children if child.is_dir() and child.name.casefold() in names), None)


def _below(folder: Path, *names: str) -> list[Path]:
    """The folders with one of these names, at any depth, that hold pictures or videos."""
    files = find_files(folder, IMAGE_SUFFIXES | VIDEO_SUFFIXES) if folder.is_dir() else []
    parents = {parent for path in {path.parent for path in files} for parent in (path, *path.parents)}
    return sorted(parent for parent in parents if folder in parent.parents and parent.name.casefold() in names)


def _data_set_within(data: Path) -> Path:
    """`data`, unless the layout lies deeper. Read as plain frames, its faults and masks would be learnt as normal."""
    if _child(data, "train", *_NORMAL):
        return data
    found = {path.parent for path in _below(data, "train")} or {path.parent for path in _below(data, *_NORMAL)}
    if len(found) > 1:
        listed = ", ".join(str(path) for path in sorted(found)[:4])
        raise InputError(f"{data}: holds {len(found)} data sets ({listed}); give one of them")
    root = found.pop() if found else data
    if root != data and root.name.casefold() in _NEVER_NORMAL:
        raise InputError(f"{data}: has no train/good folder of normal frames")
    return root


def training_sources(data: Path) -> tuple[Path, list[Path]]:
    """Where the normal frames are, and the pictures of faults beside them. test/ is never read."""
    data = _data_set_within(data)
    root = _child(data, "train") or data
    normal = _child(root, *_NORMAL)
    if normal is None:
        if strays := _below(root, *_NEVER_NORMAL):
            raise InputError(
                f"{strays[0]}: would be learnt as normal; give the folder that holds only normal frames, "
                "or put those in train/good"
            )
        return root, []
    others = [child for child in sorted(root.iterdir()) if child.is_dir() and child != normal]
    excluded = ("test", "val", "ground_truth", "masks")
    return normal, [path for child in others if child.name.casefold() not in excluded for path in find_files(child)]


def scoring_cases(data: Path) -> list[Case]:
    """Each picture's kind is the name of its folder. Pictures in no folder are normal."""
    if not data.is_dir():
        raise InputError(f"{data}: no such folder")
    root = _child(data, "test") or data
    truth = _child(root, "ground_truth") or _child(root.resolve().parent, "ground_truth")
    masks = {(p.parent.name, p.stem.removesuffix("_mask")): p for p in (find_files(truth) if truth else [])}
    cases = []
    for path in only_real(find_files(root), root):
        kind = path.relative_to(root).parts[0] if path.parent != root else "good"
        if kind.casefold() not in ("ground_truth", "train"):
            cases.append(Case(path, kind, masks.get((kind, path.stem))))
    if not cases:
        raise InputError(f"{root}: holds no pictures; expected good/ beside a folder for each kind of fault")
    return cases
