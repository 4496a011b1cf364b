"""One model on this box's NVIDIA GPU: torch, each engine with and without pinned buffers and graph replay, trtexec.

    python benchmarks/gpu.py MODEL

It builds in a copy of MODEL, which stays as it was signed off.
Without TensorRT it times the runtime's own GPU code around the tests' stand-in engine, and says so.
"""

from __future__ import annotations

import argparse
import importlib.util
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from harness import ROOT, show, side_by_side
from runtime import CheckError
from runtime.backends import cuda, tensorrt
from runtime.folder import GATE, WEIGHTS, ModelFolder
from runtime.targets import PRECISIONS

Rows = Iterator[tuple[object, ...]]


def timed(name: str, call: Callable[[], object]) -> tuple[object, ...]:
    return name, *side_by_side({name: lambda _: call()}, [np.empty(0)], each=100)[name]


def torch_rows(folder: ModelFolder) -> Rows:
    import torch
    from safetensors.torch import load_file

    from export.graph.fold import fold_batch_norm
    from train.segmentation.graph import load_graph
    from train.settings import INSPECTORS

    manifest = folder.manifest
    if manifest.task == "segmenter":
        graph = load_graph(folder)
    else:
        graph = resolve_name(INSPECTORS[manifest.arch]).load_graph(manifest, load_file(folder.path / WEIGHTS))
    frame = torch.from_numpy(folder.samples(GATE)["frames"][:1])
    with torch.no_grad():
        for name, network in {"torch eager": graph.eval(), "torch folded": fold_batch_norm(graph, frame)}.items():
            network.cuda()
            yield timed(name, lambda network=network: [output.cpu() for output in network(frame.cuda())])


def backend_rows(name: str, engine: bytes, target: str) -> Rows:
    for pinned, replay in ((False, False), (True, False), (True, True)):  # a graph cannot copy pageable memory
        with closing(tensorrt.TensorRtBackend(engine, target, replay, pinned)) as backend:
            yield timed(
                f"{name}, {'pinned' if pinned else 'pageable'}, {'graph' if replay else 'enqueue'}", backend.run
            )


def engine_rows(folder: ModelFolder) -> Rows:
    from export.build import build_model
    from export.target import resolve_target

    target = resolve_target("auto")
    trtexec = shutil.which("trtexec") or shutil.which("/usr/src/tensorrt/bin/trtexec")
    for precision in PRECISIONS:
        try:
            engine = folder.runnable(build_model(folder, precision, target)[0])
        except CheckError as error:
            print(error)
            continue
        yield from backend_rows(precision, engine.read_bytes(), target.name)
        if trtexec and target.name == "tensorrt":
            log = subprocess.run([trtexec, f"--loadEngine={engine}", "--useCudaGraph"], capture_output=True, text=True)
            figures = re.search(r"\] Latency: .*median = ([\d.]+) ms.*percentile\(99%\) = ([\d.]+)", log.stdout)
            yield f"{precision}, trtexec", *(map(float, figures.groups()) if figures else ("failed", ""))


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("model", type=Path)
    model = arguments.parse_args().model
    with tempfile.TemporaryDirectory() as scratch:
        measure(ModelFolder(shutil.copytree(ModelFolder(model).path, Path(scratch, "model"))))


def torch_has_cuda() -> bool:
    return bool(importlib.util.find_spec("timm")) and importlib.import_module("torch").cuda.is_available()


def measure(folder: ModelFolder) -> None:
    with closing(cuda.open_gpu()) as gpu:
        title = f"{gpu.name} through {gpu.binding}: prepared frame in, outputs on the host"
    rows = list(torch_rows(folder)) if torch_has_cuda() else []
    if tensorrt.installed_targets():
        rows += engine_rows(folder)
    elif torch_has_cuda():
        sys.path.append(str(ROOT / "tests" / "support"))
        sys.modules["tensorrt"] = importlib.import_module("stand_in").tensorrt()
        rows += backend_rows("stand-in engine (no network)", b"", "tensorrt")
    show(title, [("", "p50 ms", "p99 ms"), *rows])


if __name__ == "__main__":
    main()
