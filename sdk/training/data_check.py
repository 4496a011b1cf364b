"""Everything that is wrong with a labelled data set, at once."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from runtime.errors import InputError
from runtime.media.footage import subsample
from runtime.media.images import encode_image
from runtime.media.overlays import mask_tile
from runtime.media.parallel import read_all
from runtime.media.sheets import caption, sheet, tile
from runtime.output_folder import OutputFolder
from train.datasets.class_choice import decide_classes
from train.datasets.classes import Classes
from train.datasets.discovery import find_photos
from train.datasets.duplicates import alike
from train.datasets.photos import Photo
from train.datasets.survey import Survey, survey_photos
from train.settings import SegmenterSettings

_SHEET_PHOTOS = 48


def check_data(data: Path, sheet_path: Path, settings: SegmenterSettings) -> tuple[dict[str, Any], list[str]]:
    """The figures, and the same as lines of text."""
    found = find_photos(data)
    survey = survey_photos(found.photos, found.problems)
    splits = Counter(photo.split or "no split" for photo in survey.photos)
    lines = [
        f"{len(survey.photos)} usable photos: " + ", ".join(f"{count} in {name}" for name, count in splits.items())
    ]
    classes, shares = None, {}
    if survey.photos:
        try:
            given = list(settings.classes) or found.class_list()
            classes = decide_classes(survey.counts, given, settings.ignore, settings.unlabelled)
            shares = {name: classes.share(index, survey.counts) for index, name in enumerate(classes.names)}
            lines += ["Classes:", *classes.describe(survey.counts)]
        except InputError as error:
            found.problems.append(str(error))
        _draw_sheet(survey.photos, classes, sheet_path)
        lines.append(f"Contact sheet: {sheet_path}")
    twins = _twins_across_splits(survey)
    found.notes += [f"{first}: nearly the same as {second}, which is in another split" for first, second in twins]
    found.notes += [f"class {name} has no pixels" for name, share in shares.items() if not share]
    lines += [f"Note: {note}" for note in found.notes] + [f"Problem: {problem}" for problem in found.problems]
    figures = {"passed": not found.problems, "photos": len(survey.photos), "splits": splits, "class_shares": shares}
    return figures | {"near_duplicates": twins, "problems": found.problems, "notes": found.notes}, lines


def _twins_across_splits(survey: Survey) -> list[tuple[Path, Path]]:
    """For each photo of a scoring split, the first photo of another split that shows the same."""
    splits = np.array([photo.split for photo in survey.photos])
    thumbnails, twins = np.array(survey.thumbnails, np.float32), []
    for split, others in (("val", ("train", "")), ("test", ("train", "", "val"))):
        rows, columns = np.flatnonzero(splits == split), np.flatnonzero(np.isin(splits, others))
        if not len(rows):
            continue
        candidates = thumbnails[columns]
        for batch in np.array_split(rows, 1 + len(rows) // 256):
            for row, matches in zip(batch, alike(candidates, thumbnails[batch].T).T, strict=True):
                if matches.any():
                    twins.append((survey.photos[row].path, survey.photos[columns[matches.argmax()]].path))
    return twins


def _draw_sheet(photos: list[Photo], classes: Classes | None, path: Path) -> None:
    def draw(photo: Photo) -> np.ndarray:
        image, annotation = photo.read()
        if classes is None:
            return caption(tile(image), photo.path.name)
        return mask_tile(image, classes.indices(annotation, photo.label_path), classes.colours, photo.path.name)

    chosen = [photos[index] for index in subsample(np.arange(len(photos)), _SHEET_PHOTOS)]
    content = encode_image(path, sheet([picture for _, picture in read_all(draw, chosen, [])], 6))
    OutputFolder(path.parent, "choose another name with --sheet").write(path.name, content)
