"""Folding batch normalisation into the Conv, ConvTranspose or Linear layer before it."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

_TRANSPOSED = (nn.ConvTranspose1d, nn.ConvTranspose2d)
_LINEAR = (nn.Conv1d, nn.Conv2d, nn.Linear, *_TRANSPOSED)
_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)


def fold_batch_norm(network: nn.Module, example: Tensor) -> nn.Module:
    """A copy in evaluation mode with the same outputs and every foldable normalisation gone."""
    network = copy.deepcopy(network).eval()
    folded = {}
    for layer, norm in _pairs(network, example):
        _absorb(layer, norm)
        # timm's BatchNormAct2d is a BatchNorm2d that also applies an activation.
        folded[norm] = getattr(norm, "act", nn.Identity())
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if child in folded:
                setattr(parent, name, folded[child])
    return network.eval()


class _Uses(TorchFunctionMode):
    """Counts the operations that read each tensor."""

    def __init__(self) -> None:
        self.counts: Counter[int] = Counter()

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if any(isinstance(leaf, Tensor) for leaf in tree_leaves(result)):
            self.counts.update(id(leaf) for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor))
        return result


def _pairs(network: nn.Module, example: Tensor) -> list[tuple[Any, Any]]:
    """Pairs come from a real run, since the order in which modules are declared says nothing of the data's flow."""
    calls: Counter[nn.Module] = Counter()
    sources: dict[int, tuple[nn.Module, Tensor, int]] = {}  # holding the tensor keeps its id unique
    candidates = []
    uses = _Uses()

    def record(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        calls[module] += 1
        if not isinstance(module, _NORMS):
            sources[id(output)] = module, output, uses.counts[id(output)]
        elif id(inputs[0]) in sources and module.running_mean is not None:
            candidates.append((*sources[id(inputs[0])], module))

    hooks = [
        module.register_forward_hook(record) for module in network.modules() if isinstance(module, _LINEAR + _NORMS)
    ]
    with torch.no_grad(), uses:
        result = network(example)
    uses.counts.update(id(leaf) for leaf in tree_leaves(result))
    for hook in hooks:
        hook.remove()
    return [
        (layer, norm)
        for layer, tensor, earlier, norm in candidates
        if calls[layer] == calls[norm] == uses.counts[id(tensor)] - earlier == 1
        and not (isinstance(layer, nn.Linear) and tensor.ndim != 2)
    ]


@torch.no_grad()
def _absorb(layer: Any, norm: Any) -> None:
    scale = (norm.running_var.double() + norm.eps).rsqrt() * (norm.weight if norm.affine else 1)
    shift = ((0 if layer.bias is None else layer.bias) - norm.running_mean) * scale + (norm.bias if norm.affine else 0)
    weight = layer.weight.double().contiguous()
    if isinstance(layer, _TRANSPOSED):  # laid out as inputs x (outputs / groups)
        grouped = weight.view(layer.groups, len(weight) // layer.groups, weight.shape[1], -1)
        weight = grouped * scale.view(layer.groups, 1, -1, 1)
    else:
        weight = weight.flatten(1) * scale[:, None]
    dtype = layer.weight.dtype
    layer.weight = nn.Parameter(weight.reshape(layer.weight.shape).to(dtype))
    layer.bias = nn.Parameter(shift.to(dtype))
