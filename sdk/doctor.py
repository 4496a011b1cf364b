"""What a box has, what it lacks, and the fix for each fault. It imports nothing that could be broken."""

from __future__ import annotations

import importlib.util
import platform
import shutil
import subprocess
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

JETSON_RELEASE = Path("/etc/nv_tegra_release")
_OPEN_GPU = "from runtime.backends.cuda import open_gpu; g = open_gpu(); print(g.name, f'(SM {g.sm})'); g.close()"


class Finding(NamedTuple):
    name: str
    state: str  # ok, absent or fault
    detail: str
    fix: str = ""


def _ask(*command: str) -> tuple[bool, str]:
    """In another process, since a broken driver or library can crash or hang the one that loads it."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=30, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    if done.returncode == 0:
        return True, done.stdout.strip()
    return False, ((done.stderr or done.stdout).strip().splitlines() or [f"exit code {done.returncode}"])[-1]


def _python(code: str) -> tuple[bool, str]:
    # The working directory is dropped from the path, because it may hold the very file that shadows ours.
    return _ask(sys.executable, "-c", f"import sys; sys.path[0] = {str(Path(__file__).parents[1])!r}; {code}")


def _library(name: str, module: str, install: str, required: bool = False) -> Finding:
    try:
        installed = importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        installed = False
    if not installed:
        return Finding(name, "fault" if required else "absent", "not installed", install)
    works, answer = _python(f"import {module} as m; print(getattr(m, '__version__', 'installed'))")
    return Finding(name, "ok", answer) if works else Finding(name, "fault", answer, f"reinstall it: {install}")


def examine() -> list[Finding]:
    findings = [Finding("Python", "ok", f"{platform.python_version()} on {platform.machine()}")]
    needed = {"numpy": "numpy", "cv2": "opencv-python-headless", "onnxruntime": "onnxruntime"}
    findings += [_library(name, module, f"pip install {name}", required=True) for module, name in needed.items()]
    return [*findings, *_gpu(), *_jetson(), _shadows()]


def _gpu() -> list[Finding]:
    bindings = [
        _library("cuda-bindings", "cuda.bindings", "pip install cuda-bindings"),
        _library("pycuda", "pycuda", "not needed beside cuda-bindings"),
    ]
    builders = [
        _library("TensorRT", "tensorrt", 'pip install ".[tensorrt]"; on Jetson, use --system-site-packages'),
        _library("TensorRT-RTX", "tensorrt_rtx", "not needed beside TensorRT"),
    ]
    listed, version = _ask("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader")
    seen = _python("from runtime.backends.cuda import gpu_present; print(gpu_present())") == (True, "True")
    reinstall = "install or reload the NVIDIA driver and reboot; in a container, pass --gpus all or --runtime nvidia"
    if not (listed or seen or JETSON_RELEASE.exists()):
        # nvidia-smi that is there but fails is a dead driver; one that is not there is a box without a GPU.
        if shutil.which("nvidia-smi"):
            return [Finding("driver", "fault", version, reinstall), *bindings, *builders]
        return [Finding("driver", "absent", "no NVIDIA driver, so models run on the CPU"), *bindings, *builders]
    for group in (bindings, builders):
        if all(finding.state == "absent" for finding in group):
            group[0] = group[0]._replace(state="fault")
    findings = [Finding("driver", "fault", "libcuda finds no GPU", reinstall)]
    if listed or seen:
        findings = [Finding("driver", "ok", version if listed else "loaded")]
    if any(finding.state == "ok" for finding in bindings):
        opened, answer = _python(_OPEN_GPU)
        findings.append(Finding("GPU", "ok", answer) if opened else Finding("GPU", "fault", answer, reinstall))
    return [*findings, *bindings, *builders]


def _jetson() -> list[Finding]:
    if not JETSON_RELEASE.exists():
        return []
    answered, answer = _ask("nvpmodel", "-q")
    mode = answer.partition("Power Mode:")[2].strip().splitlines()[:1] if answered else []
    if mode and mode[0].startswith("MAXN"):
        return [Finding("Jetson power mode", "ok", mode[0])]
    fix = "pick the MAXN mode of /etc/nvpmodel.conf with `sudo nvpmodel -m N`, then run `sudo jetson_clocks`"
    return [Finding("Jetson power mode", "fault", f"{mode[0]}, which holds the clocks down" if mode else answer, fix)]


def _shadows() -> Finding:
    """A script's own folder comes first on its path, so a file here would hide our package from it."""
    home, hiding = Path(__file__).resolve().parents[1], []
    for name in ("runtime", "train", "export", "sdk"):
        spec = PathFinder.find_spec(name, [str(Path.cwd()), *sys.path])
        if spec and spec.origin and Path(spec.origin).resolve().parent != home / name:
            hiding.append(spec.origin)
    if hiding:
        return Finding("package names", "fault", f"{', '.join(hiding)} hides coal-edge's package", "rename that file")
    return Finding("package names", "ok", "nothing hides runtime, train, export or sdk")
