"""`pytest -m gpu`: the real buffer, stream and graph code on any NVIDIA GPU."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from commands import report
from runtime import Inspector, Segmenter
from runtime.backends import cuda, tensorrt

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not cuda.gpu_present(), reason="no NVIDIA GPU")]


@pytest.fixture(params=["cuda.bindings.driver", "pycuda.driver"])
def stand_in(request, monkeypatch):
    pytest.importorskip(request.param)
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("this torch cannot use the GPU")
    import stand_in

    if request.param == "pycuda.driver":
        monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    monkeypatch.setitem(sys.modules, "tensorrt", stand_in.tensorrt())
    return stand_in


def run_frames(stand_in, seed, **options):
    rng = np.random.default_rng(seed)
    with closing(tensorrt.TensorRtBackend(b"", "tensorrt", **options)) as backend:
        frames, results = rng.integers(256, size=(20, *backend.input.shape), dtype=np.uint8), []
        for frame in frames:
            backend.input[:] = frame
            results.append(backend.run())
    for frame, result in zip(frames, results, strict=True):
        np.testing.assert_equal(result, stand_in.expected(frame))


@pytest.mark.parametrize("graph_replay", [True, False])
def test_real_bytes_make_the_round_trip(stand_in, graph_replay):
    run_frames(stand_in, 0, graph_replay=graph_replay)


def test_cameras_load_and_run_beside_each_other(stand_in):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: run_frames(stand_in, seed), range(8)))


def test_torch_keeps_working_beside_us(stand_in):
    import torch

    ones = torch.ones(1000, device="cuda")
    run_frames(stand_in, 0)
    assert float((ones + 1).sum()) == 2000


@pytest.mark.skipif(not tensorrt.installed_targets(), reason="no TensorRT for the GPU")
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize(("fixture", "kind"), [("segmenter", Segmenter), ("inspector", Inspector)])
def test_a_real_engine_passes_the_gate_and_conformance(request, tmp_path, fixture, kind, precision):
    import shutil

    model = shutil.copytree(request.getfixturevalue(fixture), tmp_path / "model")
    assert report("coal-export", "build", model, "--precision", precision)["gate"]["judged"] == "the engine"
    with kind(model) as opened:
        assert (opened.backend in tensorrt.installed_targets(), opened.precision) == (True, precision)
    assert report("coal-run", "conformance", model, "--seconds", 2, "--cameras", 2, "--budget-ms", 1000)["passed"]
