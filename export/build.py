"""One build: change the precision, make the engine, pass the gate, publish. No torch is needed."""

from __future__ import annotations

import hashlib
import time
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import onnx

from export.engine import build_engine
from export.gate import pass_gate
from export.graph.rules import check_rules
from export.precision.fp16 import risky_layers, to_half
from export.publish import publish
from export.target import Target
from runtime.backends import median_ms, open_backend
from runtime.backends.cpu import cpu_name, default_threads, import_onnxruntime
from runtime.errors import CheckError, InputError, ModelError
from runtime.folder import (
    CALIBRATION,
    ENGINE,
    GRAPH,
    TIMING_CACHE,
    Build,
    ModelFolder,
    graph_name,
    verify,
)
from runtime.models import checks_for


@dataclass(frozen=True)
class Candidate:
    """A build that has passed the gate and is not yet in the folder."""

    build: Build
    files: dict[str, bytes]


def build_model(
    folder: ModelFolder,
    precision: str,
    target: Target,
    level: int | None = None,
    budget_ms: float | None = None,
    calibration: np.ndarray | None = None,
    force: bool = False,
) -> tuple[Build, bool]:
    """The published build, and whether it was there already. A failure leaves the folder as it was."""
    if (level and not 1 <= level <= folder.levels) or (level and folder.levels == 1):
        raise InputError(f"{folder.manifest.arch} has no level {level}; r2unetpp and unetpp can be pruned to 1-4")
    level = level if level != folder.levels else None
    if budget_ms:
        candidate = _best_within(folder, precision, target, budget_ms, calibration)
    else:
        wanted = _describe(folder, precision, target, level, calibration)
        if not force and (existing := _reusable(folder, wanted)):
            return existing, True
        candidate = _make(folder, wanted, target, calibration)
    return publish(folder.path, candidate.build, candidate.files), False


def _describe(
    folder: ModelFolder, precision: str, target: Target, level: int | None, calibration: np.ndarray | None
) -> Build:
    frames = None if calibration is None else hashlib.sha256(calibration.tobytes()).hexdigest()
    graph_hash, cpu = folder.manifest.files[graph_name(level)], None if target.is_engine else cpu_name()
    return Build(graph_hash, precision, target.name, target.sm, target.tensorrt, target.gpu, cpu, level, frames)


def _reusable(folder: ModelFolder, wanted: Build) -> Build | None:
    with suppress(ModelError):  # a damaged build is built again
        builds = folder.builds()
        for build in builds:
            same = all(getattr(build, name) == getattr(wanted, name) for name in ("key", "gpu", "cpu"))
            if same and wanted.calibration in (None, build.calibration) and builds[-1].level == wanted.level:
                folder.runnable(build)
                return build
    return None


def _best_within(
    folder: ModelFolder, precision: str, target: Target, budget_ms: float, calibration: np.ndarray | None
) -> Candidate:
    if target.is_engine and not target.gpu:
        raise InputError("--budget-ms needs the GPU that will run the engine, in order to time it")
    candidates, refusals = [], []
    for level in (*range(1, folder.levels), None):
        try:
            candidate = _make(folder, _describe(folder, precision, target, level, calibration), target, calibration)
        except CheckError as error:
            refusals.append(str(error))
            continue
        if (candidate.build.latency_ms or 0) > budget_ms:
            refusals.append(f"{candidate.build.key} takes {candidate.build.latency_ms:.2f} ms")
            break
        candidates.append(candidate)
    if not candidates:
        raise CheckError(f"no build fits in {budget_ms:g} ms: {'; '.join(refusals)}")
    return max(candidates, key=lambda candidate: candidate.build.gate.get("miou", 0))


def _make(folder: ModelFolder, build: Build, target: Target, own_frames: np.ndarray | None) -> Candidate:
    stored = folder.samples(CALIBRATION, build.level)
    frames = stored["frames"]
    if own_frames is not None:
        frames = checks_for(folder.manifest).calibration_frames(own_frames, stored)
    model, float_layers = _at_precision(folder, build, frames)
    files = {GRAPH: model.SerializeToString()}
    if build.is_engine:
        with target.building():
            files[ENGINE], files[TIMING_CACHE] = build_engine(
                files[GRAPH], target.name, build.precision, target.sm, float_layers, _timing_cache(folder, build)
            )
    build = pass_gate(folder, build, target, files)
    if not build.is_engine:
        graphs = files[GRAPH], (folder.path / GRAPH).read_bytes()
        own_ms, trained_ms = median_ms([open_backend(target.name, graph, default_threads()) for graph in graphs])
        same_graph = build.precision == "fp32" and not build.level
        build = replace(build, latency_ms=own_ms, speed_up=1.0 if same_graph else trained_ms / own_ms)
    return Candidate(replace(build, built=time.time(), float_layers=float_layers), files)


def _at_precision(folder: ModelFolder, build: Build, frames: np.ndarray) -> tuple[onnx.ModelProto, list[str]]:
    """The build's graph, and the layers in it that stay in FP32."""
    model, float_layers = onnx.load(folder.path / graph_name(build.level)), []
    if build.precision == "fp16":
        float_layers = risky_layers(model, frames)
        model = to_half(model, float_layers)
    elif build.precision == "int8":
        import_onnxruntime()
        from export.precision.int8 import to_int8  # the quantiser takes a second to import

        model, float_layers = to_int8(model, folder.manifest, frames, build.is_engine)
    if build.is_engine or build.precision != "int8":  # a CPU's INT8 is of a kind that TensorRT refuses
        check_rules(model)
    return model, float_layers


def _timing_cache(folder: ModelFolder, build: Build) -> bytes:
    with suppress(ModelError):
        for other in reversed(folder.builds()):
            if (other.target, other.tensorrt, other.sm) == (build.target, build.tensorrt, build.sm):
                verify(directory := folder.build_folder(other.key), other.files)
                return (directory / TIMING_CACHE).read_bytes()
    return b""
