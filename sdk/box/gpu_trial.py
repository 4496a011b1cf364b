"""Building a tiny engine and running it, which shows that the driver, TensorRT and the binding work together."""

from __future__ import annotations

import importlib.util
from contextlib import closing

import numpy as np

from export.engine import build_engine
from export.target import resolve_target
from runtime.backends.tensorrt import TensorRtBackend, error_log, import_tensorrt
from runtime.errors import BackendError

_GRAPH = """
<ir_version: 8, opset_import: ["" : 17]> trial (uint8[1,4,4,1] frame) => (float[1,4,4,1] doubled) {
    pixels = Cast<to=1>(frame)
    doubled = Add(pixels, pixels)
}
"""


def try_engine(name: str) -> str:
    target = resolve_target(name)
    with target.building():
        error_log(import_tensorrt(name)).create("Runtime")
        if not importlib.util.find_spec("onnx"):
            return f"{name} starts; no engine was tried, since building one needs the export extra"
        import onnx.parser

        engine, _ = build_engine(onnx.parser.parse_model(_GRAPH).SerializeToString(), name, "fp32", target.sm)
    with closing(TensorRtBackend(engine, name)) as backend:
        backend.input[:] = pixels = np.arange(backend.input.size).reshape(backend.input.shape)
        if not np.array_equal(backend.run()["doubled"], 2 * pixels):
            raise BackendError("a tiny engine gives wrong answers")
    return f"{name} built and ran a tiny engine"
