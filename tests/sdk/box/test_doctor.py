import os

import pytest

from commands import report
from runtime.backends import cuda
from sdk.box import doctor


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
    assert set(found) >= {"driver", "TensorRT", "video decoder", "Jetson power mode", "package names"}
    assert "15W" in found["Jetson power mode"]
    assert "train.py" in found["package names"]


@pytest.mark.parametrize(
    ("modes", "mode", "state"),
    [
        ("15W 7W", "15W", "ok"),
        ("15W 7W", "7W", "fault"),
        ("15W 25W MAXN_SUPER", "25W", "fault"),
        ("MAXN 50W", "MAXN", "ok"),
    ],
)
def test_the_fastest_power_mode_that_the_module_has_is_enough(tmp_path, monkeypatch, modes, mode, state):
    program(tmp_path, "nvpmodel", f"echo 'NV Power Mode: {mode}'; echo 0")
    lines = [f"< POWER_MODEL ID={number} NAME={name} >" for number, name in enumerate(modes.split())]
    (tmp_path / "nvpmodel.conf").write_text("\n".join(["# < POWER_MODEL ID=9 NAME=MAXN >", *lines]))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    for name in ("JETSON_RELEASE", "POWER_MODES"):
        monkeypatch.setattr(doctor, name, tmp_path / "nvpmodel.conf")
    assert [finding.state for finding in doctor._jetson()] == [state]
