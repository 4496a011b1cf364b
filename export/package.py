"""Writing a trained network as a model folder, with a folded FP32 graph that is proved to agree with it."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxsim
import torch
from torch import nn

from export.graph.familiarity import with_familiarity
from export.graph.fold import fold_batch_norm
from export.graph.rules import IR_VERSION, OPSET, check_rules
from export.publish import write_folder
from runtime.backends.cpu import CpuBackend
from runtime.build_checks import run_frames
from runtime.errors import CheckError
from runtime.folder import CALIBRATION, GATE, UNFAMILIARITY, Manifest, graph_name
from runtime.models import checks_for


def to_onnx(graph: nn.Module, frame: np.ndarray) -> onnx.ModelProto:
    """Fold, export and simplify a module that takes one prepared frame and names its `outputs`."""
    example, buffer = torch.from_numpy(frame[None]), io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The dynamo exporter starts at opset 18, which TensorRT 8.6 refuses.
        torch.onnx.export(
            fold_batch_norm(graph, example),
            (example,),
            buffer,  # type: ignore[arg-type]
            input_names=["frame"],
            output_names=list(graph.outputs),  # type: ignore[arg-type]
            opset_version=OPSET,
            dynamo=False,
        )
    model, _ = onnxsim.simplify(onnx.load_from_string(buffer.getvalue()))
    model.ir_version = IR_VERSION
    # The FP16 and INT8 passes look for weights among the initialisers, and tell nodes by name.
    for number, node in enumerate(list(model.graph.node)):
        node.name = node.name or f"{node.op_type}_{number}"
        if node.op_type == "Constant":
            model.graph.initializer.append(node.attribute[0].t)
            model.graph.initializer[-1].name = node.output[0]
            model.graph.node.remove(node)
    check_rules(model)
    return model


@torch.no_grad()
def run_network(graph: nn.Module, frames: np.ndarray) -> dict[str, np.ndarray]:
    runs = [graph.eval()(batch) for batch in torch.from_numpy(frames).split(4)]
    names: Sequence[str] = graph.outputs  # type: ignore[assignment]
    return {name: torch.cat(parts).numpy() for name, parts in zip(names, zip(*runs, strict=True), strict=True)}


def write_model(
    directory: Path,
    manifest: Manifest,
    graphs: Sequence[nn.Module],
    calibration: dict[str, np.ndarray],
    gate: dict[str, np.ndarray],
    files: dict[str, bytes],
    scene: Callable[[], Iterable[np.ndarray]],
) -> Manifest:
    """`graphs` holds the pruned levels, if any, and the whole network last. `scene` is for `with_familiarity`."""
    files, samples, checks = dict(files), {CALIBRATION: dict(calibration), GATE: dict(gate)}, checks_for(manifest)
    for number, graph in enumerate(graphs, 1):
        level = number if number < len(graphs) else None
        model = with_familiarity(to_onnx(graph, gate["frames"][0]), manifest, scene(), checks.scene_grid)
        files[graph_name(level)] = serialised = model.SerializeToString()
        for arrays in samples.values():
            exported = run_frames(CpuBackend(serialised), arrays["frames"])
            trained = run_network(graph, arrays["frames"])
            # Builds are checked by the decisions; the maps behind them would only swell the folder.
            kept = {
                name: value for name, value in (exported | trained).items() if name in (checks.decision, UNFAMILIARITY)
            }
            arrays |= {f"{name}.L{level}" if level else name: value for name, value in kept.items()}
        comparison = checks.compare(trained, exported, "fp32")  # on the gate's frames, which came last
        if comparison.failures:
            raise CheckError(f"the exported graph is refused, because {comparison.failures[0]}")
    for name, arrays in samples.items():
        np.savez_compressed(buffer := io.BytesIO(), **arrays)  # type: ignore[arg-type]
        files[name] = buffer.getvalue()
    metrics = manifest.metrics | {f"export_{name}": value for name, value in comparison.metrics.items()}
    return write_folder(directory, replace(manifest, metrics=metrics), files)
