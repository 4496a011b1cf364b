"""The doubles may have only what the real libraries have."""

import enum
import inspect
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import doubles
from runtime.backends.cuda import CudaBindingsGpu


def members(holder):
    return {name: value for name, value in vars(holder).items() if not name.startswith("_")}


def parameters(function):
    return [name for name in inspect.signature(function).parameters if name != "self"]


def test_cuda_bindings():
    real = pytest.importorskip("cuda.bindings.driver")
    for name, member in members(doubles.cuda_bindings(doubles.Machine())).items():
        if isinstance(member, enum.EnumMeta):
            assert all(getattr(getattr(real, name), item.name).value == item.value for item in member)
        else:
            assert parameters(member) == parameters(getattr(real, name)), name


@pytest.mark.parametrize("library", ["tensorrt_rtx", "tensorrt_lean"])
def test_tensorrt(library):
    real, checked = pytest.importorskip(library), 0
    lean = "lean" in library  # which has no builder
    double = doubles.tensorrt_runtime("", None) if lean else doubles.tensorrt(doubles.Machine(), "11.0.0")
    for name, holder in members(double).items():
        actual = getattr(real, name)
        if isinstance(holder, enum.EnumMeta):
            assert set(holder.__members__) <= set(actual.__members__)
        elif inspect.isclass(holder):
            for method, member in members(holder).items():
                documentation = getattr(actual, method).__doc__  # the only place where signatures are kept
                if inspect.isfunction(member):
                    signatures = re.findall(rf"{method}\((.*)\) ->", documentation)
                    names = [re.findall(r"(\w+): ", signature)[1:] for signature in signatures]
                    assert any(own[: len(parameters(member))] == parameters(member) for own in names), method
                    checked += 1
    assert checked >= 8


def test_pycuda():
    """pycuda needs a libcuda to import, so it may live in another Python, which PYCUDA_PYTHON names."""
    python = os.environ.get("PYCUDA_PYTHON") or (pytest.importorskip("pycuda.driver") and sys.executable)
    wanted = {}
    for name, member in members(doubles.pycuda(doubles.Machine())).items():
        wanted |= (
            {f"{name}.{method}": None for method in members(member)} if inspect.isclass(member) else {name: member}
        )
    script = """
import json, operator, sys, pycuda.driver
print(json.dumps({name: operator.attrgetter(name)(pycuda.driver).__doc__ for name in sys.argv[1:]}))
"""
    real = json.loads(subprocess.run([python, "-c", script, *wanted], stdout=subprocess.PIPE, check=True).stdout)
    assert set(real) == set(wanted)
    for name, function in wanted.items():
        if function:
            # Boost.Python writes `name( (type)first, (type)second [, (type)third=None]) -> type`.
            names = re.findall(r"\(\w+\)(\w+)", real[name].strip().splitlines()[0])
            assert len(names) == len(parameters(function)), real[name]
            assert all(
                own in (other, f"arg{i}")
                for i, (own, other) in enumerate(zip(names, parameters(function), strict=True), 1)
            )


def test_the_doubles_catch_misuse_and_delay_copies():
    machine = doubles.Machine()
    gpu = CudaBindingsGpu(doubles.cuda_bindings(machine))
    with pytest.raises(AssertionError, match="no current context"):
        gpu.allocate(4)
    with gpu.current():
        address, host = gpu.allocate(4), gpu.pinned(4)
        with pytest.raises(AssertionError, match="pageable"):
            gpu.upload(address, np.zeros(4, np.uint8))
        gpu.download(host, address)
        assert host.all()
        gpu.synchronize()
        assert not host.any()
        with pytest.raises(AssertionError, match="during a capture"):
            gpu.capture(gpu.synchronize)
