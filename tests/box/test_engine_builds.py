import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

from commands import contents, report, run
from driver import SUPPORT, box_environment
from export.engine import build_engine
from export.target import Target
from runtime import Segmenter
from runtime.folder import GRAPH


@pytest.mark.parametrize("version", ["8.6.2", "10.3.0", "11.1.0"])
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_each_tensorrt_version_gets_its_own_flags(segmenter, engines, install_tensorrt, version, precision):
    install_tensorrt(version)
    graph = (segmenter / GRAPH).read_bytes()
    kept = onnx.load_from_string(graph).graph.node[3].name
    with Target("tensorrt", gpu="simulated").building():
        build_engine(graph, "tensorrt", precision, float_layers=[kept])
    network, config = engines.built
    flags = {"fp32": set(), "fp16": {"TF32"}, "int8": {"TF32"}}[precision]
    if version.startswith("8"):
        flags |= {"fp32": set(), "fp16": {"FP16", "OBEY_PRECISION_CONSTRAINTS"}, "int8": {"INT8"}}[precision]
    assert {flag.name for flag in config.flags} == flags
    assert [layer.name for layer in network.layers if layer.precision] == [kept] * ("FP16" in flags)


def test_on_a_gpu_the_engine_is_judged_and_the_timing_cache_passed_on(model, engines):
    assert report("coal-export", "build", model, "--precision", "fp32")["gate"]["judged"] == "the engine"
    run("coal-export", "build", model, "--precision", "fp16")
    assert engines.built[1].cache.content == b"timed;"
    engines.tamper = np.zeros_like
    assert "is refused" in run("coal-export", "build", model, "--force", code=1).stderr


def test_a_wrong_engine_fails_with_a_report(model, engines, tmp_path):
    run("coal-export", "build", model, "--precision", "fp32")
    engines.tamper = np.zeros_like
    assert "reference frames  FAIL" in run("coal-run", "conformance", model, "-o", tmp_path / "report", code=1).stdout
    assert ElementTree.parse(tmp_path / "report" / "conformance.xml").find("testcase/failure") is not None


def test_the_cpu_runs_the_level_of_a_pruned_engine(engines, faces, face, train, tmp_path):
    model = train(faces, tmp_path / "model", "--arch", "r2unetpp", "--size", "64x48", "--epochs", 1)
    run("coal-export", "build", model, "--precision", "fp32", "--level", 2)
    with Segmenter(model) as engine, Segmenter(model, "cpu") as cpu:
        assert (engine.backend, cpu.backend, cpu.build.level) == ("tensorrt", "cpu", 2)
        assert np.array_equal(engine(face[0]).mask, cpu(face[0]).mask)


def test_the_gpu_benchmark_leaves_the_model_as_it_was(engines, driver, model):
    run("coal-export", "build", model, "--precision", "fp16")
    before = contents(model)
    script = f"import gpu, sys; gpu.torch_has_cuda = bool; gpu.PRECISIONS = ['fp32']; sys.argv[1:] = [{str(model)!r}]\n"
    script += "gpu.backend_rows = lambda name, *_: [(name, 0, 0)]; gpu.main()"  # without the minutes of timing
    benchmarks, environment = SUPPORT.parents[1] / "benchmarks", box_environment(driver.library)
    assert b"fp32" in subprocess.check_output([sys.executable, "-c", script], cwd=benchmarks, env=environment)
    assert contents(model) == before


@pytest.mark.parametrize(("cuda_version", "state"), [("13000", "ok"), ("12020", "fault")])
def test_doctor_runs_an_engine_and_finds_a_driver_that_is_too_old(driver, cuda_version, state):
    environment = box_environment(driver.library, STAND_IN_TENSORRT="11.4.0", STAND_IN_CUDA=cuda_version)
    script = "import sys, json; sys.modules['tensorrt_rtx'] = None\n"
    script += "from sdk.box.doctor import _gpu; print(json.dumps(_gpu()))"
    findings = json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment))
    name, found, detail, fix = findings[-1]
    assert (name, found) == ("engine", state)
    assert "ran a tiny engine" in detail if state == "ok" else "error: 35" in detail and "driver 580" in fix
