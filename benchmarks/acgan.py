"""The default ACGAN on four surfaces of coal-gangue: its grid, diversity, classes and blends.

It is the whole command, a pyramid for each photo and then the ACGAN. It needs scikit-learn and scikit-image.
"""

from __future__ import annotations

from itertools import cycle, pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import timm
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from harness import one_thread_each, parser, show
from pyramids import surface
from runtime.frames import prepare
from runtime.media.images import write_image
from sdk.training.run import train_model
from train.generation import trainer
from train.generation.pixels import to_signal
from train.generation.sampler import Sampler
from train.settings import GeneratorSettings

# As in pyramids.py.
SURFACES = {
    "banded": ("13.jpg", 185, 310, 1),
    "bright-coal": ("89.jpg", 270, 300, 1),
    "dull-coal": ("16.jpg", 190, 300, 1),
    "gangue": ("80.jpg", 245, 360, 1),
}
SIZE, SAMPLES, BLEND_STEPS = (200, 140), 100, 10


@torch.no_grad()
def features(pictures: np.ndarray) -> np.ndarray:
    """The mean of each channel of ResNet-18's first two stages."""
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=(1, 2)).eval()
    maps = network(to_signal(pictures).expand(-1, 3, -1, -1) * 2.2 + 0.2)
    return torch.cat([one.mean((2, 3)) for one in maps], 1).numpy()


def real_crops(photo: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """In the shapes that the ACGAN learns."""
    crops = np.empty((SAMPLES, side, side, 1), np.uint8)
    shapes = cycle(trainer.TRANSFER_SHAPES)
    for crop in crops:
        width, height = (round(share * side) for share in next(shapes))
        top, left = rng.integers(np.subtract(photo.shape[:2], (height - 1, width - 1)))
        prepare(photo[top : top + height, left : left + width], crop)
    return crops


def grid(pictures: np.ndarray) -> float:
    """How far the power at the periods 2, 4 and 8 stands above its neighbours', at worst; about 1 for no grid."""
    pixels = pictures[..., 0] - pictures.mean((1, 2))[:, :1, None]
    side = pixels.shape[1]
    power = np.square(np.abs(np.fft.fft2(pixels * np.outer(*[np.hanning(side)] * 2)))).mean(0)
    ratios = []
    for step in (side // 2, side // 4, side // 8):
        for row, column in ((0, step), (step, 0), (step, step)):
            around = [power[row + 2 * down, column + 2 * across] for down in (-1, 0, 1) for across in (-1, 0, 1)]
            ratios.append(power[row, column] / np.median(around))
    return float(max(ratios))


def blend(sampler: Sampler, first: str, second: str, seed: int) -> np.ndarray:
    shares = np.linspace(0, 1, BLEND_STEPS + 1)
    return np.stack([sampler.sample({first: 1 - share, second: share}, seed) for share in shares])


def largest_step(pictures: np.ndarray) -> float:
    """As a share of the whole way."""
    steps = np.linalg.norm(np.diff(pictures.reshape(len(pictures), -1).astype(float), axis=0), axis=1)
    return float(steps.max() / steps.sum())


def train(photos: Path, model: Path) -> None:
    """Also keeps the pyramids' samples that it learnt from, class by class, which the command throws away."""
    learnt, sample = [], trainer.transfer_sample

    def keeping(*arguments: object) -> np.ndarray:
        learnt.append(sample(*arguments))
        return learnt[-1]

    if not model.exists():
        with patch.object(trainer, "transfer_sample", keeping):
            train_model(photos, model, GeneratorSettings("acgan"))
        np.save(model.with_suffix(".npy"), learnt)


def report(model: Path, photos: dict[str, np.ndarray], sheet: Path) -> None:
    sampler, rng = Sampler.open(model), np.random.default_rng(0)
    side, rows = sampler.manifest.width, []
    learnt = dict(zip(sampler.classes, np.split(np.load(model.with_suffix(".npy")), len(photos)), strict=True))
    real = {name: real_crops(photo, side, rng) for name, photo in photos.items()}
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    classifier.fit(features(np.concatenate(list(real.values()))), np.repeat(list(real), SAMPLES))
    table = [("class", "grid", "real crops' grid", "pixel diversity", "feature diversity", "right class")]
    for name in photos:
        made = np.stack([sampler.sample({name: 1}, seed) for seed in range(SAMPLES)])
        taught = learnt[name]
        diversity = [view(made).std(0).mean() / view(taught).std(0).mean() for view in (np.asarray, features)]
        right = np.mean(classifier.predict(features(made)) == name)
        table.append((name, grid(made), grid(real[name]), *diversity, right))
        rows.append(np.hstack([*real[name][:2], *taught[:2], *made[: BLEND_STEPS - 3]]))
    show(f"Diversity is against the pyramids' samples; see {sheet}", table)
    table = [("blend", f"largest of {BLEND_STEPS} steps")]
    for first, second in pairwise(photos):
        table.append((f"{first} to {second}", max(largest_step(blend(sampler, first, second, n)) for n in range(10))))
        rows.append(np.hstack(blend(sampler, first, second, 0)))
    show("The worst of 10 seeds", table)
    write_image(sheet, np.vstack(rows))


def main() -> None:
    options = parser(__doc__).parse_args()
    folder = options.runs / "acgan"
    photos = {name: surface(options.data, place, SIZE) for name, place in SURFACES.items()}
    for name, photo in photos.items():
        write_image(folder / "photos" / f"{name}.png", photo)
    one_thread_each(train, [(folder / "photos", folder / "model")])
    report(folder / "model", photos, folder / "samples.png")


if __name__ == "__main__":
    main()
