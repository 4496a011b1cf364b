"""Strict doubles of cuda-bindings, pycuda and TensorRT over one simulated GPU.

Work is queued on a stream and happens only at a synchronise, so a missing wait gives stale bytes. Anything that would
crash or misbehave on a real GPU is raised and also noted in `Machine.misuse`. An "engine" is an ONNX graph.
`test_doubles.py` holds these names and signatures against the real libraries.
"""

import ctypes
import enum
import importlib.machinery
import itertools
import sys
import threading
from types import ModuleType, SimpleNamespace

import numpy as np


class Machine:
    def __init__(self):
        self.alive, self.sm, self.started = True, 86, False
        self.enqueue_works, self.capturable, self.tamper = True, True, None
        self.retained, self.memory, self.pinned, self.streams, self.graphs = 0, {}, {}, {}, {}
        self.capturing, self.events, self.misuse = {}, [], []
        self._handles, self._local = itertools.count(0x1000, 0x1000), threading.local()

    def check(self, condition, message):
        if not condition:
            self.misuse.append(message)
            raise AssertionError(message)

    @property
    def depth(self):
        return getattr(self._local, "depth", 0)

    def push(self, step):
        self.check(self.retained and self.depth + step >= 0, "push or pop without a retained, current context")
        self._local.depth = self.depth + step

    def do(self, event):
        self.check(self.depth, f"{event} with no current context")
        self.check(threading.get_ident() not in self.capturing or event in _CAPTURABLE, f"{event} during a capture")
        self.events.append(event)

    def retain(self, step):
        self.check(self.started and self.retained + step >= 0, "context retained before init, or released twice")
        self.retained += step
        self.events.append("retain" if step > 0 else "release")
        self.check(self.retained or not self.held(), "context released before its resources")

    def held(self):
        return len(self.memory) + len(self.pinned) + len(self.streams) + len(self.graphs)

    def new(self, event, table, value, handle=None):
        self.do(event)
        table[handle := handle or next(self._handles)] = value
        return handle

    def free(self, event, table, handle):
        self.do(event)
        self.check(handle in table, f"{event} of something that is not there")
        del table[handle]

    def pin(self, size):
        host = np.full(size, 0xAB, np.uint8)
        return self.new("pin", self.pinned, host, host.ctypes.data)

    def queue(self, event, stream, work):
        self.do(event)
        self.check(stream in self.streams, f"{event} on a stream that is not our own")
        self.capturing.get(threading.get_ident(), self.streams[stream]).append(work)

    def copy(self, event, host, device, size, stream):
        self.check(host in self.pinned, "an asynchronous copy with pageable memory")
        self.check(device in self.memory and size == len(self.memory[device]), "a copy that misses its buffer")

        def work():
            pair = self.memory[device], self.pinned[host]
            np.copyto(*(pair if event == "upload" else pair[::-1]))

        self.queue(event, stream, work)

    def synchronize(self, stream):
        self.do("synchronize")
        while self.streams[stream]:
            self.streams[stream].pop(0)()


_CAPTURABLE = ("upload", "download", "enqueue", "end capture")


def _module(name, **members):
    module = ModuleType(name)
    module.__spec__ = importlib.machinery.ModuleSpec(name, None)
    vars(module).update(members)
    return module


def cuda_bindings(machine):
    result = enum.IntEnum("CUresult", {"CUDA_SUCCESS": 0, "CUDA_ERROR_NO_DEVICE": 100, "CUDA_ERROR_UNKNOWN": 999})
    attribute = enum.IntEnum(
        "CUdevice_attribute",
        {"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR": 75, "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR": 76},
    )
    mode = enum.IntEnum("CUstreamCaptureMode", {"CU_STREAM_CAPTURE_MODE_THREAD_LOCAL": 1})
    flags = enum.IntEnum("CUstream_flags", {"CU_STREAM_NON_BLOCKING": 1})

    def cuInit(Flags):
        machine.started = machine.alive
        return (result.CUDA_SUCCESS if machine.alive else result.CUDA_ERROR_NO_DEVICE,)

    def cuStreamCreate(Flags):
        machine.check(Flags == 1, "a blocking stream waits for every other user of the default stream")
        return result.CUDA_SUCCESS, machine.new("stream", machine.streams, [])

    def cuStreamBeginCapture(hStream, mode):
        machine.check(mode == 1 and not machine.streams[hStream], "a global capture, or one on a busy stream")
        machine.do("begin capture")
        machine.capturing[threading.get_ident()] = []
        return (result.CUDA_SUCCESS,)

    def cuStreamEndCapture(hStream):
        machine.do("end capture")
        works = machine.capturing.pop(threading.get_ident())
        if not machine.capturable:
            return result.CUDA_ERROR_UNKNOWN, None
        return result.CUDA_SUCCESS, machine.new("graph", machine.graphs, works)

    def launch(hGraphExec, hStream):
        machine.queue("launch", hStream, lambda: [work() for work in machine.graphs[hGraphExec]])

    def succeeds(function):
        def call(*arguments):
            value = function(*arguments)
            return (result.CUDA_SUCCESS,) if value is None else (result.CUDA_SUCCESS, value)

        call.__wrapped__ = function
        return call

    plain = {
        "cuDeviceGet": lambda ordinal: 0,
        "cuDeviceGetName": lambda length, dev: b"Simulated GPU\0".ljust(length),
        "cuDeviceGetAttribute": lambda attrib, dev: divmod(machine.sm, 10)[attrib - 75],
        "cuDevicePrimaryCtxRetain": lambda dev: machine.retain(1) or "primary",
        "cuDevicePrimaryCtxRelease": lambda dev: machine.retain(-1),
        "cuCtxPushCurrent": lambda ctx: machine.push(1),
        "cuCtxPopCurrent": lambda: machine.push(-1) or "primary",
        "cuStreamDestroy": lambda hStream: machine.free("free stream", machine.streams, hStream),
        "cuStreamSynchronize": lambda hStream: machine.synchronize(hStream),
        "cuMemHostAlloc": lambda bytesize, Flags: machine.pin(bytesize),
        "cuMemFreeHost": lambda p: machine.free("free buffer", machine.pinned, p),
        "cuMemAlloc": lambda bytesize: machine.new("allocate", machine.memory, np.zeros(bytesize, np.uint8)),
        "cuMemFree": lambda dptr: machine.free("free buffer", machine.memory, dptr),
        "cuMemcpyHtoDAsync": lambda dstDevice, srcHost, ByteCount, hStream: machine.copy(
            "upload", srcHost, dstDevice, ByteCount, hStream
        ),
        "cuMemcpyDtoHAsync": lambda dstHost, srcDevice, ByteCount, hStream: machine.copy(
            "download", dstHost, srcDevice, ByteCount, hStream
        ),
        "cuGraphInstantiate": lambda hGraph, flags: machine.new("graph", machine.graphs, machine.graphs[hGraph]),
        "cuGraphDestroy": lambda hGraph: machine.free("free graph", machine.graphs, hGraph),
        "cuGraphExecDestroy": lambda hGraphExec: machine.free("free graph", machine.graphs, hGraphExec),
        "cuGraphLaunch": launch,
    }
    own = cuInit, cuStreamCreate, cuStreamBeginCapture, cuStreamEndCapture, result, attribute, mode, flags
    members = {member.__name__: member for member in own} | {name: succeeds(call) for name, call in plain.items()}
    return _module("cuda.bindings.driver", **members)


def pycuda(machine):
    class Error(Exception):
        pass

    def init(flags=0):
        machine.started = machine.alive
        if not machine.alive:
            raise Error("cuInit failed: no CUDA-capable device is detected")

    class Context:
        def push(self):
            machine.push(1)

        @staticmethod
        def pop():
            machine.push(-1)

        def detach(self):
            machine.retain(-1)

    class Device:
        def __init__(self, number):
            machine.check(machine.started, "a device before init")

        def name(self):
            return "Simulated GPU"

        def compute_capability(self):
            return divmod(machine.sm, 10)

        def retain_primary_context(self):
            machine.retain(1)
            return Context()

    class Stream:
        def __init__(self, flags=0):
            machine.check(flags == 1, "a blocking stream waits for every other user of the default stream")
            self._handle = machine.new("stream", machine.streams, [])

        @property
        def handle(self):
            return self._handle

        def synchronize(self):
            machine.synchronize(self._handle)

        def __del__(self):
            del machine.streams[self._handle]

    class DeviceAllocation:
        def __init__(self, size):
            self._address = machine.new("allocate", machine.memory, np.zeros(size, np.uint8))

        def __int__(self):
            return self._address

        def free(self):
            machine.free("free buffer", machine.memory, self._address)

    class PagelockedHostAllocation:
        def __init__(self, size):
            self._address = machine.pin(size)
            self.__array_interface__ = machine.pinned[self._address].__array_interface__

        def free(self):
            machine.free("free buffer", machine.pinned, self._address)

    def pagelocked_empty(shape, dtype, order="C", mem_flags=0):
        return np.asarray(PagelockedHostAllocation(shape * np.dtype(dtype).itemsize))

    def mem_alloc(size):
        return DeviceAllocation(size)

    def memcpy_htod_async(dest, src, stream=None):
        machine.copy("upload", src.ctypes.data, dest, src.nbytes, stream.handle)

    def memcpy_dtoh_async(dest, src, stream=None):
        machine.copy("download", dest.ctypes.data, src, dest.nbytes, stream.handle)

    classes = Error, Context, Device, Stream, DeviceAllocation, PagelockedHostAllocation
    functions = init, pagelocked_empty, mem_alloc, memcpy_htod_async, memcpy_dtoh_async
    return _module("pycuda.driver", **{member.__name__: member for member in (*classes, *functions)})


def tensorrt_runtime(version, load, on_free=lambda event: None):
    """TensorRT's runtime. `load(bytes)` gives ({name: (shape, dtype)}, enqueue(addresses, stream)), or None."""
    data_type = enum.Enum("DataType", ["FLOAT", "UINT8"])
    io_mode = enum.Enum("TensorIOMode", ["INPUT", "OUTPUT"])

    class ILogger:
        Severity = enum.IntEnum("Severity", ["INTERNAL_ERROR", "ERROR", "WARNING", "INFO"], start=0)

    class IExecutionContext:
        def __init__(self, tensors, enqueue):
            self._tensors, self._enqueue, self._addresses = tensors, enqueue, {}

        def set_tensor_address(self, name, memory):
            self._addresses[name] = memory
            return name in self._tensors

        def execute_async_v3(self, stream_handle):
            return set(self._addresses) == set(self._tensors) and self._enqueue(self._addresses, stream_handle)

        def __del__(self):
            on_free("free execution context")

    class ICudaEngine:
        def __init__(self, tensors, enqueue):
            self._tensors, self._enqueue = tensors, enqueue

        @property
        def num_io_tensors(self):
            return len(self._tensors)

        def get_tensor_name(self, index):
            return list(self._tensors)[index]

        def get_tensor_shape(self, name):
            return self._tensors[name][0]

        def get_tensor_dtype(self, name):
            return data_type.UINT8 if self._tensors[name][1] == np.uint8 else data_type.FLOAT

        def get_tensor_mode(self, name):
            return io_mode.INPUT if name == "frame" else io_mode.OUTPUT

        def create_execution_context(self):
            return IExecutionContext(self._tensors, self._enqueue)

        def __del__(self):
            on_free("free engine")

    class Runtime:
        def __init__(self, logger):
            self._logger = logger

        def deserialize_cuda_engine(self, serialized_engine):
            if loaded := load(serialized_engine):
                return ICudaEngine(*loaded)
            return self._logger.log(ILogger.Severity.ERROR, "Serialization assertion failed: version tag mismatch")

    members = ILogger, IExecutionContext, ICudaEngine, Runtime, data_type, io_mode
    return _module("tensorrt", __version__=version, **{member.__name__: member for member in members})


def tensorrt(machine, version="10.3.0"):
    from runtime.backends.cpu import CpuBackend

    def load(engine):
        machine.do("load engine")
        tag, _, graph = engine.partition(b"\n")
        if tag != version.encode():
            return None
        backend, warm = CpuBackend(graph), []
        arrays = {"frame": backend.input, **backend.run()}

        def enqueue(addresses, stream):
            machine.check(warm or threading.get_ident() not in machine.capturing, "the first enqueue was captured")
            warm[:] = [True]

            def work():
                backend.input.flat = machine.memory[addresses["frame"]]
                for name, output in backend.run().items():
                    output = machine.tamper(output) if machine.tamper else output
                    machine.memory[addresses[name]][:] = output.ravel().view(np.uint8)

            if machine.enqueue_works:
                machine.queue("enqueue", stream, work)
            return machine.enqueue_works

        return {name: (array.shape, array.dtype) for name, array in arrays.items()}, enqueue

    module = tensorrt_runtime(version, load, machine.events.append)
    vars(module).update(_builder(machine, version))
    return module


def _builder(machine, version):
    """Each major version has only its own flags, at its own bit positions."""
    major = int(version.split(".")[0])
    creation = {8: {"EXPLICIT_BATCH": 0}, 10: {"EXPLICIT_BATCH": 0, "STRONGLY_TYPED": 1}, 11: {"STRONGLY_TYPED": 0}}
    network_flag = enum.IntEnum("NetworkDefinitionCreationFlag", creation[major])
    flag = enum.Enum("BuilderFlag", ["TF32", *(["FP16", "INT8", "OBEY_PRECISION_CONSTRAINTS"] if major < 11 else [])])

    class ILayer:
        def __init__(self, name):
            self.name, self.precision, self.output_type = name, None, None

        def get_output(self, index):
            return SimpleNamespace(dtype="float32")

        def set_output_type(self, index, dtype):
            self.output_type = dtype

    if major > 10:
        del ILayer.set_output_type

    class INetworkDefinition:
        def __init__(self, flags):
            wanted = network_flag.EXPLICIT_BATCH if major == 8 else network_flag.STRONGLY_TYPED
            machine.check(flags == 1 << wanted, "the network's flags are wrong for this version")
            self.layers, self.graph = [], None

        @property
        def num_layers(self):
            return len(self.layers)

        def get_layer(self, index):
            return self.layers[index]

    class OnnxParser:
        def __init__(self, network, logger):
            self._network = network

        def parse(self, model):
            import onnx

            self._network.graph = model
            self._network.layers = [ILayer(node.name) for node in onnx.load_from_string(model).graph.node]
            return True

    class ITimingCache:
        def __init__(self, content):
            self.content = content

        def serialize(self):
            return memoryview(self.content + b"timed;")

    class IBuilderConfig:
        def __init__(self):
            self.flags = {flag.TF32}

        def set_memory_pool_limit(self, pool, pool_size):
            self.workspace = pool_size

        def set_flag(self, flag):
            machine.check(major == 8, "a strongly typed network refuses precision flags")
            self.flags.add(flag)

        def clear_flag(self, flag):
            self.flags.discard(flag)

        def create_timing_cache(self, serialized_timing_cache):
            return ITimingCache(serialized_timing_cache)

        def set_timing_cache(self, cache, ignore_mismatch):
            self.cache = cache
            return True

    class Builder:
        def __init__(self, logger):
            machine.do("builder")

        def create_network(self, flags=0):
            return INetworkDefinition(flags)

        def create_builder_config(self):
            return IBuilderConfig()

        def build_serialized_network(self, network, config):
            machine.built = network, config
            return memoryview(version.encode() + b"\n" + network.graph)

    members = network_flag, flag, ILayer, INetworkDefinition, OnnxParser, ITimingCache, IBuilderConfig, Builder
    extras = {"MemoryPoolType": enum.Enum("MemoryPoolType", ["WORKSPACE"]), "float32": "float32"}
    return {member.__name__: member for member in members} | extras


def install(monkeypatch, binding="cuda-bindings", version="10.3.0", machine=None):
    """Make this process look like a box with a GPU, TensorRT and one CUDA binding (or "both")."""
    from runtime.backends import cuda

    machine = machine or Machine()
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None if binding == "pycuda" else cuda_bindings(machine))
    monkeypatch.setitem(sys.modules, "pycuda.driver", None if binding == "cuda-bindings" else pycuda(machine))
    monkeypatch.setitem(sys.modules, "tensorrt", tensorrt(machine, version))
    driver = SimpleNamespace(cuInit=lambda flags: 0 if machine.alive else 100)
    monkeypatch.setattr(cuda, "ctypes", SimpleNamespace(CDLL=lambda name: driver, c_uint8=ctypes.c_uint8))
    monkeypatch.setattr(cuda, "_initialised_in", None)
    return machine
