"""Do composed scenes help a segmenter that has few labelled photos? Coal-gangue, equal training time.

Each seed has its own photos, evenly spread over the training set. Generators see only those photos.
"""

from __future__ import annotations

import shutil
from pathlib import Path

import numpy as np

from harness import one_thread_each, parser, show
from runtime import Segmenter
from sdk.evaluation.segmenter import evaluate_segmenter
from sdk.training.run import train_model
from train.datasets.discovery import find_photos
from train.settings import GeneratorSettings, SegmenterSettings

ARMS = {"none": "ordinary augmentation", "real": "real textures", "generated": "generated textures"}


def scores(data: Path, folder: Path, count: int, seed: int, minutes: float) -> list[float]:
    photos = find_photos(data).of("train")
    step = len(photos) // count
    for photo in photos[(2 * seed + 1) * step // 6 % step :: step][:count]:
        for kind, path in (("images", photo.path), ("masks", photo.label_path)):
            (folder / "data" / kind).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / "data" / kind / path.name)
    if not (generator := folder / "generator").exists():
        train_model(folder / "data", generator, GeneratorSettings(minutes=minutes, seed=seed))
    mious = []
    for arm in ARMS:
        if not (model := folder / arm).exists():
            mix = str(generator) if arm == "generated" else arm
            train_model(folder / "data", model, SegmenterSettings(minutes=minutes, seed=seed, mix=mix))
        with Segmenter(model, "cpu", threads=1) as segmenter:
            mious.append(evaluate_segmenter(segmenter, data, "val")[0]["miou"])
    return mious


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--minutes", type=float, default=1.5, help="for each segmenter, and for each generator")
    options = arguments.parse_args()
    cases = [(count, seed) for count in (10, 40) for seed in range(3)]
    data = options.data / "coal-gangue"
    jobs = [
        (data, options.runs / f"scenes-{options.minutes:g}min-{n}-{seed}", n, seed, options.minutes)
        for n, seed in cases
    ]
    table = [("photos", "training", "mIoU", "by seed", "gain")]
    for count, mious in zip((10, 40), np.reshape(one_thread_each(scores, jobs), (2, 3, -1)), strict=True):
        for name, own in zip(ARMS.values(), mious.T, strict=True):
            table.append((count, name, own.mean(), " ".join(f"{v:.3f}" for v in own), own.mean() - mious[:, 0].mean()))
    show(f"coal-gangue val after {options.minutes:g} minutes on one thread", table)


if __name__ == "__main__":
    main()
