"""New environments outside the checkout. `make test-install` runs these; they need a package index."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pyModbusTCP.client import ModbusClient

from services import free_port, running, wait_for
from train.simulation.face import write_face_video

pytestmark = pytest.mark.install
ROOT = Path(__file__).parents[1]


def call(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def environment(folder, python=sys.executable):
    call(python, "-m", "venv", folder)
    return folder / "bin"


def install(programs, *arguments):
    call(programs / "pip", "install", "--quiet", "--no-compile", *arguments)
    return call(programs / "pip", "freeze")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as it would be committed."""
    folder = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for command in (
        ("init",),
        ("add", "."),
        ("-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "Copy"),
    ):
        call("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def trained(repository, faces, tmp_path_factory):
    """The main job, from a wheel."""
    folder = tmp_path_factory.mktemp("office")
    programs = environment(folder / "env")
    call(programs / "pip", "wheel", "--no-deps", repository, "-w", folder)
    install(programs, f"{next(folder.glob('*.whl'))}[train]")
    call(programs / "coal-train", "segmenter", faces, "--size", "96x64", "--epochs", 30, cwd=folder)
    call(programs / "coal-export", "build", "--precision", "fp16", cwd=folder)
    figures = json.loads(call(programs / "coal-run", "evaluate", "model", faces, "-o", "report", "--json", cwd=folder))
    shutil.rmtree(folder / "env")  # torch takes gigabytes
    return folder, figures


def test_the_training_install_runs_the_main_job(trained):
    folder, figures = trained
    assert figures["pixel_accuracy"] > 0.8
    assert (folder / "report" / "report.html").exists()


def test_the_plain_install_runs_a_copied_model_without_torch(repository, trained, faces, tmp_path):
    programs = environment(tmp_path / "env")
    assert "torch" not in install(programs, f"git+{repository.as_uri()}")
    shutil.copytree(trained[0] / "model", tmp_path / "model")
    figures = json.loads(call(programs / "coal-run", "evaluate", "model", faces, "--json", cwd=tmp_path))
    assert figures["miou"] == pytest.approx(trained[1]["miou"], abs=1e-3)
    refused = subprocess.run(
        [programs / "coal-train", "segmenter", faces, "-o", "m"], cwd=tmp_path, capture_output=True
    )
    assert (refused.returncode, b"[train]" in refused.stderr) == (2, True)


def test_the_box_installs_offline_builds_an_engine_and_monitors(repository, trained, tmp_path):
    python = os.environ.get("OLDEST_PYTHON") or shutil.which("python3.10") or pytest.skip("there is no Python 3.10")
    programs, wheels = environment(tmp_path / "env", python), tmp_path / "wheels"
    call(programs / "pip", "wheel", f"{repository}[tensorrt-rtx,monitor]", "numpy<2", "-w", wheels)
    installed = install(programs, "--no-index", "--find-links", wheels, "coal-edge[tensorrt-rtx,monitor]")
    assert "numpy==1." in installed
    assert "torch" not in installed
    shutil.copytree(trained[0] / "model", tmp_path / "model")
    for precision in ("fp16", "int8"):
        options = "--precision", precision, "--target", "tensorrt-rtx", "--sm", 86, "--json"
        assert json.loads(call(programs / "coal-export", "build", *options, cwd=tmp_path))["engine"]
    write_face_video(tmp_path / "face.mp4", 4, seed=2, width=256, height=144)
    camera = '[[camera]]\nname = "face"\nmodel = "model"\nsource = "face.mp4"\nloop = true\nbackend = "cpu"\n'
    (tmp_path / "site.toml").write_text(
        f"[modbus]\nport = {(port := free_port())}\n[page]\nport = {free_port()}\n{camera}"
    )
    with running(programs / "coal-run", "monitor", "site.toml", port=port, cwd=tmp_path):
        plc = ModbusClient("127.0.0.1", port)
        wait_for(lambda: plc.read_holding_registers(2)[0] > 5)  # the heartbeat
