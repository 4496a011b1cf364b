import os

import pytest

from commands import report
from runtime.backends import cuda
from sdk import doctor


def program(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


def faults(findings):
    return {
        finding["name"]: finding["detail"] for finding in findings if finding["state"] == "fault" and finding["fix"]
    }


@pytest.mark.skipif(cuda.gpu_present(), reason="needs a machine without a GPU")
def test_a_cpu_box_is_healthy():
    assert not faults(report("coal-run", "doctor")["findings"])


@pytest.mark.skipif(cuda.gpu_present(), reason="needs a machine without a GPU")
def test_a_jetson_where_everything_is_wrong(tmp_path, monkeypatch):
    program(tmp_path, "nvidia-smi", "echo 'Driver/library version mismatch'; exit 18")
    program(tmp_path, "nvpmodel", "echo 'NV Power Mode: 15W'; echo 1")
    (tmp_path / "release").touch()
    (tmp_path / "train.py").write_text("raise SystemExit")
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "tensorrt.py").write_text("import os; os.abort()")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(doctor, "JETSON_RELEASE", tmp_path / "release")
    found = faults(report("coal-run", "doctor", code=1)["findings"])
    assert set(found) >= {"driver", "TensorRT", "Jetson power mode", "package names"}
    assert "15W" in found["Jetson power mode"]
    assert "train.py" in found["package names"]
