"""From labelled photos to a trained segmenter."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from runtime.folder import WEIGHTS, Manifest, ModelFolder
from runtime.segmenter import UNKNOWN
from runtime.visibility import Visibility
from train.augment.scene import scene_variants
from train.augment.views import Views
from train.generation.mixing import mix_in
from train.labelled import load_labelled
from train.loop import Lesson, Run, fit
from train.metrics import Confusion
from train.networks.segmenters import SegmenterGraph, create_segmenter, normalise
from train.settings import RECIPES, Recipe, SegmenterSettings
from train.store import spread
from train.trained import SAMPLE_FRAMES, Trained, run_files, run_record

DEFAULT_MINUTES = 10
_MOST_CHECKED = 64
_FEWEST_TO_PICK = 8  # fewer held-out photos favour a half-trained network by chance, so the last is kept


def segmentation_loss(logits: Tensor, labels: Tensor, dice: bool) -> Tensor:
    """Cross-entropy, plus Dice so that a small class counts as much as a large one. `UNKNOWN` teaches nothing."""
    logits = functional.interpolate(logits.float().contiguous(), labels.shape[1:], mode="bilinear")
    truth = (labels[:, None] == torch.arange(logits.shape[1], device=labels.device).view(-1, 1, 1)).float()
    log_chances, labelled = logits.log_softmax(1), (labels != UNKNOWN)[:, None]
    loss = -(log_chances * truth).sum() / labelled.sum().clamp(min=1)
    if dice:
        chances, over = log_chances.exp() * labelled, (0, 2, 3)
        loss = loss + 1 - ((2 * (chances * truth).sum(over) + 1) / (chances.sum(over) + truth.sum(over) + 1)).mean()
    return loss


class SegmentationLesson(Lesson):
    figure = "held-out mIoU"

    def __init__(
        self, network: nn.Module, recipe: Recipe, views: Views, photos: int, held_out: dict[str, np.ndarray]
    ) -> None:
        self.network, self._recipe, self._views, self._held_out = network, recipe, views, held_out
        options = {"weight_decay": 0.02, "fused": True} if recipe.optimiser == "AdamW" else {}
        self.optimisers = [
            getattr(torch.optim, recipe.optimiser)(network.parameters(), recipe.learning_rate, **options)
        ]
        self.steps_per_epoch = math.ceil(photos * recipe.growth / recipe.batch)
        if len(held_out["frames"]) < _FEWEST_TO_PICK:
            self.tolerance = math.inf

    def batch(self, rng: np.random.Generator, done: float) -> tuple[np.ndarray, ...]:
        views = [self._views.draw(rng, done) for _ in range(self._recipe.batch)]
        return tuple(np.stack(side) for side in zip(*views, strict=True))

    def losses(self, *batch: Tensor) -> Iterator[Tensor]:
        frames, labels = batch
        levels = self.network(normalise(frames))
        yield torch.stack([segmentation_loss(logits, labels, self._recipe.dice) for logits in levels]).mean()

    def validate(self) -> float:
        return self.confusion().miou

    @torch.no_grad()
    def confusion(self) -> Confusion:
        graph, device = SegmenterGraph(self.network), next(self.network.parameters()).device
        runs = [graph(frames.to(device)) for frames in torch.from_numpy(self._held_out["frames"]).split(8)]
        masks = torch.cat([mask for mask, _ in runs]).cpu().numpy()
        return Confusion(runs[0][1].shape[1]).add(self._held_out["labels"], masks)


def train_segmenter(data: Path, settings: SegmenterSettings, run: Run) -> Trained | None:
    """Under torchrun, only the leading process gets the result."""
    recipe = RECIPES[settings.recipe]
    parent = ModelFolder(settings.start_from, "segmenter") if settings.start_from else None
    if not settings.minutes and not settings.epochs:
        settings = replace(settings, epochs=recipe.epochs, minutes=None if recipe.epochs else DEFAULT_MINUTES)

    size = settings.size or (None if parent else recipe.size)
    labelled = load_labelled(
        data, settings, size, run.workspace.model.parent, run.say, parent.manifest if parent else None
    )
    if settings.mix != "auto" or recipe.mine_augmentation:
        mix_in(labelled, settings.mix, settings.seed)
    classes, frames, taught, checked = labelled.classes, labelled.frames, labelled.taught, labelled.checked
    arch, (height, width, channels) = parent.manifest.arch if parent else settings.arch, frames.shape
    torch.manual_seed(settings.seed)
    network = create_segmenter(arch, channels, len(classes.names), "none" if parent else settings.encoder_weights)
    if parent:
        weights = load_file(parent.path / WEIGHTS)
        same = parent.manifest.classes == classes.names
        network.load_state_dict({k: v for k, v in weights.items() if same or not k.startswith("head")}, strict=same)
    network.to(run.team.device).to(memory_format=torch.channels_last)

    scenes = f" and {len(labelled.generated)} composed scenes" if labelled.generated else ""
    run.say(f"Training {arch} at {width}x{height} on {len(taught)} photos{scenes}, with {len(checked)} held out.")

    def samples(indices: np.ndarray, most: int = SAMPLE_FRAMES) -> dict[str, np.ndarray]:
        return {"frames": frames.stack(spread(indices, most)), "labels": labelled.labels.stack(spread(indices, most))}

    views = Views(frames, labelled.labels, taught, labelled.shares, recipe.mine_augmentation, labelled.generated)
    lesson = SegmentationLesson(network, recipe, views, len(taught), samples(checked, _MOST_CHECKED))
    progress = fit(lesson, settings, run, (labelled.pixels.tolist(), len(frames), classes.names))
    if not run.team.leads:
        return None
    confusion = lesson.confusion()
    network.cpu()
    manifest = Manifest(
        "segmenter",
        arch,
        width,
        height,
        channels,
        asdict(Visibility.fit(frames[index] for index in spread(np.union1d(taught, checked), 256))),
        classes=classes.names,
        colours=classes.colours,
        labelling=classes.labelling,
        metrics={"held_out_miou": confusion.miou, "held_out_pixel_accuracy": confusion.pixel_accuracy},
        training=run_record(
            settings,
            progress,
            recipe=settings.recipe,
            photos=len(taught),
            scenes=len(labelled.generated),
            held_out=len(checked),
            parameters=sum(parameter.numel() for parameter in network.parameters()),
            processes=run.team.size,
        ),
    )
    levels = len(getattr(network, "heads", ()))
    pruned: list[nn.Module] = [SegmenterGraph(network, level) for level in range(levels - 1)]
    files = run_files(network, progress, lesson.figure)
    scene = partial(scene_variants, frames, np.union1d(taught, checked))
    return Trained(manifest, SegmenterGraph(network), samples(taught), samples(checked), files, scene, pruned)
