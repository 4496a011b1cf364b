"""From a folder for each class to a fitted ELM-LRF."""

from __future__ import annotations

import time
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor
from torch.nn import functional

from runtime.errors import InputError
from runtime.folder import WEIGHTS, Manifest
from runtime.media.footage import subsample
from runtime.media.generated import is_generated
from runtime.visibility import Visibility
from train.augment.scene import scene_variants
from train.classification.elm import ElmLrf
from train.datasets.duplicates import group_pictures, hold_out
from train.datasets.frame_cache import FrameCache
from train.datasets.sorted_pictures import SortedPictures, load_sorted
from train.engine.checkpoint import snapshot
from train.engine.loop import TrainingRun
from train.engine.result import SAMPLE_FRAMES, TrainingResult
from train.settings import ClassifierSettings

SIZE = 64, 64
PAPER_C = 1e-4
# The default picks its pooling grid and its C on held-out pictures.
_CELLS, _CS = (1, 2, 4), (0.003, 0.03, 0.3, 3)
_MOST_FEATURE_BYTES = 4e9


def features_of(network: ElmLrf, frames: FrameCache) -> Tensor:
    features = torch.empty(len(frames), network.readout.in_features)
    for batch in torch.arange(len(frames)).split(4):  # few enough to stay in the CPU's cache
        features[batch[0] : batch[-1] + 1] = network.features(torch.from_numpy(frames.stack(batch.tolist())))
    return features


def ridge(features: Tensor, labels: Tensor, classes: int, c: float) -> Tensor:
    """The features x classes weights of the read-out, by whichever of the two closed forms is smaller."""
    targets, dual = functional.one_hot(labels, classes).float(), len(features) < features.shape[1]
    rows = (features if dual else features.T).numpy()
    gram = torch.from_numpy(rows @ rows.T).double()  # NumPy computes only one half of a symmetric product
    gram.diagonal().add_(1 / c)
    solved = torch.linalg.solve(gram, (targets if dual else features.T @ targets).double()).float()
    return features.T @ solved if dual else solved


def _fit(network: ElmLrf, features: Tensor, labels: Tensor, c: float) -> None:
    classes = network.readout.out_features
    if network.cells:
        mean, spread = features.mean(0), features.std(0, correction=0)
        spread += 0.05 * spread.mean() + 1e-6
        weights = ridge((features - mean) / spread, labels, classes, c) / spread[:, None]
        bias = labels.bincount(minlength=classes) / len(labels) - mean @ weights
    else:
        weights, bias = ridge(features, labels, classes, c), torch.zeros(classes)
    network.readout.load_state_dict({"weight": weights.T, "bias": bias})


def _held_out(found: SortedPictures, data: Path) -> tuple[np.ndarray, np.ndarray]:
    """Which pictures are real, and a fifth of each class's real ones, with those that show one thing kept together."""
    real, held_out = np.array([not is_generated(path) for path in found.paths]), np.zeros(len(found.paths), bool)
    for label in range(len(found.classes)):
        if len(members := np.flatnonzero(real & (found.labels == label))) > 1:
            groups = group_pictures([found.paths[index] for index in members], (found.frames[i] for i in members))
            held_out[members] = hold_out(groups, 0.2)
    if not held_out.any():
        raise InputError(f"{data}: a class needs 2 real pictures at least, since generated ones never check a model")
    return real, held_out


def train_classifier(data: Path, settings: ClassifierSettings, run: TrainingRun) -> TrainingResult | None:
    if not run.processes.is_main:
        return None
    paper, (width, height) = settings.preset == "paper", settings.size or SIZE
    binarise = paper if settings.binarise is None else settings.binarise
    found = load_sorted(data, settings.classes, (width, height), binarise, run.workspace.model.parent)
    if len(found.classes) < 2:
        raise InputError(f"{data}: has only the class {found.classes[0]}; expected a folder for each of 2 or more")
    frames, labels = found.frames, torch.from_numpy(found.labels)
    real, held_out = _held_out(found, data)
    run.say(f"Fitting elm-lrf at {width}x{height} on {len(frames)} pictures of {', '.join(found.classes)}.")
    started, trials = time.monotonic(), []
    for cells in (None,) if paper else _CELLS:
        torch.manual_seed(settings.seed)
        network = ElmLrf((height, width, frames.shape[2]), len(found.classes), cells, binarise)
        if (needed := 4 * len(frames) * network.readout.in_features) > _MOST_FEATURE_BYTES:
            raise InputError(f"{data}: would take {needed / 1e9:.0f} GB of features; use the default preset")
        features = features_of(network, frames)
        for c in (PAPER_C,) if paper else _CS:
            _fit(network, features[~held_out], labels[~held_out], c)
            outputs = network.readout(features[held_out])
            accuracy = float((outputs.argmax(1) == labels[held_out]).float().mean())
            # The read-out's margins become probabilities by the gain that fits the held-out pictures best.
            loss, gain = min(
                (float(functional.cross_entropy(outputs * g, labels[held_out])), g) for g in (1, 2, 3, 5, 8)
            )
            trials.append((loss, accuracy, gain, c, network, features))
    _, accuracy, gain, c, network, features = min(trials, key=lambda trial: trial[0])
    _fit(network, features, labels, c)
    for parameter in network.readout.parameters():
        parameter.mul_(gain)
    record = {"seed": settings.seed, "seconds": round(time.monotonic() - started, 2), "preset": settings.preset}
    record |= {"pictures": len(frames), "generated": int(np.sum(~real)), "held_out": int(held_out.sum())}
    record |= {"cells": network.cells, "c": c, "binarised": binarise}
    visibility = Visibility.fit(frames[index] for index in subsample(np.flatnonzero(real), 256))
    manifest = Manifest(
        "classifier",
        settings.arch,
        width,
        height,
        frames.shape[2],
        asdict(visibility),
        found.classes,
        metrics={"held_out_accuracy": accuracy},
        training=record,
    )
    picks = (subsample(np.flatnonzero(side), SAMPLE_FRAMES) for side in (real & ~held_out, held_out))
    calibration, gate = (
        {"frames": frames.stack(pick), "labels": found.labels[pick].astype(np.uint8)} for pick in picks
    )
    scene = partial(scene_variants, frames, _classes_in_turn(found.labels, real))
    return TrainingResult(manifest, network, calibration, gate, {WEIGHTS: save(snapshot(network))}, scene)


def _classes_in_turn(labels: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The indices of the `chosen` pictures, ordered so that any run of them has every class."""
    places = np.empty(len(labels))
    for label in np.unique(labels):
        places[labels == label] = np.linspace(0, 1, np.count_nonzero(labels == label))
    order = np.argsort(places, kind="stable")
    return order[chosen[order]]
