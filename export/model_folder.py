"""Writing a model folder, with FP32 graphs that are proved to agree with the network that they came from."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from export.graph.familiarity import with_familiarity
from export.publish import write_folder
from runtime.backends.cpu import CpuBackend
from runtime.build_checks import Outputs, run_frames
from runtime.errors import CheckError
from runtime.folder import CALIBRATION, GATE, UNFAMILIARITY, Manifest, graph_name
from runtime.models import checks_for


class Exported(NamedTuple):
    graph: onnx.ModelProto
    run_source: Callable[[np.ndarray], Outputs]  # the network that it came from, on prepared frames


def write_model(
    directory: Path,
    manifest: Manifest,
    levels: Sequence[Exported],
    calibration: Outputs,
    gate: Outputs,
    files: dict[str, bytes],
    scene: Callable[[], Iterable[np.ndarray]],
) -> Manifest:
    """`levels` holds the pruned networks, if any, and the whole one last. `scene` is for `with_familiarity`."""
    files, samples, checks = dict(files), {CALIBRATION: dict(calibration), GATE: dict(gate)}, checks_for(manifest)
    for number, (graph, run_source) in enumerate(levels, 1):
        level = number if number < len(levels) else None
        files[graph_name(level)] = with_familiarity(graph, manifest, scene(), checks.scene_grid).SerializeToString()
        backend = CpuBackend(files[graph_name(level)])
        for arrays in samples.values():
            exported, source = run_frames(backend, arrays["frames"]), run_source(arrays["frames"])
            # Builds are checked by the decisions; the maps behind them would only swell the folder.
            for name, value in {**exported, **source}.items():
                if name in (checks.decision, UNFAMILIARITY):
                    arrays[f"{name}.L{level}" if level else name] = value
        comparison = checks.compare(source, exported, "fp32")  # on the gate's frames, which came last
        if comparison.failures:
            raise CheckError(f"the exported graph is refused, because {comparison.failures[0]}")
    for name, arrays in samples.items():
        np.savez_compressed(buffer := io.BytesIO(), **arrays)  # type: ignore[arg-type]
        files[name] = buffer.getvalue()
    metrics = manifest.metrics | {f"export_{name}": value for name, value in comparison.metrics.items()}
    return write_folder(directory, replace(manifest, metrics=metrics), files)
