"""The default inspector beside PatchCore, and the belt paper's comparison of GANomaly, one-class SVM and KDE.

Trained models are kept, so a second run only scores and times them. It needs scikit-learn.
"""

from __future__ import annotations

import copy
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from sklearn.decomposition import PCA
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.svm import OneClassSVM

from export.graph.fold import fold_batch_norm
from harness import camera_frames, parser, show, side_by_side, trained
from other_objects import KINDS, paste_object
from patchcore import PatchCore
from runtime import Inspector
from runtime.folder import WEIGHTS
from runtime.frames import prepare
from runtime.media.images import find_files, read_image, write_image
from runtime.metrics import RocCurve, wilson_interval
from runtime.sensitivity.threshold import PHOTO_RATE, quiet_threshold
from sdk.evaluation.inspector import detection_metrics, evaluate_inspector
from train.datasets.discovery import find_photos
from train.datasets.duplicates import hold_out
from train.datasets.mvtec import scoring_cases
from train.inspection.ganomaly.paper_network import SIDE, Generator
from train.simulation import belt

PARTS = ("tile", "paper", "memory", "ore", "patchcore", "ganomaly")


def score(name: str, model: Inspector, data: Path) -> None:
    print("", name, *evaluate_inspector(model, data)[1], sep="\n", flush=True)


def memory_by_length(runs: Path) -> None:
    script = """
import pathlib, sys
from train.inspection.frames import load_frames
load_frames(pathlib.Path(sys.argv[1]), None, None, lambda *_: (256, 256), pathlib.Path(sys.argv[1]))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    if not (video := runs / "two-minutes.mp4").exists():
        belt.write_belt_video(video, 120, seed=101)
    rows = [("minutes of video", "peak MB", "seconds")]
    for copies in (1, 30):
        with tempfile.TemporaryDirectory(dir=runs) as folder:
            for number in range(copies):
                Path(folder, f"{number}.mp4").symlink_to(video.resolve())
            started = time.monotonic()
            kilobytes = int(subprocess.check_output([sys.executable, "-c", script, folder]))
            rows.append((2 * copies, round(kilobytes * 1024 / 1e6), time.monotonic() - started))
    show("reading video for training", rows)


def composited_ore(source: Path, runs: Path) -> None:
    data, found, rng = runs / "composited-ore", find_photos(source), np.random.default_rng(104)
    if not data.exists():
        (data / "train" / "good").mkdir(parents=True)
        for photo in found.of("train"):
            shutil.copy(photo.path, data / "train" / "good")
        for photo in found.of("val"):
            write_image(data / "test" / "good" / photo.path.name, frame := read_image(photo.path))
            for kind in KINDS:
                pasted, mask = paste_object(frame, kind, rng)
                write_image(data / "test" / kind / photo.path.name, pasted)
                write_image(data / "ground_truth" / kind / photo.path.name, mask)
    score("ore-belt, composited", trained(data, runs / "ore-fast"), data)


def against_patchcore(data: Path, runs: Path) -> None:
    ours, peer = trained(data, runs / "tile-fast"), PatchCore(find_files(data / "train"), runs / "patchcore.onnx")
    cases = scoring_cases(data)
    calls = {"fast": lambda frame: ours(frame).score, **peer.runtimes()}
    aurocs = {
        name: RocCurve(
            np.array([calls[name](read_image(case.path)) for case in cases]), [c.is_anomaly for c in cases]
        ).auroc
        for name in list(calls)[:2]
    }
    paths = [case.path for case in cases]
    rows = []
    for size in ((256, 256), (1920, 1080)):
        times = side_by_side(calls, camera_frames(paths, *size), rounds=4, each=15)
        rows += [(name, size, aurocs.get(name, ""), *own, own[0] / times["fast"][0]) for name, own in times.items()]
    show("frame to verdict, magnetic-tile", [("model", "frame", "AUROC", "p50 ms", "p99 ms", "x ours"), *rows])


def paper_comparison(data: Path, runs: Path) -> None:
    """Ours at their default thresholds, the others at one for 1 % false alarms; mAP is over the kinds of fault."""
    cases, rows = scoring_cases(data), []
    frames, kinds = [read_image(case.path) for case in cases], np.array([case.kind for case in cases])
    faults = kinds != "good"

    def add(name: str, scores: np.ndarray, threshold: float) -> None:
        figures = detection_metrics(scores, faults, scores > threshold)
        picks = [(kinds == kind) | ~faults for kind in set(kinds[faults])]
        mean_ap = np.mean([RocCurve(scores[pick], faults[pick]).average_precision for pick in picks])
        false_alarms = int(np.sum(scores[~faults] > threshold))
        interval = np.round(wilson_interval(false_alarms, int(np.sum(~faults))), 3)
        rows.append((name, figures["auroc"], figures["f1"], figures["recall"], mean_ap, false_alarms, interval))

    def pixels(frames: list[np.ndarray]) -> np.ndarray:
        return np.stack([prepare(frame, np.empty((SIDE, SIDE, 1), np.uint8)).ravel() / 255 for frame in frames])

    timed = {}
    for arch in ("fast", "ganomaly-paper", "ganomaly-plain-paper"):
        model = trained(data, runs / f"tile-{arch}", arch=arch)
        add(arch, np.array([model(frame).score for frame in frames]), model.threshold)
        if arch != "fast":
            weights = load_file(model.folder.path / WEIGHTS)
            generator = Generator(model.manifest.channels, light=arch == "ganomaly-paper").eval()
            generator.load_state_dict({k[10:]: v for k, v in weights.items() if k.startswith("generator.")})
            example = torch.zeros(1, model.manifest.channels, SIDE, SIDE)
            timed |= {arch: copy.deepcopy(generator), f"{arch}, folded": fold_batch_norm(generator, example)}
    normal = pixels([read_image(path) for path in find_files(data / "train")])
    held_out = hold_out(np.arange(len(normal)), 0.2, runs=10)
    for name, sign, peer in (("one-class SVM", -1, OneClassSVM(nu=0.1)), ("KDE", -1, KernelDensity(bandwidth="scott"))):
        fitted = make_pipeline(PCA(100, whiten=True, random_state=0), peer).fit(normal[~held_out])
        threshold = quiet_threshold(sign * fitted.score_samples(normal[held_out]), PHOTO_RATE)
        add(name, sign * fitted.score_samples(pixels(frames)), threshold)
    show("magnetic-tile", [("model", "AUC", "F1", "recall", "mAP", "false alarms", "their 95 % interval"), *rows])
    with torch.inference_mode():
        times = side_by_side(timed, [example])
    show("forward time in torch, one 64x64 frame", [("network", "p50 ms"), *((n, t[0]) for n, t in times.items())])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = arguments.parse_args()
    tile, runs = options.data / "magnetic-tile", options.runs
    if "tile" in options.parts:
        score("magnetic-tile", trained(tile, runs / "tile-fast"), tile)
    if "paper" in options.parts:
        sets = sorted((options.data / "paper").iterdir())
        figures = [evaluate_inspector(trained(data, runs / f"{data.name}-fast"), data)[0] for data in sets]
        rows = [(s.name, f["auroc"], f["recall"], f["false_alarm_rate"]) for s, f in zip(sets, figures, strict=True)]
        show("paper", [("set", "AUROC", "recall", "false alarms"), *rows])
    if "memory" in options.parts:
        memory_by_length(runs)
    if "ore" in options.parts:
        composited_ore(options.data / "ore-belt", runs)
    if "patchcore" in options.parts:
        against_patchcore(tile, runs)
    if "ganomaly" in options.parts:
        paper_comparison(tile, runs)


if __name__ == "__main__":
    main()
