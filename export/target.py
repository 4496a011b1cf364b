"""What a build is for."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from runtime.backends import cuda, tensorrt
from runtime.errors import BackendError, InputError
from runtime.targets import BACKENDS, CPU


@dataclass(frozen=True)
class Target:
    name: str = CPU
    tensorrt: str | None = None
    sm: int | None = None
    gpu: str | None = None  # None when the engine is built blind, for a card that is not here

    @property
    def is_engine(self) -> bool:
        return BACKENDS[self.name].runs_engines

    @contextmanager
    def building(self) -> Iterator[None]:
        if self.gpu is None:
            yield
            return
        with closing(cuda.open_gpu()) as gpu, gpu.current():
            yield


def resolve_target(name: str, sm: int | None = None) -> Target:
    if sm and name != "tensorrt-rtx":
        raise InputError("--sm needs --target tensorrt-rtx; TensorRT itself builds only for the GPU that is present")
    if name == "auto":
        installed = tensorrt.installed_targets()
        name = installed[0] if installed and cuda.gpu_present() else CPU
    if not BACKENDS[name].runs_engines:
        return Target(name)
    version = tensorrt.import_tensorrt(name).__version__
    if name == "tensorrt-rtx" and not cuda.gpu_present():
        return Target(name, version, sm)
    try:
        with closing(cuda.open_gpu()) as gpu:
            return Target(name, version, sm or gpu.sm, gpu.name if sm in (None, gpu.sm) else None)
    except BackendError as error:
        raise BackendError(f"{name} builds on the GPU that will run the engine, but {error}") from error
