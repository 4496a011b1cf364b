"""Pictures as the generators see them, and how far apart two sets of them are."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_PATCH = 5


def to_signal(pictures: np.ndarray | Tensor) -> Tensor:
    """uint8 NHWC to NCHW from -1 to 1."""
    return torch.as_tensor(pictures).permute(0, 3, 1, 2).float() / 127.5 - 1


def to_pictures(signal: Tensor) -> np.ndarray:
    levels = (signal + 1).mul_(127.5).round_().clamp_(0, 255)
    return levels.to(torch.uint8).permute(0, 2, 3, 1).contiguous().cpu().numpy()


def patch_distance(real: Tensor, fake: Tensor, directions: int = 32, most: int = 2048) -> Tensor:
    """The sliced Wasserstein distance between the 5x5 patches of two batches, in units of the signal."""
    filters = torch.randn(directions, real.shape[1], _PATCH, _PATCH, device=real.device)
    filters = filters / filters.flatten(1).norm(dim=1).view(-1, 1, 1, 1)
    sides = [functional.conv2d(side, filters).transpose(0, 1).flatten(1) for side in (real, fake)]
    count = min(most, *(side.shape[1] for side in sides))
    first, second = (side[:, torch.randperm(side.shape[1])[:count]].sort().values for side in sides)
    return (first - second).abs().mean()
