"""The processes that train together under torchrun. Alone, every step here does nothing."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import distributed

from runtime.backends.cuda import gpu_present

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def broadcast(self, value: _Value) -> _Value:
        """The main process's `value`."""
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box, 0)
        return box[0]

    def average_gradients(self, optimiser: torch.optim.Optimizer) -> None:
        # DistributedDataParallel assumes one loss a forward pass, which a GAN does not keep to.
        if self.size == 1:
            return
        gradients = [p.grad for group in optimiser.param_groups for p in group["params"] if p.grad is not None]
        flat = torch.cat([gradient.flatten() for gradient in gradients])
        distributed.all_reduce(flat)
        for gradient, total in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
            gradient.copy_(total.view(gradient.shape) / self.size)


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"Training runs on the GPU, {torch.cuda.get_device_name(device)}."
    if not gpu_present():
        return "Training runs on the CPU, because there is no NVIDIA GPU."
    cause = (
        f"is built for CUDA {torch.version.cuda}, and cannot use this driver" if torch.version.cuda else "has no CUDA"
    )
    return f"Training runs on the CPU although there is a GPU: torch {torch.__version__} {cause}."


@contextmanager
def join_processes() -> Iterator[ProcessGroup]:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ProcessGroup(device)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
