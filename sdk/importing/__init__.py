"""Making a model folder of a segmentation network that was trained elsewhere."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from export.graph.foreign import ForeignNetwork, Preprocessing
from export.graph.foreign_file import read_graph
from export.model_folder import Exported, write_model
from runtime.errors import InputError
from runtime.folder import Manifest
from runtime.media.footage import subsample
from runtime.visibility import Visibility
from sdk.importing.diagnosis import check_accuracy
from sdk.importing.samples import load_samples
from train.augment.scene import scene_variants
from train.datasets.annotation import MAX_CLASSES, label_key
from train.engine.workspace import Workspace

_SAMPLE_FRAMES = 32


def import_network(
    network: Any,
    data: str | os.PathLike[str],
    classes: Sequence[str],
    output: str | os.PathLike[str] = "model",
    size: tuple[int, int] | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    bgr: bool = False,
    pixel_range: int = 1,
    overwrite: bool = False,
    say: Callable[[str], None] = print,
) -> Manifest:
    """`network` is the path of an ONNX file, or a `torch.nn.Module`, which needs a `size`.

    It takes pixels from 0 to `pixel_range` (1 or 255), less `mean`, over `std`. By default those are ImageNet's.
    """
    names = list(dict.fromkeys(name.partition("=")[0].strip() for name in classes))
    if not 2 <= len(names) <= MAX_CLASSES or not all(names) or len({*map(label_key, names)}) < len(names):
        raise InputError(f"give 2 to {MAX_CLASSES} different class names, in the order of the network's outputs")
    preprocessing = _preprocessing(mean, std, bgr, pixel_range)
    workspace = Workspace(Path(output), overwrite)
    with workspace.claim():
        foreign = ForeignNetwork(_as_onnx(network, size), len(names), size)
        graph, shape = foreign.wrapped(preprocessing), (foreign.height, foreign.width, foreign.channels)
        samples = load_samples(Path(data), classes, names, shape, workspace.model.parent)
        metrics = check_accuracy(foreign, preprocessing, samples, say) if samples.labelled else {}
        manifest = Manifest(
            "segmenter",
            "imported",
            foreign.width,
            foreign.height,
            foreign.channels,
            asdict(Visibility.fit(samples.frames[index] for index in samples.unscored)),
            classes=names,
            colours=samples.classes.colours,
            labelling=samples.classes.labelling,
            metrics=metrics,
            training={"preprocessing": asdict(preprocessing)},
        )
        calibration, gate = (samples.arrays(subsample(samples.unscored[first::2], _SAMPLE_FRAMES)) for first in (0, 1))
        exported = Exported(graph, lambda frames: {"mask": foreign.masks(frames, preprocessing)})
        scene = partial(scene_variants, samples.frames, samples.unscored)
        with workspace.publishing() as staged:
            return write_model(staged, manifest, [exported], calibration, gate, {}, scene)


def _preprocessing(
    mean: Sequence[float] | None, std: Sequence[float] | None, bgr: bool, pixel_range: int
) -> Preprocessing:
    if pixel_range not in (1, 255):
        raise InputError(f"pixel_range must be 1 or 255; got {pixel_range!r}")
    usual = Preprocessing.imagenet(bgr, pixel_range)
    means = np.array(usual.mean if mean is None else mean, float)
    stds = np.array(usual.std if std is None else std, float)
    if {means.size, stds.size} - {1, 3} or not np.isfinite([*means, *stds]).all() or stds.min() <= 0:
        raise InputError("--mean and --std each take one number or three, and a deviation is above 0")
    if pixel_range == 1 and means.max() > 1:
        raise InputError(f"a mean of {means.max():g} is for pixels from 0 to 255; add --range 255")
    return Preprocessing(tuple(means.tolist()), tuple(stds.tolist()), bgr, usual.scale)


def _as_onnx(network: Any, size: tuple[int, int] | None) -> Any:
    if isinstance(network, str | os.PathLike):
        return read_graph(Path(network))
    from export.graph.from_torch import foreign_to_onnx

    if size is None:
        raise InputError("a torch module needs the size that it was trained at, such as size=(512, 288)")
    return foreign_to_onnx(network, size)
