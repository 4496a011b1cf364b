"""The light GANomaly beside the plain one, on a real belt camera with drawn objects. The only option is the region.

Each is trained on belt-camera's train split, on one thread, and scored on val.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np

from belt_camera import REGION, score
from harness import camera_frames, one_thread_each, parser, show, side_by_side, trained
from runtime import Inspector
from runtime.media.images import find_files, read_image
from runtime.metrics import RocCurve
from runtime.sensitivity.pieces import KINDS, TONES, Piece, draw_on_frame
from train.settings import INSPECTORS


def train(photos: Path, model: Path, arch: str) -> Path:
    return trained(photos, model, arch=arch, region=REGION).folder.path


def auroc(model: Inspector, paths: list[Path]) -> float:
    """Of every test object on every frame, against the clean frames."""
    rng, frames = np.random.default_rng(7), [read_image(path) for path in paths]
    pieces = [Piece(kind, tone) for kind in KINDS for tone in TONES]
    drawn = [model(draw_on_frame(frame, model.region, piece, rng)[0]).score for piece in pieces for frame in frames]
    scores = np.array([model(frame).score for frame in frames] + drawn)
    return RocCurve(scores, np.arange(len(scores)) >= len(frames)).auroc


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--archs", nargs="+", choices=INSPECTORS, default=["ganomaly", "ganomaly-plain"])
    options = arguments.parse_args()
    photos, val = (options.data / "belt-camera" / split / "images" for split in ("train", "val"))
    folders = one_thread_each(train, [(photos, options.runs / f"belt-camera-{arch}", arch) for arch in options.archs])
    models = {arch: Inspector(path, "cpu", "fp32", 1) for arch, path in zip(options.archs, folders, strict=True)}
    paths = find_files(val)
    for arch, model in models.items():
        score(arch, model, paths)
    times = side_by_side(models, camera_frames(paths, *read_image(paths[0]).shape[1::-1]))
    table = [("model", "AUROC", "steps", "p50 ms", "x the first")]
    for arch, model in models.items():
        ratio = times[arch][0] / times[options.archs[0]][0]
        table.append((arch, auroc(model, paths), model.manifest.training["steps"], times[arch][0], ratio))
    show("belt-camera val; frame to verdict on one thread", table)


if __name__ == "__main__":
    main()
