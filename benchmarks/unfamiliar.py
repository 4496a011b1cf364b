"""How often a model refuses other scenes and accepts unseen photos of its own, and what the check costs.

python benchmarks/unfamiliar.py MODEL FOLDER_OF_UNSEEN_PHOTOS [NAME_OF_ITS_DATA_SET]
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnx.utils

from harness import parser, show
from runtime.backends import median_ms
from runtime.backends.cpu import CpuBackend
from runtime.folder import GRAPH, UNFAMILIARITY
from runtime.media.images import find_files, read_image
from runtime.models import open_model
from train.augment.conditions import dust, low_light

OTHERS = ("coal-gangue/val/images", "belt-camera/val/images", "ore-belt/images", "magnetic-tile/test", "paper")


def pictures(folder: Path, most: int) -> list[np.ndarray]:
    paths = [path for path in find_files(folder) if "ground_truth" not in path.parts]
    return [np.atleast_3d(read_image(path)) for path in paths[:: max(1, len(paths) // most)]]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("model", type=Path)
    arguments.add_argument("own", type=Path)
    arguments.add_argument("name", nargs="?", default="none")
    options, rng = arguments.parse_args(), np.random.default_rng(0)
    model, own = open_model(options.model, backend="cpu"), pictures(options.own, 100)
    sets = {"own": own} | {f"own, {one.__name__}": [one(frame, rng, 0.8) for frame in own] for one in (dust, low_light)}
    sets |= {name: pictures(options.data / name, 40) for name in OTHERS if not name.startswith(options.name)}
    rows = []
    for name, frames in sets.items():
        statuses = [model(frame).status for frame in frames]
        rows.append((name, len(frames), statuses.count("ok"), statuses.count("unfamiliar")))
    show(str(options.model), [("pictures", "count", "ok", "unfamiliar"), *rows])

    graph = onnx.load(options.model / GRAPH)
    outputs = [output.name for output in graph.graph.output if output.name != UNFAMILIARITY]
    without = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(graph)).extract_model(["frame"], outputs)
    with_ms, without_ms = median_ms([CpuBackend(one.SerializeToString(), 1) for one in (graph, without)], 300)
    print(f"The check adds {with_ms - without_ms:.3f} ms to {without_ms:.2f} ms of network time.")


if __name__ == "__main__":
    main()
