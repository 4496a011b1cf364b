"""A GPU box without a card: the real CUDA bindings over a stand-in driver, and a double of TensorRT.

The driver cannot be unloaded, so these tests have a process of their own: `pytest tests/box`.
"""

import gc
import subprocess
import sys
from pathlib import Path

import pytest

import doubles
from driver import Driver, build_driver


@pytest.fixture(scope="session")
def train():
    """Trains a segmenter in another process, where torch does not meet the stand-in driver."""

    def train(data, model, *options):
        command = Path(sys.executable).with_name("coal-train"), "segmenter", data, "-o", model, *options
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        return model

    return train


@pytest.fixture(scope="session")
def segmenter(faces, train, tmp_path_factory):
    options = "--size", "96x64", "--epochs", 20, "--encoder-weights", "none"
    return train(faces, tmp_path_factory.mktemp("models") / "face", *options)


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    return Driver(build_driver(tmp_path_factory.mktemp("driver")))


@pytest.fixture
def engines(driver, monkeypatch):
    """A box with TensorRT 10.3. Each test must end with nothing misused, held or current."""
    driver.alive, driver.version, driver.sm, driver.hang, driver.capturable = True, 13000, 86, False, True
    monkeypatch.setitem(sys.modules, "tensorrt", doubles.tensorrt(engines := doubles.Engines()))
    yield engines
    gc.collect()
    assert (engines.misuse, driver.misuse, driver.held, driver.c.context_depth()) == ([], 0, 0, 0)


@pytest.fixture
def install_tensorrt(engines, monkeypatch):
    return lambda version: monkeypatch.setitem(sys.modules, "tensorrt", doubles.tensorrt(engines, version))


@pytest.fixture(params=["cuda-bindings", "pycuda"])
def binding(request, driver, monkeypatch):
    modules = {"cuda-bindings": "cuda.bindings.driver", "pycuda": "pycuda.driver"}
    pytest.importorskip(modules.pop(request.param))
    monkeypatch.setitem(sys.modules, *modules.values(), None)
    return request.param
