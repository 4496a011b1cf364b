"""Training the larger inspector: the default one's head, and then a memory of normal patches."""

from __future__ import annotations

import numpy as np
import torch
from torch.nn import functional

from runtime.media.footage import subsample
from train.augment.camera import tone
from train.engine.loop import TrainingRun
from train.inspection.accurate.network import MEMORY_PATCHES, MemoryAnomalyNetwork
from train.inspection.fast.training import FastInspectorTraining
from train.inspection.frames import InspectionFrames
from train.settings import InspectorSettings

_MEMORY_FRAMES, _SCALE_FRAMES = 300, 128
_CANDIDATES = 4  # for each place in the memory
_ROUNDS = 24  # each adds the candidates that are furthest from the memory so far, which approximates a coreset
_GAIN = 0.1  # on the score's scale, of the deviation of normal frames' peaks; the head has the same


class AccurateInspectorTraining(FastInspectorTraining):
    network_type = MemoryAnomalyNetwork
    network: MemoryAnomalyNetwork
    tries, most_ranked = 20, 200  # since each frame takes a tenth of a second on a CPU

    def __init__(self, frames: InspectionFrames, run: TrainingRun, settings: InspectorSettings) -> None:
        super().__init__(frames, run, settings)
        self.network.uses_memory = False

    @torch.no_grad()
    def finish(self) -> None:
        super().finish()
        self.network.memory.copy_(_coreset(self._normal_patches()).T)
        frames = self.batches(self.frames.normal[index] for index in subsample(self.frames.held_out, _SCALE_FRAMES))
        maps = (self.network.memory_distances(self.graph.normalise(frame)) for frame in frames)
        peaks = torch.stack([(one * functional.interpolate(self.graph.inside, one.shape[2:])).max() for one in maps])
        peaks = peaks.clamp(max=peaks.quantile(0.95))  # a few frames with an object in them must not set the scale
        self.network.memory_centre.copy_(peaks.median())
        self.network.memory_gain.copy_(_GAIN / peaks.std(correction=0).clamp(min=0.05 * peaks.median() + 1e-4))
        self.network.uses_memory = True

    def _normal_patches(self) -> torch.Tensor:
        rng, patches = np.random.default_rng(0), []
        indices = subsample(self.frames.train, _MEMORY_FRAMES)
        for frame in self.batches(tone(self.frames.normal[index], rng, 0.3) for index in indices):
            own = self.network.patches(self.graph.normalise(frame)).flatten(0, 2)
            patches.append(own[torch.randperm(len(own))[: 1 + _CANDIDATES * MEMORY_PATCHES // len(indices)]])
        return torch.cat(patches)


def _coreset(patches: torch.Tensor) -> torch.Tensor:
    """`MEMORY_PATCHES` of them, with the rare kinds kept."""
    if len(patches) <= MEMORY_PATCHES:
        return patches[torch.arange(MEMORY_PATCHES) % len(patches)]
    each, likeness = MEMORY_PATCHES // _ROUNDS, torch.full((len(patches),), -1.0, device=patches.device)
    chosen = [patches[torch.randperm(len(patches))[:each]]]
    for _ in range(_ROUNDS - 1):
        likeness = torch.maximum(likeness, (patches @ chosen[-1].T).amax(1))
        chosen.append(patches[likeness.topk(each, largest=False).indices])
    return torch.cat(chosen)
