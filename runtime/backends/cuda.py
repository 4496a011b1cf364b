"""One thin interface over cuda-bindings and pycuda: the primary context, a stream, and buffers."""

from __future__ import annotations

import ctypes
import importlib
import os
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from runtime.errors import BackendError

# Older versions hold the GIL while they wait for the GPU, so a hung GPU would stop every thread of the process.
_OLDEST_CUDA_BINDINGS = (12, 9, 1)

_initialised_in: int | None = None
# By binding, retained once and never released: pycuda leaves a context current when it releases it, and a context that
# is destroyed takes a large part of a second to make again.
_primary_contexts: dict[str, Any] = {}
_opening = threading.Lock()


class Gpu(ABC):
    """The first visible GPU. All but `current` and `close` must be called inside `with gpu.current()`."""

    binding: str
    name: str
    sm: int
    cuda_version: int  # the newest that the driver runs: 12020 is CUDA 12.2
    stream: int

    def __init__(self) -> None:
        self._buffers = ExitStack()
        self._closed = False

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make the primary context, which torch and TensorRT share, current in the calling thread."""
        self._push()
        try:
            yield
        finally:
            self._pop()

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        with self.current():
            self._buffers.close()

    def _primary_context(self, retain: Callable[[], Any]) -> Any:
        with _opening:
            if self.binding not in _primary_contexts:
                _primary_contexts[self.binding] = context = retain()
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(context))  # or pycuda would detach it as Python exits
            return _primary_contexts[self.binding]

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """A faster way to repeat `enqueue` where the binding has CUDA graphs, and otherwise `enqueue` itself."""
        return enqueue

    @abstractmethod
    def pinned(self, size: int) -> np.ndarray:
        """Page-locked host bytes, valid until `close`."""

    @abstractmethod
    def allocate(self, size: int) -> int:
        """The address of device bytes, valid until `close`."""

    @abstractmethod
    def upload(self, address: int, host: np.ndarray) -> None: ...

    @abstractmethod
    def download(self, host: np.ndarray, address: int) -> None: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def _push(self) -> None: ...

    @abstractmethod
    def _pop(self) -> None: ...


class CudaBindingsGpu(Gpu):
    binding = "cuda-bindings"

    def __init__(self, driver: Any) -> None:
        super().__init__()
        self._driver = driver
        self._call("cuInit", 0)
        self.cuda_version = self._call("cuDriverGetVersion")
        self._device = self._call("cuDeviceGet", 0)
        self.name = self._call("cuDeviceGetName", 128, self._device).split(b"\0")[0].decode()
        attribute = driver.CUdevice_attribute
        major = self._call("cuDeviceGetAttribute", attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, self._device)
        minor = self._call("cuDeviceGetAttribute", attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, self._device)
        self.sm = 10 * major + minor
        self._context = self._primary_context(lambda: self._call("cuDevicePrimaryCtxRetain", self._device))
        with self.current():
            self._stream = self._call("cuStreamCreate", driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
        self._buffers.callback(self._call, "cuStreamDestroy", self._stream)
        self.stream = int(self._stream)

    def _call(self, name: str, *arguments: Any) -> Any:
        code, *values = getattr(self._driver, name)(*arguments)
        if code != self._driver.CUresult.CUDA_SUCCESS:
            raise BackendError(f"{name} failed with {code.name}")
        return values[0] if values else None

    def pinned(self, size: int) -> np.ndarray:
        address = self._call("cuMemHostAlloc", size, 0)
        self._buffers.callback(self._call, "cuMemFreeHost", address)
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(int(address)))

    def allocate(self, size: int) -> int:
        address = self._call("cuMemAlloc", size)
        self._buffers.callback(self._call, "cuMemFree", address)
        return int(address)

    def upload(self, address: int, host: np.ndarray) -> None:
        self._call("cuMemcpyHtoDAsync", address, host.ctypes.data, host.nbytes, self._stream)

    def download(self, host: np.ndarray, address: int) -> None:
        self._call("cuMemcpyDtoHAsync", host.ctypes.data, address, host.nbytes, self._stream)

    def synchronize(self) -> None:
        self._call("cuStreamSynchronize", self._stream)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        # In the default, global mode a capture makes other threads' CUDA calls fail.
        mode = self._driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        self._call("cuStreamBeginCapture", self._stream, mode)
        try:
            try:
                enqueue()
            finally:
                graph = self._call("cuStreamEndCapture", self._stream)
                self._buffers.callback(self._call, "cuGraphDestroy", graph)
            executable = self._call("cuGraphInstantiate", graph, 0)
        except BackendError:  # some engines cannot be captured; they give the same answers without a graph
            return enqueue
        self._buffers.callback(self._call, "cuGraphExecDestroy", executable)
        return lambda: self._call("cuGraphLaunch", executable, self._stream)

    def _push(self) -> None:
        self._call("cuCtxPushCurrent", self._context)

    def _pop(self) -> None:
        self._call("cuCtxPopCurrent")


class PyCudaGpu(Gpu):
    binding = "pycuda"
    _NON_BLOCKING = 1

    def __init__(self, driver: Any) -> None:
        super().__init__()
        self._driver = driver
        self._call(driver.init)
        self.cuda_version = self._call(driver.get_driver_version)
        device = self._call(driver.Device, 0)
        self.name = device.name()
        major, minor = device.compute_capability()
        self.sm = 10 * major + minor
        self._context = self._primary_context(lambda: self._call(device.retain_primary_context))
        with self.current():
            self._stream = self._call(driver.Stream, self._NON_BLOCKING)
        self._buffers.callback(delattr, self, "_stream")  # pycuda destroys a stream with its last reference
        self.stream = self._stream.handle

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except self._driver.Error as error:
            raise BackendError(str(error)) from error

    def pinned(self, size: int) -> np.ndarray:
        host = self._call(self._driver.pagelocked_empty, size, np.uint8)
        self._buffers.callback(host.base.free)
        return host

    def allocate(self, size: int) -> int:
        allocation = self._call(self._driver.mem_alloc, size)
        self._buffers.callback(allocation.free)
        return int(allocation)

    def upload(self, address: int, host: np.ndarray) -> None:
        self._call(self._driver.memcpy_htod_async, address, host, self._stream)

    def download(self, host: np.ndarray, address: int) -> None:
        self._call(self._driver.memcpy_dtoh_async, host, address, self._stream)

    def synchronize(self) -> None:
        self._call(self._stream.synchronize)

    def _push(self) -> None:
        self._call(self._context.push)

    def _pop(self) -> None:
        self._call(self._driver.Context.pop)


def open_gpu() -> Gpu:
    """Open the GPU through cuda-bindings, or pycuda without it. Raises `BackendError` with the cause."""
    global _initialised_in
    if _initialised_in not in (None, os.getpid()):
        raise BackendError("CUDA was started before this process was forked; use the 'spawn' start method")
    kinds: dict[str, Callable[[Any], Gpu]] = {"cuda.bindings.driver": CudaBindingsGpu, "pycuda.driver": PyCudaGpu}
    trouble = "no CUDA binding can be imported"
    for module, kind in kinds.items():
        try:
            driver = importlib.import_module(module)
        except ImportError:
            continue
        if kind is CudaBindingsGpu and _cuda_bindings_version() < _OLDEST_CUDA_BINDINGS:
            trouble = "cuda-bindings is older than 12.9.1, and would freeze the whole process if the GPU hung"
            continue
        try:
            gpu = kind(driver)
        except RuntimeError as error:
            raise BackendError(f"no usable NVIDIA GPU or driver ({error})") from error
        _initialised_in = os.getpid()
        return gpu
    raise BackendError(f"{trouble}; run `pip install cuda-bindings --upgrade`, or install pycuda")


def _cuda_bindings_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", importlib.import_module("cuda.bindings").__version__)[:3]))


def gpu_present() -> bool:
    """Ask the driver itself, so that a box which only lacks a binding is not taken for one without a GPU."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    # 100 is CUDA_ERROR_NO_DEVICE and 34 a stub library; any other failure is a GPU in trouble.
    return driver.cuInit(0) not in (34, 100)
