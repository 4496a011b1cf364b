"""What a training run can be told. Light to import, so that `--help` can list it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

SEGMENTERS = ("fast", "crpn", "crpn-dc", "unet", "segnet", "r2unetpp", "unetpp")
INSPECTORS = ("fast", "ganomaly", "ganomaly-plain")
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


@dataclass(frozen=True)
class SegmenterSettings(Labelling):
    recipe: str = "default"
    start_from: Path | None = None
    mix: str = "auto"  # or "none", "real", a generator, or a folder of composed scenes


@dataclass(frozen=True)
class InspectorSettings(Settings):
    false_alarm_rate: float | None = None
    region: str | None = None
    faults: Path | None = None


@dataclass(frozen=True)
class GeneratorSettings(Labelling):
    """`epochs` counts iterations: those of the last stage, for a pyramid."""

    arch: str = "var-consingan"
    preset: str = "default"
    stages: int = 4
    keep_glints: bool = False
    binarise: bool | None = None  # by default for gmm-dcgan, dcgan and gan


@dataclass(frozen=True)
class ClassifierSettings(Settings):
    arch: str = "elm-lrf"
    classes: tuple[str, ...] = ()
    preset: str = "default"
    binarise: bool | None = None  # by default in the paper's preset
