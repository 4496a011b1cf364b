"""One build: change the precision, make the engine, pass the gate, publish. No torch is needed."""

from __future__ import annotations

import hashlib
import time
from contextlib import closing, suppress
from dataclasses import dataclass, replace

import numpy as np
import onnx

from export.engine import build_engine
from export.files import publish
from export.gate import carry_threshold, judge, open_simulation
from export.half import risky_layers, to_half
from export.rules import check_rules
from export.target import Target
from runtime.backends import Backend, median_ms
from runtime.backends.cpu import CpuBackend, cpu_name, import_onnxruntime
from runtime.backends.tensorrt import TensorRtBackend
from runtime.errors import CheckError, InputError, ModelError
from runtime.folder import (
    CALIBRATION,
    ENGINE,
    GATE,
    GRAPH,
    NORMAL,
    TIMING_CACHE,
    Build,
    ModelFolder,
    graph_name,
    verify,
)

_ADVICE = {
    "fp32": "report this with the output of `coal-run doctor`",
    "fp16": "use --precision fp32",
    "int8": "try --calibration with frames from the camera, or use --precision fp16 (GPU) or fp32 (CPU)",
}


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
    graph_hash, cpu = folder.manifest.files[graph_name(level)], cpu_name() if target.name == "cpu" else None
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
    if target.name != "cpu" and not target.gpu:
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
    manifest, for_engine = folder.manifest, target.name != "cpu"
    calibration = folder.samples(CALIBRATION, build.level)
    frames = calibration["frames"] if own_frames is None else own_frames
    if own_frames is not None and manifest.task == "inspector":  # ranges from normal footage alone would clip objects
        frames = np.concatenate([frames, calibration["frames"][calibration["labels"] != NORMAL]])
    model, float_layers = onnx.load(folder.path / graph_name(build.level)), []
    if build.precision == "fp16":
        float_layers = risky_layers(model, frames)
        model = to_half(model, float_layers)
    elif build.precision == "int8":
        import_onnxruntime()
        from export.int8 import to_int8  # the quantiser takes a second to import

        model, float_layers = to_int8(model, manifest, frames, for_engine)
    if for_engine or build.precision != "int8":
        check_rules(model)
    files = {GRAPH: model.SerializeToString()}
    if for_engine:
        with target.building():
            files[ENGINE], files[TIMING_CACHE] = build_engine(
                files[GRAPH], target.name, build.precision, target.sm, float_layers, _timing_cache(folder, build)
            )

    backend: Backend
    if target.gpu:
        judged, backend = "the engine", TensorRtBackend(files[ENGINE], target.name)
    elif for_engine or build.precision == "fp16":
        judged, backend = "the graph, with its rounding simulated on the CPU", open_simulation(model)
    else:
        judged, backend = "the graph", CpuBackend(files[GRAPH])
    with closing(backend):
        threshold = carry_threshold(manifest, backend, calibration) if manifest.task == "inspector" else None
        figures, faults = judge(manifest, backend, folder.samples(GATE, build.level), build.precision, threshold)
        if faults:
            raise CheckError(f"{build.key} is refused: {'; '.join(faults)}. To go on, {_ADVICE[build.precision]}")
        if target.gpu:
            build = replace(build, latency_ms=median_ms([backend])[0])
    if not for_engine:
        own, trained = median_ms([CpuBackend(files[GRAPH]), CpuBackend((folder.path / GRAPH).read_bytes())])
        same_graph = build.precision == "fp32" and not build.level
        build = replace(build, latency_ms=own, speed_up=1.0 if same_graph else trained / own)
    gate = {"judged": judged, **figures}
    return Candidate(
        replace(build, built=time.time(), threshold=threshold, gate=gate, float_layers=float_layers), files
    )


def _timing_cache(folder: ModelFolder, build: Build) -> bytes:
    with suppress(ModelError):
        for other in reversed(folder.builds()):
            if (other.target, other.tensorrt, other.sm) == (build.target, build.tensorrt, build.sm):
                verify(directory := folder.build_folder(other.key), other.files)
                return (directory / TIMING_CACHE).read_bytes()
    return b""
