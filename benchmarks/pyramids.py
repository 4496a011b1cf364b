"""Var-ConSinGAN, by our preset and by its paper's, beside ConSinGAN, on three surfaces.

The papers' 2,000 iterations at 250x167 take hours on a CPU, so the pictures here are smaller. SSIM needs
`pip install scikit-image`.
"""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from skimage.metrics import structural_similarity

from harness import one_thread_each, parser, show
from runtime.media.images import read_image, write_image
from sdk.training.run import train_model
from train.generation.pixels import to_signal
from train.generation.sampler import Sampler
from train.settings import GeneratorSettings

# A photo of coal-gangue's train split, the crop's top and left, and how many times it is shrunk.
SURFACES = {"coal": ("89.jpg", 270, 370, 1), "banded": ("13.jpg", 215, 400, 2), "gangue": ("80.jpg", 270, 370, 2)}
CONTENDERS = {
    "consingan": GeneratorSettings("consingan", preset="paper"),
    "paper": GeneratorSettings(preset="paper"),
    "default": GeneratorSettings(),
}
SAMPLES = 50
HEADING = "surface", "generator", "seconds", "SSIM", "SIFID stem", "SIFID stage 1", "edge diversity", "centre"


def trained(photo: Path, model: Path, settings: GeneratorSettings) -> Path:
    if not model.exists():
        train_model(photo, model, settings)
    return model


def frechet_distances(source: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """The single-image Fréchet distance at ResNet-18's stem and first stage, as a mean over the samples."""
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=(0, 1)).eval()

    @torch.no_grad()
    def moments(picture: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        maps = network(to_signal(picture[None]).expand(-1, 3, -1, -1) * 2.2 + 0.2)  # ImageNet's mean and spread
        cells = [one[0].flatten(1).double().numpy() for one in maps]
        return [(one.mean(1), np.cov(one)) for one in cells]

    def distance(first: tuple[np.ndarray, np.ndarray], second: tuple[np.ndarray, np.ndarray]) -> float:
        overlap = np.sqrt(np.abs(np.linalg.eigvals(first[1] @ second[1]))).sum()
        return float(np.square(first[0] - second[0]).sum() + np.trace(first[1] + second[1]) - 2 * overlap)

    real = moments(source)
    return np.mean([list(map(distance, real, moments(sample))) for sample in samples], 0)


def surface(data: Path, place: tuple[str, int, int, int], size: tuple[int, int]) -> np.ndarray:
    name, top, left, shrink = place
    photo = np.atleast_3d(read_image(data / "coal-gangue" / "train" / "images" / name))[..., 0]
    crop = photo[top : top + shrink * size[1], left : left + shrink * size[0]]
    return cv2.resize(crop, size, interpolation=cv2.INTER_AREA)[..., None]


def measure(model: Path, source: np.ndarray) -> tuple[tuple[float, ...], np.ndarray]:
    """The figures of `HEADING`, and a row of samples."""
    sampler = Sampler.open(model)
    samples = np.stack([sampler.sample({sampler.classes[0]: 1}, seed) for seed in range(SAMPLES)])
    ssim = np.mean([structural_similarity(source[..., 0], sample[..., 0]) for sample in samples])
    edge = np.pad(np.zeros(np.subtract(source.shape[:2], 16), bool), 8, constant_values=True)
    varied = samples[..., 0].std(0) / source.std()
    figures = ssim, *frechet_distances(source, samples), varied[edge].mean(), varied[~edge].mean()
    return (sampler.manifest.training["seconds"], *figures), np.hstack([source, *samples[:6]])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--size", type=int, nargs=2, default=(72, 48))
    arguments.add_argument("--surfaces", nargs="+", choices=SURFACES, default=list(SURFACES))
    arguments.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    options = arguments.parse_args()
    folder = options.runs / "pyramids-{}x{}".format(*options.size)
    sources = {name: surface(options.data, SURFACES[name], options.size) for name in options.surfaces}
    for name, source in sources.items():
        write_image(folder / f"{name}.png", source)
    pairs = [(name, contender) for name in sources for contender in options.contenders]
    jobs = [(folder / f"{name}.png", folder / f"{name}-{one}", CONTENDERS[one]) for name, one in pairs]
    table, rows = [HEADING], []
    for (name, contender), model in zip(pairs, one_thread_each(trained, jobs), strict=True):
        figures, row = measure(model, sources[name])
        table.append((name, contender, *figures))
        rows.append(row)
    write_image(folder / "samples.png", np.vstack(rows))
    show(f"4 stages, one thread each; see {folder / 'samples.png'}", table)


if __name__ == "__main__":
    main()
