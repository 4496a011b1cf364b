"""A TensorRT or TensorRT-RTX engine: copy in, run, copy out."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import math
from collections import deque
from typing import Any

import numpy as np

from runtime.backends.cuda import open_gpu
from runtime.errors import BackendError
from runtime.targets import BACKENDS

_MODULES = {name: kind.engine_library for name, kind in BACKENDS.items() if kind.engine_library}
# trt.nptype refers to aliases that NumPy has removed.
_DTYPES: dict[str, np.dtype] = {"FLOAT": np.dtype(np.float32), "UINT8": np.dtype(np.uint8)}


def installed_targets() -> list[str]:
    return [target for target, module in _MODULES.items() if importlib.util.find_spec(module)]


def import_tensorrt(target: str) -> Any:
    try:
        return importlib.import_module(_MODULES[target])
    except (ImportError, OSError) as error:
        raise BackendError(f"{target} cannot be imported ({error}); install it, or use the cpu back end") from error


@functools.cache
def error_log(trt: Any) -> Any:
    """TensorRT returns None on failure and logs the cause. It keeps the first logger that it is given, for good."""

    class ErrorLog(trt.ILogger):
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self._errors: deque[str] = deque(maxlen=4)

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                self._errors.append(message)

        def require(self, value: Any, action: str) -> Any:
            if value is None or value is False:
                causes = "; ".join(self._errors) or "no cause was logged"
                self._errors.clear()
                raise BackendError(f"TensorRT could not {action}: {causes}")
            return value

        def create(self, name: str) -> Any:
            """A `Runtime` or a `Builder`. These are where a driver that is too old for this TensorRT shows."""
            try:
                made = getattr(trt, name)(self)
            except TypeError:  # how pybind11 reports a null pointer
                made = None
            return self.require(made, f"create a {name} (check the driver with `coal-run doctor`)")

    return ErrorLog()


class TensorRtBackend:
    def __init__(self, engine: bytes, target: str, graph_replay: bool = True, pinned: bool = True) -> None:
        self._gpu = open_gpu()  # first, because creating a Runtime with no driver crashes the process
        self._closed = False
        self._runtime: Any = None
        self._engine: Any = None
        self._context: Any = None
        try:
            with self._gpu.current():
                self._load(import_tensorrt(target), engine, pinned)
                self._enqueue()  # the first enqueue sets things up in ways that a capture forbids
                self._gpu.synchronize()
                self._launch = self._gpu.capture(self._enqueue) if graph_replay else self._enqueue
        except BaseException:
            self.close()
            raise

    def _load(self, trt: Any, serialised: bytes, pinned: bool) -> None:
        self._log = log = error_log(trt)
        self._runtime = log.create("Runtime")
        self._engine = log.require(self._runtime.deserialize_cuda_engine(serialised), "load the engine")
        self._context = log.require(self._engine.create_execution_context(), "create an execution context")
        self._outputs: dict[str, tuple[np.ndarray, int]] = {}
        for index in range(self._engine.num_io_tensors):
            name = self._engine.get_tensor_name(index)
            shape = tuple(self._engine.get_tensor_shape(name))
            dtype = _DTYPES[self._engine.get_tensor_dtype(name).name]
            size = math.prod(shape) * dtype.itemsize
            host = (self._gpu.pinned(size) if pinned else np.empty(size, np.uint8)).view(dtype).reshape(shape)
            host.fill(0)
            address = self._gpu.allocate(host.nbytes)
            log.require(self._context.set_tensor_address(name, address), f"bind {name}")
            if self._engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT:
                self.input, self._input_address = host, address
            else:
                self._outputs[name] = host, address

    def _enqueue(self) -> None:
        self._gpu.upload(self._input_address, self.input)
        self._log.require(self._context.execute_async_v3(self._gpu.stream), "run the engine")
        for host, address in self._outputs.values():
            self._gpu.download(host, address)

    def run(self) -> dict[str, np.ndarray]:
        with self._gpu.current():
            try:
                self._launch()
            finally:
                self._gpu.synchronize()
        return {name: host.copy() for name, (host, _) in self._outputs.items()}

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        try:
            with self._gpu.current():
                try:
                    self._gpu.synchronize()
                finally:
                    self._context = None
                    self._engine = None
                    self._runtime = None
        finally:
            self._gpu.close()


def open_engine(engine: bytes, name: str, threads: int | None) -> TensorRtBackend:
    return TensorRtBackend(engine, name)
