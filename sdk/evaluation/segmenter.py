"""A segmenter's accuracy, at the photos' own size."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from runtime import UNKNOWN, InputError, Segmenter
from runtime.media.generated import only_real
from runtime.media.overlays import mask_tile
from runtime.media.parallel import read_all, refuse
from runtime.media.sheets import sheet
from runtime.metrics import Confusion, boundary_error
from sdk.evaluation.overlap import TrainingOverlap
from sdk.reports.identity import identity
from sdk.reports.render import Heading, Section, Table, text_table, write_report
from train.augment.conditions import CONDITIONS
from train.datasets.annotation import label_key
from train.datasets.class_choice import decide_classes
from train.datasets.classes import Classes, LabelCounts
from train.datasets.discovery import find_photos
from train.datasets.photos import Photo, PhotoSet

CONDITION_STRENGTH = 0.8
_WORST = 8
_IN_WORDS = {
    "miou": "Mean overlap of answer and label (mIoU)",
    "pixel_accuracy": "Share of the pixels that are right",
    "boundary_error_px": "Mean error of a boundary, in pixels",
}


@dataclass(frozen=True)
class Scores:
    confusion: Confusion
    conditions: dict[str, Confusion]
    frames: list[tuple[Photo, float, float]]  # mIoU and boundary error
    unjudged: int


def score_photos(
    segment: Callable[[np.ndarray], np.ndarray], photos: list[Photo], classes: Classes, conditions: bool
) -> Scores:
    """`segment` gives a frame's mask. A photo gets the same simulated dust, glare and so on in every run."""
    count, changes = len(classes.names), CONDITIONS if conditions else {}

    def score(photo: Photo) -> tuple[list[Confusion], float]:
        image, annotation = photo.read()
        truth, mask = classes.indices(annotation, photo.label_path), segment(image)
        confusions = [Confusion(count).add(truth, mask)]
        for change in changes.values():
            rng = np.random.default_rng(zlib.crc32(photo.path.name.encode(errors="replace")))
            confusions.append(
                Confusion(count).add(truth, segment(change(np.atleast_3d(image), rng, CONDITION_STRENGTH)))
            )
        return confusions, boundary_error(truth, mask)

    totals, frames, unjudged = [Confusion(count) for _ in range(1 + len(changes))], [], 0
    problems: list[str] = []
    for photo, (confusions, error) in read_all(score, tqdm(photos, unit="photo", leave=False, disable=None), problems):
        for total, confusion in zip(totals, confusions, strict=True):
            total.counts += confusion.counts
        frames.append((photo, confusions[0].miou, error))
        unjudged += bool(confusions[0].counts[:, -1].any())
    refuse(problems)
    return Scores(totals[0], dict(zip(changes, totals[1:], strict=True)), frames, unjudged)


def evaluate_segmenter(
    model: Segmenter, data: Path, split: str | None = None, report: Path | None = None
) -> tuple[dict[str, Any], list[str]]:
    found = find_photos(data)
    refuse(found.problems)
    photos = found.of(split) if split else found.of("val", "test", "", "train")
    if not photos:
        raise InputError(f"{data}: has no {split} split")
    real = set(only_real([photo.path for photo in photos], data))
    photos = [photo for photo in photos if photo.path in real]
    classes = _classes(model, found, photos)
    overlap = TrainingOverlap(model)
    scores = score_photos(lambda frame: model(overlap.see(frame)).mask, photos, classes, conditions=report is not None)
    confusion = scores.confusion
    errors = [error for *_, error in scores.frames if not math.isnan(error)]
    worst = sorted(scores.frames, key=lambda frame: np.nan_to_num(frame[1], nan=1))[:_WORST]
    figures = {
        "miou": confusion.miou,
        "pixel_accuracy": confusion.pixel_accuracy,
        "boundary_error_px": float(np.mean(errors)) if errors else math.nan,
        "photos": len(photos),
        "unjudged": scores.unjudged,
        "split": photos[0].split or "all",
        "includes_training_pictures": overlap.found,
        "backend": model.backend,
        "precision": model.precision,
    }
    length = f"{len(photos)} photos of {data.absolute()} ({figures['split']})"
    heading = Heading(
        "Evaluation of a segmenter", [*_verdict(scores, classes), *overlap.lines], identity(model, length)
    )
    summary: Table = [("figure", "value"), *((words, figures[key]) for key, words in _IN_WORDS.items())]
    by_class: Table = [("class", "IoU"), *zip(classes.names, confusion.iou.tolist(), strict=True)]
    figures |= {"iou": dict(by_class[1:]), "confusion": confusion.counts.tolist()}  # type: ignore[arg-type]
    figures["worst"] = [photo.path for photo, *_ in worst]
    if report:
        figures["conditions"] = {name: changed.miou for name, changed in scores.conditions.items()}
        pictures = sheet([one for photo, miou, _ in worst for one in _side_by_side(model, classes, photo, miou)], 4)
        sections = [Section("Summary", table=summary), Section("By class", table=by_class)]
        sections += _details(scores, classes)
        sections.append(Section("Worst photos", "The labels, then the model's answer.", picture=pictures))
        write_report(report, heading, sections, worst=pictures)
    return figures, [*heading.lines, *text_table(summary), "", *text_table(by_class)]


def _verdict(scores: Scores, classes: Classes) -> list[str]:
    confusion = scores.confusion
    worst = int(np.nan_to_num(confusion.iou, nan=np.inf).argmin())
    lines = [
        f"{confusion.pixel_accuracy:.1%} of the pixels get the right class, and a class's outline overlaps its label "
        f"by {confusion.miou:.1%} on average.",
        f"The weakest class is {classes.names[worst]}, at {confusion.iou[worst]:.1%}.",
    ]
    unjudged = f"{scores.unjudged} of {len(scores.frames)} photos could not be judged, and count as wrong."
    return [*lines, unjudged] if scores.unjudged else lines


def _classes(model: Segmenter, found: PhotoSet, photos: list[Photo]) -> Classes:
    """A data set that names the model's classes in another order is read by its own names."""
    known, listed = Classes.of_model(model.manifest), [line for line in found.class_list() if line.strip()]
    places = {label_key(name): index for index, name in enumerate(known.names)}
    names = [label_key(line.partition("=")[0]) for line in listed]
    same = names == list(places) and not any("=" in line for line in listed)
    if not listed or same or not set(names) <= set(places):
        return known
    counts = LabelCounts()
    for photo, (_, annotation) in read_all(Photo.read, photos, []):
        counts.add(annotation, photo.label_path)
    return decide_classes(counts, listed, unlabelled="ignore").in_order_of(known) or known


def _details(scores: Scores, classes: Classes) -> list[Section]:
    counts = scores.confusion.counts
    shares = (counts / np.maximum(counts.sum(1, keepdims=True), 1)).tolist()
    matrix = [("", *classes.names, "unknown"), *((name, *row) for name, row in zip(classes.names, shares, strict=True))]
    conditions = [
        (name.replace("_", " "), changed.miou, changed.pixel_accuracy, scores.confusion.miou - changed.miou)
        for name, changed in scores.conditions.items()
    ]
    return [
        Section("Confusion", "Each row is a labelled class, and shows what its pixels were taken for.", matrix),
        Section(
            "Mine conditions",
            f"Simulated on the same photos, at strength {CONDITION_STRENGTH}. Unknown ({UNKNOWN}) counts as wrong.",
            [("condition", "mIoU", "pixel accuracy", "mIoU lost"), *conditions],
        ),
    ]


def _side_by_side(model: Segmenter, classes: Classes, photo: Photo, miou: float) -> list[np.ndarray]:
    image, annotation = photo.read()
    truth = mask_tile(image, classes.indices(annotation, photo.label_path), classes.colours, photo.path.name)
    return [truth, mask_tile(image, model(image).mask, classes.colours, f"mIoU {miou:.2f}")]
