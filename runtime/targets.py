"""The back ends and the precisions. Light to import, so that `--help` can list them."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

PRECISIONS = ("fp32", "fp16", "int8")
JETSON_RELEASE = Path("/etc/nv_tegra_release")  # a file that only a Jetson has


class BackendKind(NamedTuple):
    """A back end runs either the ONNX graph as it is, or an engine that its `engine_library` builds on a GPU."""

    opener: str  # "module:function", called with the file's bytes, the back end's name and a thread count
    engine_library: str | None = None

    @property
    def runs_engines(self) -> bool:
        return self.engine_library is not None


CPU = "cpu"  # which every model folder can run with no build
BACKENDS = {
    CPU: BackendKind("runtime.backends.cpu:open_graph"),
    "tensorrt": BackendKind("runtime.backends.tensorrt:open_engine", "tensorrt"),
    "tensorrt-rtx": BackendKind("runtime.backends.tensorrt:open_engine", "tensorrt_rtx"),
}
