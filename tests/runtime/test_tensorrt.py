"""The TensorRT back end over the strict doubles: one test for each fault that bites TensorRT's users."""

import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import doubles
from commands import run
from runtime import UNKNOWN, BackendError, CheckError, Segmenter
from runtime.backends import cuda
from runtime.backends.tensorrt import TensorRtBackend


@pytest.fixture(params=["cuda-bindings", "pycuda"])
def box(request, monkeypatch, model):
    machine = doubles.install(monkeypatch, request.param)
    machine.binding = request.param
    run("coal-export", "build", model, "--precision", "fp32")
    yield machine
    gc.collect()
    assert not machine.misuse
    assert (machine.held(), machine.retained, machine.depth) == (0, 0, 0)


def test_the_engine_answers_as_the_cpu_does(box, model, face):
    with Segmenter(model) as engine, Segmenter(model, "cpu") as cpu:
        assert (engine.backend, engine.precision, cpu.backend) == ("tensorrt", "fp32", "cpu")
        assert np.array_equal(engine(face[0]).mask, cpu(face[0]).mask)


def test_a_frame_allocates_nothing_and_replays_the_graph(box, model, face):
    with Segmenter(model) as segmenter:
        box.events.clear()
        segmenter(face[0])
        steps = ["launch"] if box.binding == "cuda-bindings" else ["upload", "enqueue", "download", "download"]
        assert box.events == [*steps, "synchronize"]


def test_an_engine_that_cannot_be_captured_still_runs(box, model, face):
    box.capturable = False
    with Segmenter(model) as segmenter:
        assert segmenter(face[0]).status == "ok"
        assert "enqueue" in box.events[-5:]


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


def test_close_frees_in_order_and_once(box, model):
    segmenter = Segmenter(model)
    box.events.clear()
    segmenter.close()
    segmenter.close()
    order = [event for event in dict.fromkeys(box.events) if event not in ("free graph", "free stream")]
    assert order == ["synchronize", "free execution context", "free engine", "free buffer", "release"]


def test_a_model_that_is_never_closed_frees_itself(box, model):
    Segmenter(model)
    gc.collect()
    assert box.held() == 0


@pytest.mark.parametrize("change", ["version", "card"])
def test_an_upgrade_names_the_rebuild_command(box, model, monkeypatch, change):
    if change == "version":
        doubles.install(monkeypatch, box.binding, "10.16.0", box)
    else:
        box.sm = 87
    box.events.clear()
    with pytest.raises(BackendError, match="coal-export build"):
        Segmenter(model)
    assert "load engine" not in box.events
    run("coal-export", "build", model, "--precision", "fp32")
    Segmenter(model).close()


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


def test_a_dead_driver_is_no_reason_to_use_the_cpu(box, model):
    box.alive = False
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


def test_cuda_bindings_is_preferred(monkeypatch):
    doubles.install(monkeypatch, "both")
    gpu = cuda.open_gpu()
    gpu.close()
    assert gpu.binding == "cuda-bindings"


def test_a_missing_binding_is_named(monkeypatch, segmenter):
    doubles.install(monkeypatch)
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    with pytest.raises(BackendError, match="pip install cuda-bindings"):
        Segmenter(segmenter)


@pytest.mark.skipif(cuda.gpu_present(), reason="needs a machine without a GPU")
def test_the_real_libraries_without_a_driver_raise_and_do_not_crash():
    pytest.importorskip("tensorrt_rtx")
    with pytest.raises(BackendError, match="no usable NVIDIA GPU"):
        TensorRtBackend(b"", "tensorrt-rtx")
