"""From a handful of photos to a trained generator."""

from __future__ import annotations

import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from runtime.errors import InputError
from runtime.folder import Manifest
from runtime.frames import prepare
from runtime.media.images import as_bgr, encode_image
from runtime.media.sheets import sheet
from train.classification.elm import grey_levels, otsu
from train.datasets.frame_cache import FrameCache
from train.datasets.sorted_pictures import load_sorted
from train.engine.checkpoint import Progress
from train.engine.loop import TrainingRun, fit
from train.engine.result import TrainingResult, run_files, run_record
from train.generation.class_gan.texture_training import TextureGanTraining
from train.generation.class_gan.training import ClassGanTraining, class_preset
from train.generation.pyramid.sources import SourceImage, load_sources
from train.generation.pyramid.training import PRESETS, PyramidTraining
from train.generation.sampler import Sampler
from train.settings import PYRAMIDS, GeneratorSettings

DEFAULT_MINUTES = 10  # or the preset's iterations, if those end first
_TRANSFER_SAMPLES = {"default": 150, "paper": 1200}
TRANSFER_SHAPES = ((1.4, 1.4), (2, 1), (1, 2))
_SHEET_CLASSES, _SHEET_WIDTH = 16, 1280


def train_generator(data: Path, settings: GeneratorSettings, run: TrainingRun) -> TrainingResult | None:
    """Under torchrun, only the main process gets the result."""
    if settings.binarise and settings.arch in (*PYRAMIDS, "acgan"):
        raise InputError(f"{settings.arch} learns texture, which --binarise would remove")
    if settings.arch in PYRAMIDS:
        return _train_pyramids(data, settings, run)[1]
    side = class_preset(settings).side
    if settings.size:
        if settings.size[0] != settings.size[1] or settings.size[0] % 32 or settings.size[0] > 256:
            raise InputError(f"{settings.arch} makes squares whose side is a multiple of 32 up to 256, such as 64x64")
        side = settings.size[0]
    if settings.arch == "acgan":
        return _transfer_features(data, settings, side, run)
    binarise = settings.binarise is not False
    found = load_sorted(data, settings.classes, (side, side), binarise, run.workspace.model.parent)
    frames = binarised(found.frames, run.workspace.model.parent) if binarise else found.frames
    return _train_by_class(frames, found.labels, found.classes, replace(settings, binarise=binarise), run)


def binarised(frames: FrameCache, directory: Path) -> FrameCache:
    binary = FrameCache(frames.shape, directory)
    for index in range(len(frames)):
        binary.append(255 * otsu(grey_levels(torch.from_numpy(frames[index][None]))).byte().numpy())
    return binary


def _budget(settings: GeneratorSettings, iterations: int, share: float = 1) -> GeneratorSettings:
    """The settings of one network, which has `share` of the run's time."""
    if settings.minutes:
        return replace(settings, minutes=share * settings.minutes)
    if settings.epochs or settings.preset == "paper":
        return replace(settings, epochs=settings.epochs or iterations)
    return replace(settings, epochs=iterations, minutes=DEFAULT_MINUTES)


def _train_pyramids(data: Path, settings: GeneratorSettings, run: TrainingRun) -> tuple[Sampler, TrainingResult | None]:
    # ConSinGAN is here to be compared with, so it is always as its paper has it.
    settings = replace(settings, preset="paper") if settings.arch == "consingan" else settings
    sources, (width, height) = load_sources(data, settings, run.workspace.model.parent, run.say)
    preset, network, scales, runs = PRESETS[settings.preset], nn.ModuleList(), [], []
    for part, (name, own) in enumerate(sources.items()):
        masked = np.mean([source.masked.mean() for source in own])
        run.say(f"Training {settings.arch} on {name} ({part + 1} of {len(sources)}); {masked:.1%} is masked as glints.")
        torch.manual_seed(settings.seed)
        budget = _budget(settings, preset.iterations, 1 / len(sources))
        task = PyramidTraining(own, budget, run.processes.device)
        runs.append(fit(task, budget, replace(run, part=part), [zlib.crc32(one.picture.tobytes()) for one in own]))
        task.grow_to(settings.stages - 1)  # a very short run may not have got there
        network.append(run.processes.broadcast(task.generator.cpu()))
        scales.append(task.scales)
    shape = {"network_width": preset.width, "framed": not preset.crop, "scales": scales}
    manifest = Manifest("generator", settings.arch, width, height, own[0].picture.shape[2], {}, list(sources))
    sampler = Sampler(replace(manifest, training=shape), network)
    firsts = [_showing_glints(own[0]) for own in sources.values()]
    return sampler, _finish(sampler, network, settings, runs, firsts) if run.processes.is_main else None


def _transfer_features(data: Path, settings: GeneratorSettings, side: int, run: TrainingRun) -> TrainingResult | None:
    """A pyramid for each class, then one ACGAN over all of their samples, in which the classes share features."""
    half = replace(settings, minutes=settings.minutes and settings.minutes / 2)
    sampler, _ = _train_pyramids(data, replace(half, arch="var-consingan", size=None), run)
    frames, each = (
        FrameCache((side, side, sampler.manifest.channels), run.workspace.model.parent),
        _TRANSFER_SAMPLES[settings.preset],
    )
    labels = np.repeat(np.arange(len(sampler.classes)), each)
    for number, label in enumerate(labels):
        frames.append(transfer_sample(sampler, sampler.classes[label], side, settings.seed, number))
    return _train_by_class(frames, labels, sampler.classes, half, replace(run, part=len(sampler.classes)))


def transfer_sample(pyramids: Sampler, name: str, side: int, seed: int, number: int) -> np.ndarray:
    """One of the squares that an ACGAN learns a class from."""
    across, down = TRANSFER_SHAPES[number % len(TRANSFER_SHAPES)]
    sample = pyramids.sample({name: 1}, (seed, number), (round(across * side), round(down * side)))
    return prepare(sample, np.empty((side, side, pyramids.manifest.channels), np.uint8))


def _train_by_class(
    frames: FrameCache, labels: np.ndarray, classes: list[str], settings: GeneratorSettings, run: TrainingRun
) -> TrainingResult | None:
    preset, (side, _, channels) = class_preset(settings), frames.shape
    run.say(f"Training {settings.arch} at {side}x{side} on {len(frames)} pictures in {len(classes)} classes.")
    torch.manual_seed(settings.seed)
    for_textures = settings.arch == "acgan" and settings.preset == "default"
    task = (TextureGanTraining if for_textures else ClassGanTraining)(frames, labels, settings, run.processes.device)
    progress = fit(task, _budget(settings, preset.iterations), run, (classes, len(frames)))
    if not run.processes.is_main:
        return None
    shape = {
        "network_width": preset.width,
        "binarised": bool(settings.binarise),
        "pictures": len(frames),
        "for_textures": for_textures,
    }
    manifest = Manifest("generator", settings.arch, side, side, channels, {}, classes, training=shape)
    firsts = [frames[np.argmax(labels == label)] for label in range(len(classes))]
    return _finish(Sampler(manifest, task.generator), task.generator, settings, [progress], firsts)


def _showing_glints(source: SourceImage) -> np.ndarray:
    return np.where(source.masked[..., None], np.array([255, 0, 255], np.uint8), as_bgr(source.picture))


def _finish(
    sampler: Sampler, network: nn.Module, settings: GeneratorSettings, runs: list[Progress], firsts: list[np.ndarray]
) -> TrainingResult:
    totals: dict[str, Any] = {
        name: sum(getattr(progress, name) for progress in runs) for name in ("step", "seconds", "data_seconds")
    }
    record = run_record(settings, replace(runs[-1], **totals), preset=settings.preset, **sampler.manifest.training)
    metrics = {"patch_distance": float(np.mean([progress.history[-1][2] for progress in runs]))}
    files = run_files(network, runs[-1], "patch distance") | {"samples.png": _sheet(sampler, firsts)}
    return TrainingResult(replace(sampler.manifest, metrics=metrics, training=record), None, {}, {}, files)


def _sheet(sampler: Sampler, firsts: list[np.ndarray]) -> bytes:
    """A row for each class: what it learnt from, then samples."""
    width, height, tiles = sampler.manifest.width, sampler.manifest.height, []
    samples = max(1, _SHEET_WIDTH // width - 1)
    for name, first in zip(sampler.classes[:_SHEET_CLASSES], firsts, strict=False):
        tiles += [first[:height, :width], *(sampler.sample({name: 1}, seed) for seed in range(samples))]
    return encode_image("samples.png", sheet([as_bgr(one) for one in tiles], 1 + samples))
