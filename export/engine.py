"""One engine builder for TensorRT 8.6, 10, 11 and TensorRT-RTX. The precision is already in the graph."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from runtime.backends.tensorrt import error_log, import_tensorrt
from runtime.errors import BackendError

_WORKSPACE_BYTES = 2**30


def build_engine(
    graph: bytes,
    target: str,
    precision: str,
    sm: int | None = None,
    float_layers: Collection[str] = (),
    timing_cache: bytes = b"",
) -> tuple[bytes, bytes]:
    """The engine and the updated timing cache. TensorRT builds for the current GPU, and TensorRT-RTX for `sm`."""
    trt = import_tensorrt(target)
    log, flags = error_log(trt), trt.NetworkDefinitionCreationFlag
    version = tuple(int(part) for part in trt.__version__.split(".")[:2])
    if target == "tensorrt" and version < (8, 6):
        raise BackendError(f"TensorRT {trt.__version__} is too old; 8.6 is the least (JetPack 6)")
    weakly_typed = target == "tensorrt" and version < (10, 0)
    flag = flags.EXPLICIT_BATCH if weakly_typed else getattr(flags, "STRONGLY_TYPED", None)
    builder = log.create("Builder")
    network = log.require(builder.create_network(0 if flag is None else 1 << int(flag)), "create a network")
    parser = trt.OnnxParser(network, log)
    if not parser.parse(graph):
        causes = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise BackendError(f"{target} {trt.__version__} cannot parse the graph: {causes}")

    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    if target == "tensorrt" and precision == "fp32":
        config.clear_flag(trt.BuilderFlag.TF32)  # on by default, and it has FP16's mantissa
    if weakly_typed and precision != "fp32":
        _set_precision(trt, network, config, precision, float_layers)
    if target == "tensorrt-rtx" and sm:
        _set_card(trt, config, sm)
    cache = _attach_cache(config, timing_cache) if target == "tensorrt" else None  # TensorRT-RTX times nothing
    engine = log.require(builder.build_serialized_network(network, config), f"build the {precision} engine")
    return bytes(engine), b"" if cache is None else bytes(cache.serialize())


def _attach_cache(config: Any, content: bytes) -> Any:
    cache = config.create_timing_cache(content)
    if cache is None or not config.set_timing_cache(cache, False):  # one from another device only costs time
        cache = config.create_timing_cache(b"")
        config.set_timing_cache(cache, False)
    return cache


def _set_precision(trt: Any, network: Any, config: Any, precision: str, float_layers: Collection[str]) -> None:
    config.set_flag(trt.BuilderFlag.FP16 if precision == "fp16" else trt.BuilderFlag.INT8)
    if precision == "fp16" and float_layers:
        # With the FP16 flag, 8.6 may lower any layer whatever the graph's casts say.
        config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
        for layer in map(network.get_layer, range(network.num_layers)):
            if layer.name in float_layers and layer.get_output(0).dtype == trt.float32:
                layer.precision = trt.float32
                layer.set_output_type(0, trt.float32)


def _set_card(trt: Any, config: Any, sm: int) -> None:
    cards = {name: card for name, card in trt.ComputeCapability.__members__.items() if name.startswith("SM")}
    config.num_compute_capabilities = 1
    if f"SM{sm}" not in cards or not config.set_compute_capability(cards[f"SM{sm}"], 0):
        raise BackendError(f"TensorRT-RTX cannot build for SM {sm}, only {', '.join(cards)}; use --target tensorrt")
