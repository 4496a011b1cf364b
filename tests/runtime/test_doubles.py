"""The double of TensorRT, and so the code that it tests, may use only what TensorRT's real bindings have.

TENSORRT_BINDINGS names a folder with a subfolder for each version's bindings and one for NumPy, all for Python 3.10.
.ci/run makes it.
"""

import enum
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import doubles
from driver import SUPPORT, undefined_symbols
from runtime import BackendError
from runtime.backends import cuda
from runtime.backends.tensorrt import TensorRtBackend
from services import oldest_python, program


def describe(python, module, *libraries, **environment):
    command = [python, SUPPORT / "tensorrt_names.py", module, *libraries]
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


def stub_libraries(extension, folder):
    """TensorRT's libraries by name only. Each function gives a null pointer, as the real ones do on an old driver."""
    dynamic = subprocess.check_output([program("readelf"), "--dynamic", extension], text=True)
    functions = undefined_symbols(extension, r"(?:create|get[A-Z]|initLib|_ZN1\dnv)")
    (folder / "stub.c").write_text("".join(f"void *{name}(void) {{ return 0; }}\n" for name in functions))
    for name in re.findall(r"\[(libnv[\w.]+)\]", dynamic):
        flags = "-shared", "-fPIC", f"-Wl,-soname,{name}"
        subprocess.run([program("cc"), *flags, folder / "stub.c", "-o", folder / name], check=True)
        yield folder / name


@pytest.fixture(scope="module", params=["8", "10", "11"])
def real(request, tmp_path_factory):
    folder = Path(os.environ.get("TENSORRT_BINDINGS") or pytest.skip("TENSORRT_BINDINGS is not set"), request.param)
    libraries = stub_libraries(folder / "tensorrt_bindings" / "tensorrt.so", tmp_path_factory.mktemp("stubs"))
    path = os.pathsep.join(map(str, (folder, folder.with_name("numpy"), SUPPORT.parents[1])))
    real = describe(oldest_python(), "tensorrt_bindings", *libraries, PYTHONPATH=path)
    assert real["version"].startswith(f"{request.param}.")
    return real


def check_double(version, names):
    held = 0
    for name, holder in doubles.members(doubles.tensorrt(doubles.Engines(), version)).items():
        actual = names[name]
        if isinstance(holder, enum.EnumMeta):
            assert set(holder.__members__) <= set(actual), name
        elif inspect.isclass(holder):
            for method, member in doubles.members(holder).items():
                documentation = actual[method]
                if inspect.isfunction(member):
                    wanted = list(inspect.signature(member).parameters)[1:]
                    signatures = re.findall(rf"{method}\((.*)\) ->", documentation)
                    assert any(re.findall(r"(\w+): ", one)[1:][: len(wanted)] == wanted for one in signatures), method
                    held += 1
    assert held >= 20


def test_each_versions_names_and_signatures(real):
    check_double(real["version"], real["names"])
    assert ("precision" in real["names"]["ILayer"]) == (not real["version"].startswith("11."))


def test_each_versions_network_flags_have_the_doubles_bits(real):
    flags = doubles.tensorrt(doubles.Engines(), real["version"]).NetworkDefinitionCreationFlag
    assert flags.__members__.items() <= real["names"]["NetworkDefinitionCreationFlag"].items()


def test_a_null_runtime_or_builder_is_our_error(real):
    assert [refusal.split(" (")[0] for refusal in real["refusals"]] == [
        "TensorRT could not create a Runtime",
        "TensorRT could not create a Builder",
    ]


def test_tensorrt_rtx():
    pytest.importorskip("tensorrt_rtx")
    check_double("11.0.0", describe(sys.executable, "tensorrt_rtx")["names"])


@pytest.mark.skipif(cuda.gpu_present(), reason="needs a machine without a GPU")
def test_the_real_libraries_without_a_driver_raise_and_do_not_crash():
    pytest.importorskip("tensorrt_rtx")
    with pytest.raises(BackendError, match="no usable NVIDIA GPU"):
        TensorRtBackend(b"", "tensorrt-rtx")
