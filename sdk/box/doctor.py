"""What a box has, what it lacks, and the fix for each fault. It imports nothing that could be broken."""

from __future__ import annotations

import importlib.util
import math
import platform
import re
import shutil
import subprocess
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from runtime.targets import JETSON_RELEASE

POWER_MODES = Path("/etc/nvpmodel.conf")
_OPEN_GPU = """
from runtime.backends.cuda import open_gpu
gpu = open_gpu()
print(f"{gpu.name} (SM {gpu.sm}); its driver runs CUDA {gpu.cuda_version // 1000}.{gpu.cuda_version % 1000 // 10}")
gpu.close()
"""
_MATCH_DRIVER = (
    "TensorRT and cuda-bindings for CUDA 13 need driver 580 or later, and for CUDA 12 driver 525; upgrade the driver, "
    'or install tensorrt-cu12 and "cuda-bindings<13"'
)
# Generous, since even a tiny engine's build first loads TensorRT's large libraries.
_TIMEOUT_SECONDS = 120


class Finding(NamedTuple):
    name: str
    state: str  # ok, absent or fault
    detail: str
    fix: str = ""


def _ask(*command: str) -> tuple[bool, str]:
    """In another process, since a broken driver or library can crash or hang the one that loads it."""
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    if done.returncode == 0:
        return True, done.stdout.strip()
    return False, ((done.stderr or done.stdout).strip().splitlines() or [f"exit code {done.returncode}"])[-1]


def _python(code: str) -> tuple[bool, str]:
    # The working directory is dropped from the path, because it may hold the very file that shadows ours.
    return _ask(sys.executable, "-c", f"import sys; sys.path[0] = {str(Path(__file__).parents[2])!r}\n{code}")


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
    return [*findings, *_gpu(), _decoder(), *_jetson(), _shadows()]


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
    engines = []
    if any(finding.state == "ok" for finding in bindings):
        findings.append(gpu := _trial("GPU", _OPEN_GPU, reinstall))
        for target in (builder.name.lower() for builder in builders if builder.state == gpu.state == "ok"):
            code = f"from sdk.box.gpu_trial import try_engine; print(try_engine({target!r}))"
            engines.append(_trial("engine", code, _MATCH_DRIVER))
    return [*findings, *bindings, *builders, *engines]


def _trial(name: str, code: str, fix: str) -> Finding:
    works, answer = _python(code)
    return Finding(name, "ok", answer) if works else Finding(name, "fault", answer, fix)


def _decoder() -> Finding:
    code = "from sdk.monitor.sources.decoders import choose_decoder; print(choose_decoder())"
    finding = _trial("video decoder", code, "pip install --force-reinstall av")
    if finding.detail == "software" and JETSON_RELEASE.exists():
        packages = "nvidia-l4t-gstreamer gstreamer1.0-plugins-bad python3-gi gir1.2-gstreamer-1.0"
        fix = f"run `sudo apt install {packages}`, and install with deploy/install-jetson.sh"
        return Finding(finding.name, "fault", "software, because GStreamer's nvv4l2decoder is out of reach", fix)
    return finding


def _jetson() -> list[Finding]:
    if not JETSON_RELEASE.exists():
        return []
    answered, answer = _ask("nvpmodel", "-q")
    mode = re.search(r"Power Mode: *(\S+)", answer) if answered else None
    if not mode:
        return [Finding("Jetson power mode", "fault", answer, "see that `nvpmodel -q` works")]
    modes = re.findall(r"^< *POWER_MODEL +ID=(\d+) +NAME=(\w+)", _read(POWER_MODES), re.MULTILINE)
    number, fastest = max(modes, key=lambda one: _watts(one[1]), default=("N", "MAXN"))
    if _watts(mode[1]) >= _watts(fastest):
        return [Finding("Jetson power mode", "ok", mode[1])]
    fix = f"pick {fastest} with `sudo nvpmodel -m {number}`, then run `sudo jetson_clocks`"
    return [Finding("Jetson power mode", "fault", f"{mode[1]}, which holds the clocks down", fix)]


def _read(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""


def _watts(mode: str) -> float:
    """MAXN has no limit. Not every module has it: an Orin Nano may end at 15W."""
    limit = re.search(r"(\d+)W", mode)
    return math.inf if "MAXN" in mode else int(limit[1]) if limit else 0


def _shadows() -> Finding:
    """A script's own folder comes first on its path, so a file here would hide our package from it."""
    hiding = []
    for name in ("runtime", "train", "export", "sdk"):
        spec = PathFinder.find_spec(name, [str(Path.cwd()), *sys.path])
        if spec and spec.origin and not _is_ours(Path(spec.origin)):
            hiding.append(spec.origin)
    if hiding:
        return Finding("package names", "fault", f"{', '.join(hiding)} hides coal-edge's package", "rename that file")
    return Finding("package names", "ok", "nothing hides runtime, train, export or sdk")


def _is_ours(origin: Path) -> bool:
    """True for the installed package, and for a checkout that it was installed from."""
    return origin.name == "__init__.py" and (origin.parents[1] / "sdk" / "box" / "gpu_trial.py").exists()
