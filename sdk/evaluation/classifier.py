"""A classifier's accuracy, on a folder for each class."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from runtime import Classifier, InputError
from sdk.page import Section, Table, text_table, write_page
from train.metrics import Confusion
from train.readers.class_folders import find_classes
from train.readers.generated import only_real
from train.readers.images import read_image
from train.readers.parallel import read_all, refuse


def evaluate_classifier(
    model: Classifier, data: Path, split: str | None = None, report: Path | None = None
) -> tuple[dict[str, Any], list[str]]:
    found = find_classes(data, (split,) if split else ("val", "test", "", "train"))
    known = {
        path: model.classes.index(name) for name, paths in found.items() if name in model.classes for path in paths
    }
    if not known:
        raise InputError(f"{data}: has {', '.join(found)}, and the model's classes are {', '.join(model.classes)}")
    problems: list[str] = []
    paths = tqdm(only_real(list(known), data), unit="picture", leave=False, disable=None)
    pairs = [(known[path], index) for path, index in read_all(lambda p: model(read_image(p)).index, paths, problems)]
    refuse(problems)
    confusion = Confusion(len(model.classes)).add(*np.array(pairs, np.uint8).T)
    counts = confusion.counts
    figures: dict[str, Any] = {
        "accuracy": confusion.pixel_accuracy,
        "pictures": len(pairs),
        "unjudged": int(counts[:, -1].sum()),
        "folders_left_out": [name for name in found if name not in model.classes],
        "backend": model.backend,
        "precision": model.precision,
    }
    summary: Table = [list(figures), list(figures.values())]
    rows = ((name, *row) for name, row in zip(model.classes, counts.tolist(), strict=True))
    matrix: Table = [("is / taken for", *model.classes, "unknown"), *rows]
    if report:
        sections = [Section("Summary", table=summary), Section("Confusion", table=matrix)]
        write_page(report / "report.html", f"{model.folder.path.name} on {data.name}", sections)
    return figures | {"confusion": counts.tolist()}, [*text_table(summary), "", *text_table(matrix)]
