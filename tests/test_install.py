"""New environments outside the checkout. `make test-install` runs these; they need a package index."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from pyModbusTCP.client import ModbusClient

from services import free_port, oldest_python, program, running, wait_for
from train.simulation.face import write_face_video

pytestmark = pytest.mark.install
ROOT = Path(__file__).parents[1]


def call(*command, cwd=None, **variables):
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=os.environ | variables, capture_output=True, text=True)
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
    assert "sdk/monitor/page/static/page.html" in zipfile.ZipFile(next(folder.glob("*.whl"))).namelist()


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
    programs, wheels = environment(tmp_path / "env", oldest_python()), tmp_path / "wheels"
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


def test_jetpack_6s_python_is_rehearsed(repository, trained, faces, tmp_path):
    """Python 3.10 with pip 22.0.2, setuptools 59.6, NumPy 1.21, and an OpenCV that pip does not know of."""
    home = Path(call(oldest_python(), "-c", "import sys; print(sys.base_prefix)").strip())
    system = shutil.copytree(home, tmp_path / "system", symlinks=True)
    python, checkout = system / "bin" / "python3.10", shutil.copytree(repository, tmp_path / "checkout")
    jetpack = "setuptools==59.6.0", "wheel==0.37.1", "numpy==1.21.5", "opencv-python-headless==4.8.0.76"
    call(python, "-m", "pip", "install", "--no-compile", *jetpack)
    shutil.rmtree(next(system.glob("lib/python3.10/site-packages/opencv_python_headless-*.dist-info")))
    call(python, "-m", "venv", "--system-site-packages", checkout / ".venv")
    programs = checkout / ".venv" / "bin"
    call(programs / "pip", "install", "pip==22.0.2")
    call(programs / "pip", "uninstall", "--yes", "setuptools")
    plain = subprocess.run([programs / "pip", "install", "--no-deps", checkout], capture_output=True, text=True)
    assert (plain.returncode, "install-jetson.sh" in plain.stdout + plain.stderr) == (1, True)

    assert "video decoder" in call("sh", checkout / "deploy" / "install-jetson.sh", PYTHON=str(python))
    script = "import cv2, numpy, cuda.bindings as c; print(cv2.__file__, numpy.__version__, c.__version__, sep='|')"
    opencv, numpy, bindings = call(programs / "python", "-c", script).split("|")
    assert (Path(opencv).is_relative_to(system), numpy[:2], bindings[:5]) == (True, "1.", "12.9.")
    shutil.copytree(trained[0] / "model", tmp_path / "model")
    call(programs / "coal-export", "build", "--precision", "fp16", "--force", cwd=tmp_path)
    figures = json.loads(call(programs / "coal-run", "evaluate", "model", faces, "--json", cwd=tmp_path))
    assert figures["miou"] == pytest.approx(trained[1]["miou"], abs=1e-3)


def test_the_runtime_on_a_jetsons_processor(repository, trained, faces, tmp_path):
    """The aarch64 wheels under QEMU, which shows a process the files of `root` in place of the machine's own."""
    arm = Path(os.environ.get("ARM_PYTHON_ROOT") or pytest.skip("ARM_PYTHON_ROOT is not set; see .ci/run"))
    platforms = [f"--platform=manylinux{name}_aarch64" for name in ("2014", "_2_27", "_2_28")]
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", repository, "-w", tmp_path)
    wheel, options = next(tmp_path.glob("*.whl")), ("--python-version=3.10", "--only-binary=:all:", "--no-compile")
    call(sys.executable, "-m", "pip", "install", "--target", tmp_path / "site", *platforms, *options, wheel, "numpy<2")
    root, python = tmp_path / "root", tmp_path / "python"
    (cpus := root / "sys/devices/system/cpu").mkdir(parents=True)
    (root / "proc").mkdir()
    for name in ("lib", "lib64", "usr"):
        (root / name).symlink_to(arm / "aarch64-conda-linux-gnu" / "sysroot" / name)
    qemu = f"{program('qemu-aarch64-static')} -cpu cortex-a76 -L {root} -E LD_LIBRARY_PATH={arm}/lib"
    python.write_text(f'#!/bin/sh\nPYTHONPATH={tmp_path / "site"} exec {qemu} {arm / "bin/python3.10"} "$@"\n')
    python.chmod(0o755)

    def evaluate(online, offline):
        for name, cores in {"possible": "0-7", "present": "0-7", "kernel_max": "255", "offline": offline}.items():
            (cpus / name).write_text(f"{cores}\n")
        orin = "Features\t: fp asimd asimddp\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd42\n"
        (root / "proc/cpuinfo").write_text("".join(f"processor\t: {core}\n{orin}\n" for core in range(online)))
        script = f"import sys; sys.executable = {str(python)!r}; from sdk.commands.coal_run import main; main()"
        command = python, "-c", script, "evaluate", trained[0] / "model", faces, "--threads", "1", "--json"
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert json.loads(evaluate(8, "").stdout)["miou"] == pytest.approx(trained[1]["miou"], abs=2e-3)
    low_power = evaluate(4, "4-7")
    assert (low_power.returncode, "cores are offline (4-7)" in low_power.stderr) == (2, True)
