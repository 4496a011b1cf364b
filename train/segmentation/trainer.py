"""From labelled photos to a trained segmenter."""

from __future__ import annotations

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

from runtime.errors import InputError
from runtime.folder import WEIGHTS, Manifest, ModelFolder
from runtime.media.footage import subsample
from runtime.visibility import Visibility
from train.augment.scene import scene_variants
from train.augment.views import Views
from train.datasets.labelled import INPUT_PIXELS, load_labelled
from train.engine.loop import TrainingRun, fit
from train.engine.result import SAMPLE_FRAMES, TrainingResult, run_files, run_record
from train.generation.mixing import mix_in
from train.segmentation.frozen_training import FrozenBackboneTraining
from train.segmentation.graph import SegmenterGraph, create_segmenter
from train.segmentation.networks.accurate import AccurateSegmenter
from train.segmentation.teacher import add_taught_frames
from train.segmentation.training import SegmentationTraining
from train.settings import RECIPES, SEGMENTERS, SegmenterSettings

DEFAULT_MINUTES = 10
_MOST_CHECKED = 64
_LABELLED_TO_TAUGHT = 0.5


def train_segmenter(data: Path, settings: SegmenterSettings, run: TrainingRun) -> TrainingResult | None:
    """Under torchrun, only the main process gets the result."""
    recipe = RECIPES[settings.recipe]
    parent = ModelFolder(settings.start_from, "segmenter") if settings.start_from else None
    if parent and parent.manifest.arch not in SEGMENTERS:
        raise InputError(f"{parent.path}: was imported, so it cannot be trained further; give it as --teacher")
    if settings.footage and not settings.teacher:
        raise InputError("--footage needs a --teacher to label it; train one first with --arch accurate")
    if not settings.minutes and not settings.epochs:
        settings = replace(settings, epochs=recipe.epochs, minutes=None if recipe.epochs else DEFAULT_MINUTES)

    size = settings.size or (None if parent else recipe.size)
    arch, directory = parent.manifest.arch if parent else settings.arch, run.workspace.model.parent
    pixels = getattr(resolve_name(SEGMENTERS[arch]), "input_pixels", INPUT_PIXELS)
    labelled = load_labelled(data, settings, size, directory, run.say, parent.manifest if parent else None, pixels)
    taught = add_taught_frames(labelled, settings.teacher, settings.footage) if settings.teacher else np.empty(0, int)
    mix_in(labelled, settings)
    classes, frames, train, held_out = labelled.classes, labelled.frames, labelled.train, labelled.held_out
    real = np.r_[np.union1d(train, held_out), taught]  # all that show what the scene looks like
    height, width, channels = frames.shape
    torch.manual_seed(settings.seed)
    network = create_segmenter(arch, channels, len(classes.names), "none" if parent else settings.encoder_weights)
    if parent:
        weights = load_file(parent.path / WEIGHTS)
        same = parent.manifest.classes == classes.names
        kept = {name: value for name, value in weights.items() if same or not {"head", "heads"} & {*name.split(".")}}
        network.load_state_dict(kept, strict=same)
    network.to(run.processes.device).to(memory_format=torch.channels_last)

    scenes = f" and {len(labelled.generated)} composed scenes" if labelled.generated else ""
    scenes += f" and {len(taught)} frames that the teacher labelled" if len(taught) else ""
    run.say(f"Training {arch} at {width}x{height} on {len(train)} photos{scenes}, with {len(held_out)} held out.")

    def samples(indices: np.ndarray, most: int = SAMPLE_FRAMES) -> dict[str, np.ndarray]:
        return {
            "frames": frames.stack(subsample(indices, most)),
            "labels": labelled.labels.stack(subsample(indices, most)),
        }

    # The labelled photos are repeated, so that a teacher's frames do not swamp them.
    pool = np.r_[np.tile(train, max(1, round(_LABELLED_TO_TAUGHT * len(taught) / len(train)))), taught]
    views = Views(frames, labelled.labels, pool, labelled.shares, recipe.mine_augmentation, labelled.generated)
    parts = recipe, views, len(train), samples(held_out, _MOST_CHECKED)
    if isinstance(network, AccurateSegmenter):
        task: SegmentationTraining = FrozenBackboneTraining(network, *parts, directory)
    else:
        task = SegmentationTraining(network, *parts)
    progress = fit(task, settings, run, (labelled.pixels.tolist(), len(frames), classes.names))
    if not run.processes.is_main:
        return None
    confusion = task.confusion()
    network.cpu()
    manifest = Manifest(
        "segmenter",
        arch,
        width,
        height,
        channels,
        asdict(Visibility.fit(frames[index] for index in subsample(real, 256))),
        classes=classes.names,
        colours=classes.colours,
        labelling=classes.labelling,
        metrics={"held_out_miou": confusion.miou, "held_out_pixel_accuracy": confusion.pixel_accuracy},
        training=run_record(
            settings,
            progress,
            recipe=settings.recipe,
            photos=len(train),
            scenes=len(labelled.generated),
            taught_frames=len(taught),
            held_out=len(held_out),
            parameters=sum(parameter.numel() for parameter in network.parameters()),
            processes=run.processes.size,
        ),
    )
    levels = len(getattr(network, "heads", ()))
    pruned: list[nn.Module] = [SegmenterGraph(network, level) for level in range(levels - 1)]
    files = run_files(network, progress, task.metric)
    scene = partial(scene_variants, frames, real)
    return TrainingResult(manifest, SegmenterGraph(network), samples(train), samples(held_out), files, scene, pruned)
