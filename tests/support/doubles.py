"""A strict double of TensorRT, whose libraries cannot be installed without NVIDIA's own package index.

An "engine" is an ONNX graph. It is computed by ONNX Runtime, with FP16's rounding, as a job on the caller's stream of
the stand-in driver. `test_doubles.py` holds these names and signatures against TensorRT's real bindings.
"""

import ctypes
import enum
import functools
import importlib.machinery
import math
from types import ModuleType, SimpleNamespace

import numpy as np

_NULL = "pybind11::init(): factory function returned nullptr"
_HOST_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class Engines:
    """What a test may set, and what it may look at afterwards."""

    def __init__(self):
        self.enqueue_works, self.tamper = True, None
        self.events, self.misuse = [], []

    @functools.cached_property
    def driver(self):
        return ctypes.CDLL("libcuda.so.1")

    def check(self, condition, message):
        if not condition:
            self.misuse.append(message)
            raise AssertionError(message)

    def do(self, event):
        self.check(self.driver.context_depth(), f"{event} with no current context")
        self.events.append((event, ctypes.c_int.in_dll(self.driver, "held").value))

    def start(self, logger, version):
        """TensorRT 8 and 10 are taken to be built for CUDA 12, and 11 for CUDA 13."""
        needed = 13000 if version.startswith("11.") else 12000
        if ctypes.c_int.in_dll(self.driver, "version").value < needed:
            logger.log(logger.Severity.ERROR, "CUDA initialization failure with error: 35")
            raise TypeError(_NULL)

    def capturing(self, stream):
        self.driver.cuStreamIsCapturing(ctypes.c_void_p(stream), ctypes.byref(status := ctypes.c_int()))
        return bool(status.value)


def members(holder):
    return {name: value for name, value in vars(holder).items() if not name.startswith("_")}


def _module(name, **content):
    module = ModuleType(name)
    module.__spec__ = importlib.machinery.ModuleSpec(name, None)
    vars(module).update(content)
    return module


def tensorrt_runtime(version, load, on_free=lambda event: None, on_start=lambda logger, version: None):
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
            on_start(logger, version)
            self._logger = logger

        def deserialize_cuda_engine(self, serialized_engine):
            if loaded := load(serialized_engine):
                return ICudaEngine(*loaded)
            return self._logger.log(ILogger.Severity.ERROR, "Serialization assertion failed: version tag mismatch")

    classes = ILogger, IExecutionContext, ICudaEngine, Runtime, data_type, io_mode
    return _module("tensorrt", __version__=version, **{member.__name__: member for member in classes})


def load_graph(engines, graph):
    """What `tensorrt_runtime` asks of its `load`, for an ONNX graph."""
    import onnx

    from export.precision.fp16 import open_simulation

    engines.do("load engine")
    backend, bound = open_simulation(onnx.load_from_string(graph)), {}
    tensors = {name: (array.shape, array.dtype) for name, array in {"frame": backend.input, **backend.run()}.items()}

    def on_device(name):
        shape, dtype = tensors[name]
        memory = (ctypes.c_uint8 * (math.prod(shape) * dtype.itemsize)).from_address(bound[name])
        return np.frombuffer(memory, dtype).reshape(shape)

    @_HOST_FUNCTION
    def compute(_):
        backend.input[:] = on_device("frame")
        for name, output in backend.run().items():
            on_device(name)[:] = engines.tamper(output) if engines.tamper else output

    def enqueue(addresses, stream):
        engines.check(bound or not engines.capturing(stream), "the first enqueue was captured")
        bound.update(addresses)
        return engines.enqueue_works and engines.driver.cuLaunchHostFunc(ctypes.c_void_p(stream), compute, None) == 0

    return tensors, enqueue


def tensorrt(engines, version="10.3.0"):
    def load(engine):
        tag, _, graph = engine.partition(b"\n")
        return load_graph(engines, graph) if tag == version.encode() else None

    module = tensorrt_runtime(version, load, engines.do, engines.start)
    vars(module).update(_builder(engines, version))
    return module


def tensorrt_rtx(engines):
    """The real TensorRT-RTX parser and builder. Only what would run their engine is the double."""
    import tensorrt_rtx as real

    graphs, parsed = {}, []

    class OnnxParser(real.OnnxParser):
        def parse(self, model):
            parsed.append(model)
            return super().parse(model)

    class Builder(real.Builder):
        def build_serialized_network(self, network, config):
            engine = super().build_serialized_network(network, config)
            graphs[bytes(engine)] = parsed[-1]
            return engine

    runtime = tensorrt_runtime(real.__version__, lambda engine: load_graph(engines, graphs[engine]), engines.do)
    own = {
        "OnnxParser": OnnxParser,
        "Builder": Builder,
        "Runtime": runtime.Runtime,
        "TensorIOMode": runtime.TensorIOMode,
    }
    return _module("tensorrt_rtx", __version__=real.__version__, **members(real) | own)


def _builder(engines, version):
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
            engines.check(flags == 1 << wanted, "the network's flags are wrong for this version")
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

        @property
        def num_errors(self):
            return 0

        def get_error(self, index):
            raise IndexError(index)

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
            engines.check(major == 8, "a strongly typed network refuses precision flags")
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
            engines.do("builder")
            engines.start(logger, version)

        def create_network(self, flags=0):
            return INetworkDefinition(flags)

        def create_builder_config(self):
            return IBuilderConfig()

        def build_serialized_network(self, network, config):
            engines.built = network, config
            return memoryview(version.encode() + b"\n" + network.graph)

    classes = network_flag, flag, ILayer, INetworkDefinition, OnnxParser, ITimingCache, IBuilderConfig, Builder
    extras = {"MemoryPoolType": enum.Enum("MemoryPoolType", ["WORKSPACE"]), "float32": "float32"}
    return {member.__name__: member for member in classes} | extras
