"""The TensorRT back end on the real CUDA bindings: one test for each fault that bites TensorRT's users."""

import gc
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from commands import run
from driver import box_environment
from runtime import UNKNOWN, BackendError, CheckError, Segmenter
from runtime.backends import cuda
from runtime.backends.tensorrt import TensorRtBackend
from services import wait_for


@pytest.fixture
def box(engines, binding, model):
    run("coal-export", "build", model, "--precision", "fp32")
    return engines


def test_the_engine_answers_as_the_cpu_does(box, model, face):
    with Segmenter(model) as engine, Segmenter(model, "cpu") as cpu:
        assert (engine.backend, engine.precision, cpu.backend) == ("tensorrt", "fp32", "cpu")
        assert np.array_equal(engine(face[0]).mask, cpu(face[0]).mask)


def counts(driver):
    return np.array([driver.allocations, driver.launches, driver.copies, driver.waits])


def test_a_frame_allocates_nothing_and_replays_the_graph(box, binding, driver, model, face):
    with Segmenter(model) as segmenter:
        before = counts(driver)
        segmenter(face[0])
        assert list(counts(driver) - before) == ([0, 1, 0, 1] if binding == "cuda-bindings" else [0, 0, 4, 1])


def test_an_engine_that_cannot_be_captured_still_runs(box, driver, model, face):
    driver.capturable = False
    with Segmenter(model) as segmenter:
        before = counts(driver)
        assert segmenter(face[0]).status == "ok"
        assert list(counts(driver) - before) == [0, 0, 4, 1]


def test_other_threads_get_the_context_and_their_own_answers(box, model, face):
    frames = [np.roll(face[0], 40 * shift, 0) for shift in range(6)]
    with Segmenter(model) as segmenter, ThreadPoolExecutor(3) as pool:
        masks = [segmenter(frame).mask for frame in frames]
        results = list(pool.map(segmenter, frames))
    assert all(np.array_equal(result.mask, mask) for result, mask in zip(results, masks, strict=True))


def test_a_result_outlives_the_next_call_and_the_model(box, model, face):
    with Segmenter(model) as segmenter:
        expected, lazy = segmenter(face[0]).mask, segmenter(face[0])
        segmenter(face[0][::-1])
    assert np.array_equal(lazy.mask, expected)


def test_non_contiguous_input(box, model, face):
    view = face[0][:, ::-1, ::-1]
    with Segmenter(model) as segmenter:
        assert np.array_equal(segmenter(view).mask, segmenter(view.copy()).mask)


def test_a_failed_enqueue_raises_and_gives_no_zeros(box, model):
    box.enqueue_works = False
    with pytest.raises(BackendError, match="run the engine"):
        Segmenter(model)


def test_close_frees_in_order_and_once(box, driver, model):
    segmenter = Segmenter(model)
    box.events.clear()
    held, waits = driver.held, driver.waits
    segmenter.close()
    segmenter.close()
    assert box.events == [("free execution context", held), ("free engine", held)]  # before any buffer
    assert (driver.held, driver.waits) == (0, waits + 1)


def test_opening_and_closing_leaves_no_context_current_and_retains_no_more(box, driver, model):
    retained = driver.retained
    for _ in range(3):
        Segmenter(model).close()
        assert (driver.c.context_depth(), driver.retained) == (0, retained)


def test_a_model_that_is_never_closed_frees_itself(box, driver, model):
    Segmenter(model)
    gc.collect()
    assert driver.held == 0


@pytest.mark.parametrize("change", ["version", "card"])
def test_an_upgrade_names_the_rebuild_command(box, driver, install_tensorrt, model, change):
    if change == "version":
        install_tensorrt("10.16.0")
    else:
        driver.sm = 87
    box.events.clear()
    with pytest.raises(BackendError, match="coal-export build"):
        Segmenter(model)
    assert not box.events
    run("coal-export", "build", model, "--precision", "fp32")
    Segmenter(model).close()


def test_a_driver_that_is_too_old_gives_tensorrts_reason(box, driver, model):
    driver.version = 11040
    with pytest.raises(BackendError, match=r"create a Runtime.*error: 35"):
        Segmenter(model)
    assert "error: 35" in run("coal-export", "build", model, "--force", code=2).stderr


def test_a_hung_gpu_gives_late_then_errors_and_other_threads_run_on(box, driver, model, face):
    with Segmenter(model, deadline_ms=100) as segmenter:
        driver.hang = True
        (release := threading.Timer(30, setattr, (driver, "hang", False))).start()  # in case the calls do block
        result = segmenter(face[0])
        assert (result.status, (result.mask == UNKNOWN).all(), driver.hang) == ("late", True, True)
        time.sleep(1)
        with pytest.raises(BackendError, match="hung"):
            segmenter(face[0])
        release.cancel()
        driver.hang = False
        time.sleep(0.2)
        segmenter.deadline_ms = None
        expected = Segmenter(model, "cpu")(face[0][::-1]).mask
        assert np.array_equal(wait_for(lambda: segmenter(face[0][::-1])).mask, expected)  # not the old frame's answer


@pytest.mark.parametrize("hang", [False, True])
def test_a_program_exits_cleanly_without_closing(box, binding, driver, model, hang):
    script = f"""
import ctypes, sys, numpy, runtime.model
sys.modules[{"pycuda.driver" if binding == "cuda-bindings" else "cuda.bindings.driver"!r}] = None
runtime.model._GPU_TIMEOUT_SECONDS = 1
segmenter = runtime.Segmenter({str(model)!r})
ctypes.c_int.in_dll(ctypes.CDLL("libcuda.so.1"), "hang").value = {hang}
print(segmenter.backend, segmenter(segmenter.folder.samples("gate.npz")["frames"][0]).status)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], env=box_environment(driver.library), capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, f"tensorrt {'late' if hang else 'ok'}\n", "")


def test_an_engine_that_does_not_load_gives_tensorrts_reason(box):
    with pytest.raises(BackendError, match="version tag mismatch"):
        TensorRtBackend(b"8.6.1\n", "tensorrt")


def test_non_finite_output_is_unknown(box, model, face):
    with Segmenter(model) as segmenter:
        box.tamper = lambda output: output * np.nan if output.dtype == np.float32 else output
        result = segmenter(face[0])
    assert result.status == "non_finite"
    assert (result.mask == UNKNOWN).all()


def test_an_engine_with_other_answers_is_refused_at_load(box, model):
    box.tamper = np.zeros_like
    with pytest.raises(CheckError, match="reference frames"):
        Segmenter(model)


def test_a_dead_driver_is_no_reason_to_use_the_cpu(box, driver, model):
    driver.alive = False
    with pytest.raises(BackendError, match='backend="cpu"'):
        Segmenter(model)
    assert Segmenter(model, "cpu").backend == "cpu"


def test_a_gpu_without_an_engine_is_no_reason_either(box, segmenter):
    with pytest.raises(BackendError, match="has no engine"):
        Segmenter(segmenter)


def test_never_another_precision(box, model):
    with pytest.raises(BackendError, match="no fp16 engine"):
        Segmenter(model, precision="fp16")


def test_a_forked_child_is_told_why(box, model, face, monkeypatch):
    with Segmenter(model) as segmenter, monkeypatch.context() as child:
        child.setattr(os, "getpid", lambda: -1)
        with pytest.raises(BackendError, match="fork"):
            segmenter(face[0])
        with pytest.raises(BackendError, match="spawn"):
            Segmenter(model)


def test_cuda_bindings_is_preferred_unless_it_holds_the_gil(engines, monkeypatch):
    pytest.importorskip("pycuda.driver")
    for version, wanted in (("12.9.1", "cuda-bindings"), ("12.8.0", "pycuda")):
        monkeypatch.setattr("cuda.bindings.__version__", version)
        gpu = cuda.open_gpu()
        gpu.close()
        assert gpu.binding == wanted
    monkeypatch.setitem(sys.modules, "pycuda.driver", None)
    with pytest.raises(BackendError, match=r"older than 12\.9\.1"):
        cuda.open_gpu()


def test_a_missing_binding_is_named(engines, monkeypatch, segmenter):
    for module in ("cuda.bindings.driver", "pycuda.driver"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(BackendError, match="pip install cuda-bindings"):
        Segmenter(segmenter)


def test_the_stand_in_driver_catches_misuse_and_delays_copies(engines, binding, driver):
    gpu = cuda.open_gpu()
    with pytest.raises(BackendError):
        gpu.allocate(4)  # with no current context
    with gpu.current():
        address, host = gpu.allocate(4), gpu.pinned(4)
        host[:] = 0
        with pytest.raises(BackendError):
            gpu.upload(address, np.zeros(4, np.uint8))  # pageable
        gpu.download(host, address)
        assert not host.any()
        gpu.synchronize()
        assert host.all()
    gpu.close()
    assert driver.misuse == 2
    driver.misuse = 0
