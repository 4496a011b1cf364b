"""Which build runs. Nothing here falls back in silence."""

from __future__ import annotations

import math
from contextlib import closing

from runtime.backends import cuda, tensorrt
from runtime.backends.cpu import cpu_name
from runtime.errors import BackendError, InputError
from runtime.folder import Build, ModelFolder
from runtime.targets import BACKENDS, CPU, PRECISIONS

# INT8 on a CPU must be this much faster than FP32 to be worth its error.
_WORTHWHILE_SPEED_UP = 1.05


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}")


def select(folder: ModelFolder, backend: str, precision: str) -> Build:
    check_choice("backend", backend, ("auto", *BACKENDS))
    check_choice("precision", precision, ("auto", *PRECISIONS))
    builds = folder.builds()
    # A dead driver looks like no GPU, so an engine that once ran on a GPU rules out a quiet switch to the CPU.
    gpu_expected = backend == "auto" and (
        any(build.gpu for build in builds) or (tensorrt.installed_targets() and cuda.gpu_present())
    )
    # Levels differ in accuracy, so speed must not choose among them: the newest build does.
    level = builds[-1].level if builds else None
    builds = [build for build in (*builds, folder.trained(level)) if build.level == level]
    if gpu_expected or (backend != "auto" and BACKENDS[backend].runs_engines):
        return _select_engine(folder, builds, backend, precision)
    return _select_graph(folder, builds, CPU if backend == "auto" else backend, precision)


def _select_graph(folder: ModelFolder, builds: list[Build], backend: str, precision: str) -> Build:
    graphs = [build for build in builds if build.target == backend]
    # A CPU computes the FP16 graph in FP32 with casts on top, so that is never picked unasked.
    exact = [build for build in graphs if build.precision == ("fp32" if precision == "auto" else precision)]
    if not exact:
        raise BackendError(
            f"{folder.path} has no {precision} build for {backend}; {_rebuild(folder, backend, precision)}"
        )
    if precision == "auto":
        for build in graphs:
            proven_here = build.precision == "int8" and build.cpu == cpu_name()
            if proven_here and build.speed_up > _WORTHWHILE_SPEED_UP * exact[0].speed_up:
                return build
    return exact[0]


def _select_engine(folder: ModelFolder, builds: list[Build], backend: str, precision: str) -> Build:
    opt_out = 'or ask for the CPU with backend="cpu" (--backend cpu)'
    try:
        with closing(cuda.open_gpu()) as gpu:
            name, sm = gpu.name, gpu.sm
    except BackendError as error:
        raise BackendError(f"{folder.path} should run on a GPU, but {error}. Mend that, {opt_out}") from error
    targets = tensorrt.installed_targets() if backend == "auto" else [backend]
    versions = {target: tensorrt.import_tensorrt(target).__version__ for target in targets}
    engines = [build for build in builds if build.is_engine and precision in ("auto", build.precision)]
    usable = [build for build in engines if versions.get(build.target) == build.tensorrt and build.sm in (sm, None)]
    if usable:
        return min(usable, key=lambda build: (build.latency_ms or math.inf, build.precision != "fp16"))
    software = ", ".join(f"{target} {version}" for target, version in versions.items()) or "no TensorRT"
    others = f" (it has {', '.join(build.key for build in engines)})" if engines else ""
    raise BackendError(
        f"{folder.path} has no {'' if precision == 'auto' else precision + ' '}engine for this box's {name}, SM {sm}, "
        f"with {software}{others}; {_rebuild(folder, backend, precision)}, {opt_out}"
    )


def _rebuild(folder: ModelFolder, target: str, precision: str) -> str:
    precision = "fp16" if precision == "auto" else precision
    return f'run `coal-export build "{folder.path}" --precision {precision} --target {target}`'
