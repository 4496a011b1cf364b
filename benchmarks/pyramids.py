"""Var-ConSinGAN, by our preset and by its paper's, beside ConSinGAN: one coal surface, one run.

The papers' 2,000 iterations at 250x167 take hours on a CPU, so the picture here is smaller. SSIM needs
`pip install scikit-image`.
"""

from __future__ import annotations

from pathlib import Path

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

PHOTO, CORNER = "coal-gangue/train/images/89.jpg", (270, 370)
SAMPLES = 50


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


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--size", type=int, nargs=2, default=(72, 48))
    options = arguments.parse_args()
    (width, height), (top, left) = options.size, CORNER
    source = read_image(options.data / PHOTO)[top : top + height, left : left + width]
    source = np.atleast_3d(source)[..., :1]
    folder = options.runs / f"pyramids-{width}x{height}"
    write_image(photo := folder / "coal.png", source)
    contenders = {
        "ConSinGAN": GeneratorSettings("consingan", preset="paper"),
        "Var-ConSinGAN, paper": GeneratorSettings(preset="paper"),
        "Var-ConSinGAN, default": GeneratorSettings(),
    }
    jobs = [(photo, folder / f"{one.arch}-{one.preset}", one) for one in contenders.values()]
    edge = np.pad(np.zeros((height - 16, width - 16), bool), 8, constant_values=True)
    table = [("generator", "seconds", "SSIM", "SIFID stem", "SIFID stage 1", "edge diversity", "centre", "ratio")]
    rows = []
    for name, model in zip(contenders, one_thread_each(trained, jobs), strict=True):
        sampler = Sampler.open(model)
        samples = np.stack([sampler.sample({"coal": 1}, seed) for seed in range(SAMPLES)])
        ssim = np.mean([structural_similarity(source[..., 0], sample[..., 0]) for sample in samples])
        varied = samples[..., 0].std(0) / source.std()
        diversity = varied[edge].mean(), varied[~edge].mean(), varied[edge].mean() / varied[~edge].mean()
        table.append(
            (name, sampler.manifest.training["seconds"], ssim, *frechet_distances(source, samples), *diversity)
        )
        rows.append(np.hstack([source, *samples[:6]]))
    write_image(folder / "samples.png", np.vstack(rows))
    show(f"{width}x{height}, 4 stages, one thread each; see {folder / 'samples.png'}", table)


if __name__ == "__main__":
    main()
