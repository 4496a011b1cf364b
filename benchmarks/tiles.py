"""The GMM-DCGAN paper's four ELM-LRF experiments on the five kinds of magnetic-tile defect.

By the paper's protocol a surface can be on both sides of a split, and the generator has seen the test pictures. With
surfaces apart, the surfaces are dealt into two halves, and each half has its own generator and is tested on the other.
"""

from __future__ import annotations

import shutil
import time
from pathlib import Path

import numpy as np
import torch

from harness import one_thread_each, parser, show
from runtime.folder import read_manifest
from sdk.training.run import train_model
from train.classification.elm import ElmLrf
from train.classification.trainer import PAPER_C, SIZE, features_of, ridge
from train.datasets.frame_cache import FrameCache
from train.datasets.sorted_pictures import load_sorted
from train.generation.sampler import Sampler
from train.generation.trainer import binarised
from train.settings import GeneratorSettings

CLASSES = ("blowhole", "break", "crack", "fray", "uneven")
EXPERIMENTS = ("real to real", "real to generated", "generated to real", "mixed")


def halves(groups: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A boolean pick of half of each class's groups."""
    first = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        own = rng.permutation(np.unique(groups[labels == label]))
        first |= (labels == label) & np.isin(groups, own[: len(own) // 2])
    return first


def experiments(data: Path, runs: Path, arch: str, half: int | None, count: int) -> np.ndarray:
    """Each run's four accuracies, and the seconds of one fit. `half` is None for the paper's protocol."""
    real = load_sorted(data, CLASSES, SIZE, True, runs)
    labels, frames = real.labels, binarised(real.frames, runs)
    surfaces = np.array([path.name.split("_")[0] for path in real.paths])
    seen = np.ones(len(labels), bool) if half is None else halves(surfaces, labels, np.random.default_rng(0)) == half
    if not (model := runs / f"tiles-{arch}-{half}").exists():
        for path in np.array(real.paths)[seen]:
            (folder := runs / f"{model.name}-data" / path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / path.name)
        train_model(folder.parent, model, GeneratorSettings(arch, classes=CLASSES))
    sampler, results = Sampler.open(model), []
    for run in range(count):
        rng, both = np.random.default_rng([run, half or 0]), FrameCache(frames.shape, runs)
        for index in range(len(frames)):
            both.append(frames[index])
        for index, label in enumerate(labels):
            both.append(sampler.sample({CLASSES[label]: 1}, (run, index)))
        torch.manual_seed(int(rng.integers(2**31)))
        started = time.perf_counter()
        features = features_of(ElmLrf((*SIZE, 1), len(CLASSES), None, False), both)
        each_half = (time.perf_counter() - started) / 2
        truth, is_real = np.r_[labels, labels], np.arange(2 * len(labels)) < len(labels)
        if half is None:
            train, mixed = (
                halves(np.arange(len(truth)), truth + 5 * is_real, rng),
                halves(np.arange(len(truth)), truth, rng),
            )
            splits = (train & is_real, ~train & is_real), (is_real, ~is_real), (~is_real, is_real), (mixed, ~mixed)
        else:  # only real pictures of unseen surfaces test, except where the experiment is about generated ones
            train = np.r_[seen, seen]
            unseen = ~train & is_real
            splits = (
                (train & is_real, unseen),
                (train & is_real, ~train & ~is_real),
                (train & ~is_real, unseen),
                (train, unseen),
            )
        row = []
        for train, test in splits:
            started = time.perf_counter()
            weights = ridge(features[train], torch.from_numpy(truth[train]), len(CLASSES), PAPER_C)
            seconds = each_half + time.perf_counter() - started
            row.append(100 * np.mean((features @ weights).argmax(1).numpy()[test] == truth[test]))
        results.append([*row, seconds, read_manifest(model).training["seconds"]])
    return np.array(results)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--count", type=int, default=30, help="runs of each experiment with GMM-DCGAN")
    arguments.add_argument("--peer-count", type=int, default=5, help="the same with DCGAN and GAN")
    options = arguments.parse_args()
    jobs = [("gmm-dcgan", None, options.count), *(("gmm-dcgan", half, options.count // 2) for half in (0, 1))]
    jobs += [(arch, None, options.peer_count) for arch in ("dcgan", "gan")]
    data = options.data / "magnetic-tile" / "test"
    paper, first, second, dcgan, gan = one_thread_each(experiments, [(data, options.runs, *job) for job in jobs])
    rows = {"GMM-DCGAN": paper, "DCGAN": dcgan, "GAN": gan, "GMM-DCGAN, surfaces apart": np.r_[first, second]}
    table = [("generator", "runs", *EXPERIMENTS, "ELM-LRF fit s", "generator s")]
    for name, own in rows.items():
        table.append((name, len(own), *(f"{column.mean():.2f} ± {column.std():.2f}" for column in own.T)))
    show("Accuracy in %, one thread each; always answering the commonest class scores 29.3", table)


if __name__ == "__main__":
    main()
