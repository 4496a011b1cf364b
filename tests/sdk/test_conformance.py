import itertools
import json
import time
from xml.etree import ElementTree

import numpy as np
import pytest

from commands import report, run
from runtime.backends.cpu import CpuBackend
from sdk.conformance import check_conformance

QUICK = {"seconds": 1.2, "fps": 5, "size": (640, 360), "backend": "cpu", "threads": 1, "budget_ms": 5000}


def failed(result):
    return [check.name for check in result.checks if not check.passed]


@pytest.mark.parametrize("fixture", ["segmenter", "inspector"])
def test_a_pass_leaves_three_reports(request, fixture, tmp_path):
    options = "--seconds", 2, "--fps", 2, "--cameras", 2, "--budget-ms", 5000, "--backend", "cpu", "-o", tmp_path
    figures = report("coal-run", "conformance", request.getfixturevalue(fixture), *options)
    assert 0 < figures["p50_ms"] <= figures["p99_ms"] <= figures["max_ms"]
    assert figures["frames"] + figures["dropped_frames"] == 8
    assert json.loads((tmp_path / "conformance.json").read_text())["passed"] is True
    assert ElementTree.parse(tmp_path / "conformance.xml").getroot().get("failures") == "0"
    page = (tmp_path / "conformance.html").read_text()
    assert ('class="verdict">PASSED' in page, "paper" in page) == (True, False)


def patch_run(monkeypatch, change):
    own, calls = CpuBackend.run, itertools.count()
    monkeypatch.setattr(CpuBackend, "run", lambda self: change(own(self), next(calls)))


def test_a_slow_model_fails(segmenter, monkeypatch):
    patch_run(monkeypatch, lambda outputs, call: time.sleep(0.05) or outputs)
    figures = report("coal-run", "conformance", segmenter, "--seconds", 0.5, "--backend", "cpu", code=1)
    assert figures["deadline_misses"] == figures["frames"] + figures["dropped_frames"] == 13
    with pytest.raises(AssertionError, match="latency: p99"):
        check_conformance(segmenter, **QUICK | {"budget_ms": 40}).assert_passed()


def test_a_leak_fails(segmenter, monkeypatch):
    leaked = []
    patch_run(monkeypatch, lambda outputs, call: leaked.append(np.ones(35_000_000, np.uint8)) or outputs)
    assert failed(check_conformance(segmenter, **QUICK)) == ["memory"]


def test_answers_that_go_wrong_during_the_soak_fail(segmenter, monkeypatch):
    patch_run(monkeypatch, lambda outputs, call: outputs | {"mask": outputs["mask"] * (call < 12)})
    assert failed(check_conformance(segmenter, **QUICK)) == ["steady answers"]


def test_dropped_frames_fail_and_are_reported(segmenter, tmp_path):
    options = "--fps", 20000, "--budget-ms", 5000, "--seconds", 0.5, "--backend", "cpu", "-o", tmp_path
    text = run("coal-run", "conformance", segmenter, *options, code=1).stdout
    dropped = json.loads((tmp_path / "conformance.json").read_text())["dropped_frames"]
    assert dropped > 5000
    for report_text in (text, (tmp_path / "conformance.html").read_text()):
        assert f"0 were late and {dropped} dropped" in report_text
