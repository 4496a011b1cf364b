"""Which networks, at which input sizes, answer within a time budget on this box."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from export.engine import build_engine
from export.graph.rules import count_flops
from export.precision.fp16 import to_half
from export.target import Target
from runtime.backends import median_ms, open_backend
from runtime.files import write_once

SIZES = {
    "segmenter": ((320, 192), (512, 288), (768, 448), (1024, 576)),
    "inspector": ((256, 256), (384, 384), (512, 512)),
}
ARCHITECTURES = ("fast", "accurate")
_TURNS = 7
_NETWORK_SHARE = 0.7  # of the budget; the rest is for preparing the frame, the result, and a slow moment


def time_sizes(budget_ms: float, target: Target, graphs: Path) -> Iterator[dict[str, Any]]:
    """Graphs that are not in `graphs` are made there, with torch. Each network grows until it is too slow."""
    for task, arch in itertools.product(SIZES, ARCHITECTURES):
        for width, height in SIZES[task]:
            path = graphs / f"{task}-{arch}-{width}x{height}.onnx"
            if not path.exists():
                write_once(path, _untrained_graph(task, arch, width, height), "choose another folder")
            model = onnx.load(path)
            network_ms = _network_ms(model, target)
            fits = network_ms <= _NETWORK_SHARE * budget_ms
            row = {"task": task, "arch": arch, "size": f"{width}x{height}", "gflop": count_flops(model) / 1e9}
            yield row | {"network_ms": network_ms, "fits": fits}
            if not fits:
                break


def _network_ms(model: onnx.ModelProto, target: Target) -> float:
    content = model.SerializeToString()
    if target.is_engine:
        with target.building():
            content, _ = build_engine(to_half(model).SerializeToString(), target.name, "fp16", target.sm)
    with closing(open_backend(target.name, content)) as backend:
        backend.input[:] = np.random.default_rng(0).integers(256, size=backend.input.shape)
        return median_ms([backend], _TURNS)[0]


def _untrained_graph(task: str, arch: str, width: int, height: int) -> bytes:
    from export.graph.from_torch import to_onnx
    from train.untrained import UNTRAINED

    return to_onnx(UNTRAINED[task](arch, width, height), np.zeros((height, width, 3), np.uint8)).SerializeToString()
