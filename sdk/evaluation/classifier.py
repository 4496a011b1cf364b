"""A classifier's accuracy, on a folder for each class."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from runtime import Classifier, InputError
from runtime.media.generated import only_real
from runtime.media.images import read_image
from runtime.media.parallel import read_all, refuse
from runtime.metrics import Confusion
from sdk.evaluation.overlap import TrainingOverlap
from sdk.reports.identity import identity
from sdk.reports.render import Heading, Section, Table, text_table, write_report
from train.datasets.class_folders import find_classes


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
    overlap = TrainingOverlap(model)
    paths = tqdm(only_real(list(known), data), unit="picture", leave=False, disable=None)
    answers = read_all(lambda path: model(overlap.see(read_image(path))).index, paths, problems)
    pairs = [(known[path], index) for path, index in answers]
    refuse(problems)
    confusion = Confusion(len(model.classes)).add(*np.array(pairs, np.uint8).T)
    counts = confusion.counts
    figures: dict[str, Any] = {
        "accuracy": confusion.pixel_accuracy,
        "pictures": len(pairs),
        "includes_training_pictures": overlap.found,
        "unjudged": int(counts[:, -1].sum()),
        "folders_left_out": [name for name in found if name not in model.classes],
        "backend": model.backend,
        "precision": model.precision,
    }
    right, left_out = int(np.trace(counts)), ", ".join(figures["folders_left_out"])
    verdict = [f"{right} of {len(pairs)} pictures ({figures['accuracy']:.1%}) get the right class.", *overlap.lines]
    verdict += [f"{figures['unjudged']} could not be judged, and count as wrong."] if figures["unjudged"] else []
    verdict += [f"These folders are no class of the model, and are left out: {left_out}."] if left_out else []
    heading = Heading(
        "Evaluation of a classifier", verdict, identity(model, f"{len(pairs)} pictures of {data.absolute()}")
    )
    rows = ((name, *row) for name, row in zip(model.classes, counts.tolist(), strict=True))
    matrix: Table = [("is / taken for", *model.classes, "unknown"), *rows]
    if report:
        write_report(report, heading, [Section("Confusion", table=matrix)])
    return figures | {"confusion": counts.tolist()}, [*heading.lines, *text_table(matrix)]
