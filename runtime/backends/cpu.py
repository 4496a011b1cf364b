"""ONNX Runtime on the CPU."""

from __future__ import annotations

import os
import platform
import re
from pathlib import Path
from typing import Any

import numpy as np

from runtime.errors import BackendError

# The networks are too small to feed more threads, and the control software needs cores too.
_MAX_DEFAULT_THREADS = 4


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    match = re.search(r"(?:model name|CPU part)\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{match[1] if match else platform.processor()} ({platform.machine()})"


def open_session(graph: bytes, threads: int | None = None, optimise: bool = True) -> Any:
    import onnxruntime as ort  # a box that runs engines never needs it

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads or min(cores, _MAX_DEFAULT_THREADS)
    options.log_severity_level = 3
    # Workers spin between layers, which is fast, but sleep between frames.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return ort.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions share no base class
        raise BackendError(f"ONNX Runtime {ort.__version__} cannot load the graph: {error}") from error


class CpuBackend:
    def __init__(self, graph: bytes, threads: int | None = None, optimise: bool = True) -> None:
        self._session = open_session(graph, threads, optimise)
        (frame,) = self._session.get_inputs()
        self.input = np.zeros(frame.shape, np.uint8)
        self._feed = {frame.name: self.input}
        self._names = [output.name for output in self._session.get_outputs()]

    def run(self) -> dict[str, np.ndarray]:
        return dict(zip(self._names, self._session.run(self._names, self._feed), strict=True))

    def close(self) -> None:
        self._session = None
