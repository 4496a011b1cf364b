"""Drawing pictures from a trained generator."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from runtime.errors import InputError
from runtime.folder import WEIGHTS, Manifest, ModelFolder
from train.generation.class_gan.network import ClassGenerator
from train.generation.class_gan.texture_network import TextureGenerator
from train.generation.pixels import to_pictures
from train.generation.pyramid.network import Pyramid
from train.generation.pyramid.stages import stage_sizes
from train.generation.pyramid.stored import load_pyramids
from train.settings import PYRAMIDS

MAX_SAMPLE_PIXELS = 3840 * 2160


def _load_class_generator(manifest: Manifest, weights: dict[str, Tensor]) -> nn.Module:
    shape = len(manifest.classes), manifest.channels, manifest.width, manifest.training["network_width"]
    network = (
        TextureGenerator(*shape) if manifest.training.get("for_textures") else ClassGenerator(manifest.arch, *shape)
    )
    network.load_state_dict(weights)
    return network


class Sampler:
    def __init__(self, manifest: Manifest, network: nn.Module) -> None:
        self.manifest, self.classes, self._network = manifest, manifest.classes, network.eval()

    @classmethod
    def open(cls, path: Path) -> Sampler:
        manifest = ModelFolder(path, "generator").manifest
        load = load_pyramids if manifest.arch in PYRAMIDS else _load_class_generator
        network = load(manifest, load_file(path / WEIGHTS))
        network.to("cuda" if torch.cuda.is_available() else "cpu").to(memory_format=torch.channels_last)
        return cls(manifest, network)

    @torch.no_grad()
    def sample(
        self, blend: Mapping[str, float], seed: int | Sequence[int], size: tuple[int, int] | None = None
    ) -> np.ndarray:
        """A uint8 HxWxC picture. `blend` gives each class's weight; the same seed gives the same picture."""
        manifest = self.manifest
        width, height = size or (manifest.width, manifest.height)
        if strange := [name for name in blend if name not in self.classes]:
            raise InputError(f"this generator has no class {strange[0]}; it has {', '.join(self.classes)}")
        torch.manual_seed(int(np.random.default_rng(seed).integers(2**62)))
        if isinstance(self._network, nn.ModuleList):
            if len(blend) > 1:
                raise InputError(f"{manifest.arch} learns each class apart and cannot blend them; --arch acgan can")
            if width * height > MAX_SAMPLE_PIXELS:
                raise InputError(f"a sample may have as many pixels as 3840x2160, and {width}x{height} has more")
            number = self.classes.index(next(iter(blend)))
            pyramid: Pyramid = self._network[number]  # type: ignore[assignment]
            return to_pictures(pyramid.sample(stage_sizes(manifest.training["scales"][number], height, width)))[0]
        if (width, height) != (manifest.width, manifest.height):
            raise InputError(f"this {manifest.arch} makes only {manifest.width}x{manifest.height}; leave out --size")
        weights = next(self._network.parameters()).new_tensor([[blend.get(name, 0) for name in self.classes]])
        signal = self._network(weights / weights.sum())
        return to_pictures(signal.sign() if manifest.training["binarised"] else signal)[0]

    def plan(self, classes: Sequence[str], blend: bool, count: int) -> Iterator[tuple[str, dict[str, float]]]:
        """For each of `count` samples, its folder and its weights. Classes take turns; a blend goes pair by pair."""
        classes = classes or self.classes
        if blend and len(classes) < 2:
            raise InputError("a blend needs two classes")
        for number in range(count):
            weights = {classes[number % len(classes)]: 1.0}
            if blend:
                first, share = divmod((len(classes) - 1) * (number + 0.5) / count, 1)
                weights = {classes[int(first)]: 1 - share, classes[int(first) + 1]: share}
            # A class's name may be anything that a labeller typed.
            folder = re.sub(r'^\.|[\\/:*?"<>|\x00-\x1f]', "_", "+".join(weights))
            yield folder if len(self.classes) > 1 else "", weights
