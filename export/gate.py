"""The accuracy gate: a build must decide as the trained network did, on frames that it was not calibrated on."""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace

import onnx

from export.precision.fp16 import open_simulation
from export.target import Target
from runtime.backends import Backend, median_ms, open_backend
from runtime.build_checks import run_frames
from runtime.errors import CheckError
from runtime.folder import CALIBRATION, ENGINE, GATE, GRAPH, Build, ModelFolder
from runtime.models import checks_for

_ADVICE = {
    "fp32": "report this with the output of `coal-run doctor`",
    "fp16": "use --precision fp32",
    "int8": "try --calibration with frames from the camera, or use --precision fp16 (GPU) or fp32 (CPU)",
}


def pass_gate(folder: ModelFolder, build: Build, target: Target, files: dict[str, bytes]) -> Build:
    """`build` with what the gate measured, or `CheckError`."""
    checks, reference = checks_for(folder.manifest), folder.samples(GATE, build.level)
    tested, backend = _open(build, target, files)
    with closing(backend):
        threshold = checks.build_threshold(backend, folder.samples(CALIBRATION, build.level))
        comparison = checks.gate(reference, run_frames(backend, reference["frames"]), build.precision, threshold)
        if comparison.failures:
            failures = "; ".join(comparison.failures)
            raise CheckError(f"{build.key} is refused: {failures}. To go on, {_ADVICE[build.precision]}")
        latency_ms = median_ms([backend])[0] if target.gpu else None
    return replace(build, threshold=threshold, latency_ms=latency_ms, gate={"judged": tested, **comparison.metrics})


def _open(build: Build, target: Target, files: dict[str, bytes]) -> tuple[str, Backend]:
    """The nearest thing to the build that this machine can run, and what it is."""
    if target.gpu:
        return "the engine", open_backend(target.name, files[ENGINE])
    if build.is_engine or build.precision == "fp16":
        return "the graph, with its rounding simulated on the CPU", open_simulation(onnx.load_from_string(files[GRAPH]))
    return "the graph", open_backend(target.name, files[GRAPH], threads=1)
