"""How near a few labelled photos and a teacher come to labelling them all, on coal-gangue.

Every eighth training photo keeps its labels. `accurate` learns from those, labels the others, and teaches `fast`.
"""

from __future__ import annotations

import shutil
from pathlib import Path

from harness import parser, show
from runtime import Segmenter
from runtime.media.images import find_files
from sdk.evaluation.segmenter import evaluate_segmenter
from sdk.training.run import train_model
from train.settings import SegmenterSettings

_EVERY = 8


def split(train: Path, labelled: Path, unlabelled: Path) -> None:
    for folder in (labelled / "images", labelled / "masks", unlabelled):
        folder.mkdir(parents=True, exist_ok=True)
    for number, photo in enumerate(find_files(train / "images")):
        if number % _EVERY:
            shutil.copyfile(photo, unlabelled / photo.name)
        else:
            shutil.copyfile(photo, labelled / "images" / photo.name)
            shutil.copyfile(train / "masks" / f"{photo.stem}.png", labelled / "masks" / f"{photo.stem}.png")


def main() -> None:
    options = parser(__doc__).parse_args()
    data, few, rest = options.data / "coal-gangue", options.runs / "few-labelled", options.runs / "few-unlabelled"
    split(data / "train", few, rest)
    runs = {
        "coal-gangue-fast-10min-seed0": (data, SegmenterSettings()),
        "few-accurate": (few, SegmenterSettings("accurate")),
        "few-taught": (few, SegmenterSettings(teacher=options.runs / "few-accurate", footage=rest)),
    }
    rows = [("model", "labelled photos", "val mIoU")]
    for name, (photos, settings) in runs.items():
        if not (options.runs / name).exists():
            train_model(photos, options.runs / name, settings)
        with Segmenter(options.runs / name, "cpu") as model:
            record = model.manifest.training
            rows.append((name, record["photos"] + record["held_out"], evaluate_segmenter(model, data)[0]["miou"]))
    show("coal-gangue", rows)


if __name__ == "__main__":
    main()
