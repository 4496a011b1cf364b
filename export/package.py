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

from export.familiarity import FIXED_CAMERA_GRID, with_familiarity
from export.files import write_folder
from export.fold import fold_batch_norm
from export.rules import IR_VERSION, OPSET, check_rules
from runtime.agreement import compare, replay
from runtime.backends.cpu import CpuBackend
from runtime.errors import CheckError
from runtime.folder import CALIBRATION, GATE, UNFAMILIARITY, Manifest, graph_name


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
    files, samples = dict(files), {CALIBRATION: dict(calibration), GATE: dict(gate)}
    for number, graph in enumerate(graphs, 1):
        level = number if number < len(graphs) else None
        grid = FIXED_CAMERA_GRID if manifest.task == "inspector" else 1
        model = with_familiarity(to_onnx(graph, gate["frames"][0]), manifest, scene(), grid)
        files[graph_name(level)] = serialised = model.SerializeToString()
        backend = CpuBackend(serialised)
        for arrays in samples.values():
            outputs = run_network(graph, arrays["frames"])
            outputs = replay(backend, arrays["frames"]) | outputs
            # The decisions are what builds are judged by; the maps behind them would only swell the folder.
            arrays |= {
                f"{name}.L{level}" if level else name: outputs[name]
                for name in {"mask", "score", "scores", UNFAMILIARITY} & set(outputs)
            }
        figures, faults = compare(manifest, outputs, replay(backend, gate["frames"]), "fp32")
        if faults:
            raise CheckError(f"the exported graph is refused, because {faults[0]}")
    for name, arrays in samples.items():
        np.savez_compressed(buffer := io.BytesIO(), **arrays)  # type: ignore[arg-type]
        files[name] = buffer.getvalue()
    metrics = manifest.metrics | {f"export_{name}": value for name, value in figures.items()}
    return write_folder(directory, replace(manifest, metrics=metrics), files)
