"""ONNX Runtime on the CPU."""

from __future__ import annotations

import functools
import os
import platform
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from runtime.backends import median_ms
from runtime.errors import BackendError

# The networks are too small to feed more threads, and the control software needs cores too.
_MAX_DEFAULT_THREADS = 4
# One thread is steadier and leaves a core free, so more must earn their place.
_WORTHWHILE_GAIN = 1.05
_OFFLINE_CORES = Path("/sys/devices/system/cpu/offline")


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    match = re.search(r"(?:model name|CPU part)\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{match[1] if match else platform.processor()} ({platform.machine()})"


def default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MAX_DEFAULT_THREADS)


@functools.cache
def import_onnxruntime() -> Any:
    """Only when it is needed, since a box that runs engines never loads it."""
    # On Arm, some versions abort the process while any core is offline, as in a Jetson's low-power modes.
    if platform.machine() == "aarch64" and _OFFLINE_CORES.exists() and (cores := _OFFLINE_CORES.read_text().strip()):
        trial = subprocess.run([sys.executable, "-c", "import onnxruntime"], capture_output=True, check=False)
        if trial.returncode < 0:
            raise BackendError(
                f"this ONNX Runtime crashes while CPU cores are offline ({cores}); choose a power mode with all cores "
                "(`sudo nvpmodel -m N`). An engine that is already built runs in any mode"
            )
    import onnxruntime

    return onnxruntime


def open_session(graph: bytes, threads: int | None = None, optimise: bool = True) -> Any:
    ort = import_onnxruntime()
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads or default_threads()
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


def open_graph(graph: bytes, name: str, threads: int | None) -> CpuBackend:
    if threads:
        return CpuBackend(graph, threads)
    # Handing a small layer to another core can cost more than it saves, and only a trial on this machine tells.
    several = CpuBackend(graph)
    if default_threads() == 1:
        return several
    one = CpuBackend(graph, 1)
    one_ms, several_ms = median_ms([one, several], turns=11)
    return several if one_ms > _WORTHWHILE_GAIN * several_ms else one
