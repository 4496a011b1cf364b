"""From a torch network to a folded ONNX graph."""

from __future__ import annotations

import copy
import io
import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
import onnx
import onnxsim
import torch
from torch import nn

from export.graph.fold import fold_batch_norm
from export.graph.rules import IR_VERSION, OPSET, check_rules, name_nodes
from export.model_folder import Exported


def _trace(module: nn.Module, example: torch.Tensor, outputs: Sequence[str]) -> onnx.ModelProto:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The dynamo exporter starts at opset 18, which TensorRT 8.6 refuses.
        torch.onnx.export(
            fold_batch_norm(module, example),
            (example,),
            buffer,  # type: ignore[arg-type]
            input_names=["frame"],
            output_names=list(outputs),
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())


def to_onnx(graph: nn.Module, frame: np.ndarray) -> onnx.ModelProto:
    """Fold, export and simplify a module that takes one prepared frame and names its `outputs`."""
    model, _ = onnxsim.simplify(_trace(graph, torch.from_numpy(frame[None]), graph.outputs))  # type: ignore[arg-type]
    model.ir_version = IR_VERSION
    check_rules(name_nodes(model))
    return model


def foreign_to_onnx(module: nn.Module, size: tuple[int, int]) -> onnx.ModelProto:
    """For a module that takes float NCHW pictures. Of several outputs, the first counts."""
    first = next((layer for layer in module.modules() if isinstance(layer, nn.Conv2d)), None)
    channels = 1 if first is not None and first.in_channels == 1 else 3
    return _trace(copy.deepcopy(module).cpu().float(), torch.zeros(1, channels, size[1], size[0]), ["output"])


def export_network(graph: nn.Module, frame: np.ndarray) -> Exported:
    return Exported(to_onnx(graph, frame), partial(run_network, graph))


@torch.no_grad()
def run_network(graph: nn.Module, frames: np.ndarray) -> dict[str, np.ndarray]:
    runs = [graph.eval()(batch) for batch in torch.from_numpy(frames).split(4)]
    names: Sequence[str] = graph.outputs  # type: ignore[assignment]
    return {name: torch.cat(parts).numpy() for name, parts in zip(names, zip(*runs, strict=True), strict=True)}
