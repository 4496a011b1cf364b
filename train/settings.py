"""What a training run can be told. Light to import, so that `--help` can list it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

# By `--arch`, as "module:name". Each segmenter is called with the channels, the classes and the encoder's weights.
SEGMENTERS = {
    "fast": "train.segmentation.networks.fast:FastSegmenter",
    "accurate": "train.segmentation.networks.accurate:AccurateSegmenter",
    "crpn": "train.segmentation.networks.crpn:Crpn",
    "crpn-dc": "train.segmentation.networks.crpn:FixedDilationCrpn",
    "unet": "train.segmentation.networks.baselines:UNet",
    "segnet": "train.segmentation.networks.baselines:SegNet",
    "r2unetpp": "train.segmentation.networks.unetpp:R2UNetPlusPlus",
    "unetpp": "train.segmentation.networks.unetpp:UNetPlusPlus",
}
# Each is an `InspectionTraining`.
INSPECTORS = {
    "fast": "train.inspection.fast.training:FastInspectorTraining",
    "accurate": "train.inspection.accurate.training:AccurateInspectorTraining",
    "ganomaly": "train.inspection.ganomaly.training:LightGanomalyTraining",
    "ganomaly-plain": "train.inspection.ganomaly.training:GanomalyTraining",
    "ganomaly-paper": "train.inspection.ganomaly.paper_training:LightPaperTraining",
    "ganomaly-plain-paper": "train.inspection.ganomaly.paper_training:PaperTraining",
}
PYRAMIDS = ("var-consingan", "consingan")
GENERATORS = (*PYRAMIDS, "acgan", "gmm-dcgan", "dcgan", "gan")
PRESETS = ("default", "paper")
MIN_SIDE, MAX_SIDE = 32, 2048


@dataclass(frozen=True)
class Recipe:
    optimiser: str = "AdamW"
    learning_rate: float = 4e-3
    batch: int = 8
    dice: bool = True
    mine_augmentation: bool = True  # mosaics, mine conditions and scenes, on top of the papers' augmentations
    size: tuple[int, int] | None = None
    growth: int = 1  # how many times the paper grew its data set, and so its epochs
    epochs: int | None = None


RECIPES = {
    "default": Recipe(),
    "crpn": Recipe("RAdam", 1e-3, 8, dice=False, mine_augmentation=False, size=(320, 212), growth=13, epochs=50),
    "r2unetpp": Recipe("Adam", 1e-3, 8, dice=False, mine_augmentation=False, growth=10, epochs=50),
}


@dataclass(frozen=True)
class Settings:
    trainer: ClassVar[str]  # "module:function", which takes the data, these settings and a `TrainingRun`
    epochs_option: ClassVar[str] = "epochs"
    arch: str = "fast"
    size: tuple[int, int] | None = None
    minutes: float | None = None
    epochs: int | None = None
    seed: int = 0
    encoder_weights: str = "hub"


@dataclass(frozen=True)
class Labelling(Settings):
    """For the runs that read labelled photos."""

    classes: tuple[str, ...] = ()
    ignore: tuple[str, ...] | None = None
    unlabelled: str = "auto"
    separate: tuple[str, ...] = ()


@dataclass(frozen=True)
class SegmenterSettings(Labelling):
    trainer = "train.segmentation.trainer:train_segmenter"
    recipe: str = "default"
    start_from: Path | None = None
    teacher: Path | None = None
    footage: Path | None = None
    mix: str = "auto"  # or "none", "real", a generator, or a folder of composed scenes


@dataclass(frozen=True)
class InspectorSettings(Settings):
    trainer = "train.inspection.trainer:train_inspector"
    false_alarm_rate: float | None = None
    region: str | None = None
    faults: Path | None = None


@dataclass(frozen=True)
class GeneratorSettings(Labelling):
    """`epochs` counts iterations: those of the last stage, for a pyramid."""

    trainer = "train.generation.trainer:train_generator"
    epochs_option = "iterations"
    arch: str = "var-consingan"
    preset: str = "default"
    stages: int = 4
    keep_glints: bool = False
    binarise: bool | None = None  # by default for gmm-dcgan, dcgan and gan


@dataclass(frozen=True)
class ClassifierSettings(Settings):
    trainer = "train.classification.trainer:train_classifier"
    arch: str = "elm-lrf"
    classes: tuple[str, ...] = ()
    preset: str = "default"
    binarise: bool | None = None  # by default in the paper's preset
