"""The state of a training run, saved without pickles."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from runtime.errors import InputError
from runtime.files import write_whole


@dataclass
class Progress:
    fingerprint: str  # of the data and settings, so that a run resumes only as itself
    step: int = 0
    seconds: float = 0.0
    data_seconds: float = 0.0
    best_step: int = 0
    history: list[tuple[int, float, float]] = field(default_factory=list)  # step, loss, held-out figure


def snapshot(network: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in network.state_dict().items()}


@dataclass
class Checkpoint:
    progress: Progress
    groups: dict[str, dict[str, Tensor]]  # "now", "best" and one for each optimiser

    @classmethod
    def take(
        cls, progress: Progress, network: nn.Module, best: dict[str, Tensor], optimisers: list[torch.optim.Optimizer]
    ) -> Checkpoint:
        groups = {"now": snapshot(network), "best": best}
        for number, optimiser in enumerate(optimisers):
            states = optimiser.state_dict()["state"].items()
            groups[str(number)] = {f"{i}.{k}": v.cpu().contiguous() for i, state in states for k, v in state.items()}
        return cls(progress, groups)

    def restore(self, network: nn.Module, optimisers: list[torch.optim.Optimizer]) -> None:
        network.load_state_dict(self.groups["now"])
        for number, optimiser in enumerate(optimisers):
            parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, value in self.groups.get(str(number), {}).items():
                index, name = key.split(".")
                # A fused optimiser walks raw memory, so its state must be laid out as the parameter is.
                like = parameters[int(index)]
                state[int(index)][name] = torch.empty_like(like).copy_(value) if value.ndim else value
            optimiser.load_state_dict({**optimiser.state_dict(), "state": state})

    def write(self, path: Path) -> None:
        tensors = {f"{group}/{name}": value for group, named in self.groups.items() for name, value in named.items()}
        write_whole(path, save(tensors, {"progress": json.dumps(asdict(self.progress))}))

    @classmethod
    def read(cls, path: Path) -> Checkpoint:
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safe_open(path, "pt") as file:
                for key in file.keys():  # noqa: SIM118
                    group, name = key.split("/")
                    groups[group][name] = file.get_tensor(key).clone()
                return cls(Progress(**json.loads(file.metadata()["progress"])), dict(groups))
        except SafetensorError as error:
            raise InputError(f"{path}: damaged ({error}); delete it to start afresh") from error
