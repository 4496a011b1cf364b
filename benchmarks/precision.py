"""What each precision costs and gains on this CPU.

python benchmarks/precision.py MODEL DATA
"""

from __future__ import annotations

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from export.build import build_model
from export.target import Target
from harness import show, side_by_side
from runtime import Segmenter
from runtime.backends.cpu import CpuBackend
from runtime.folder import GATE, ModelFolder
from runtime.models import open_model
from runtime.targets import PRECISIONS
from sdk.evaluation.inspector import evaluate_inspector
from sdk.evaluation.segmenter import evaluate_segmenter


def measure(folder: ModelFolder, data: Path) -> None:
    rows, calls = {}, {}
    for precision in PRECISIONS:
        started = time.perf_counter()
        build, _ = build_model(folder, precision, Target(), force=True)
        seconds, model = time.perf_counter() - started, open_model(folder.path, backend="cpu", precision=precision)
        figures = (evaluate_segmenter if isinstance(model, Segmenter) else evaluate_inspector)(model, data)[0]
        agreement = f"{next(iter(model.agreement.values())):.5f}"
        rows[precision] = (
            f"{figures.get('miou', figures.get('auroc')):.4f}",
            agreement,
            len(build.float_layers),
            seconds,
        )
        for threads in (1, 2):
            backend = CpuBackend(folder.runnable(build).read_bytes(), threads)
            calls[precision, threads] = lambda frame, backend=backend: (np.copyto(backend.input, frame), backend.run())
    times = side_by_side(calls, folder.samples(GATE)["frames"], each=15)
    heading = "", "mIoU or AUROC", next(iter(model.agreement)), "FP32 layers", "build s", "ms, 1 thread", "ms, 2"
    show(data.name, [heading, *((p, *row, times[p, 1][0], times[p, 2][0]) for p, row in rows.items())])


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("model", type=Path)
    arguments.add_argument("data", type=Path)
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(ModelFolder(shutil.copytree(options.model, Path(scratch, "model"))), options.data)
