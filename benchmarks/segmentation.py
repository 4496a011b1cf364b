"""The default segmenter beside segmentation-models-pytorch, or beside the papers' networks, on coal-gangue.

Trained models are kept, so a second run only scores and times them. The peers need
`pip install segmentation-models-pytorch`. They are trained in coal-edge's loop and brought in by its import, so only
the network and its training recipe differ.
"""

from __future__ import annotations

import shutil
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
from torch import Tensor, nn

from export.build import build_model
from export.target import resolve_target
from harness import camera_frames, parser, show, side_by_side
from runtime import Segmenter
from runtime.backends.cpu import default_threads
from runtime.folder import ModelFolder
from runtime.media.images import write_image
from sdk.evaluation.segmenter import score_photos
from sdk.importing import import_network
from sdk.training.run import train_model
from train.augment.fields import clouds, to_uint8
from train.datasets.classes import Classes
from train.datasets.discovery import find_photos
from train.segmentation.graph import load_graph
from train.settings import RECIPES, SEGMENTERS, Recipe, SegmenterSettings

PEERS = {
    "deeplabv3plus-mobilenetv2": ("deeplabv3plus", "tu-mobilenetv2_100.ra_in1k", {}),
    "unet-resnet18": ("unet", "tu-resnet18.a1_in1k", {}),
    # The fastest set-up that we could find in the library: our own encoder under its lightest decoder.
    "fpn-mobilenetv3-small": (
        "fpn",
        "tu-tf_mobilenetv3_small_minimal_100.in1k",
        {"decoder_pyramid_channels": 32, "decoder_segmentation_channels": 32},
    ),
}
RECIPES["peer"] = Recipe(learning_rate=1e-3, mine_augmentation=False)
CONDITIONS = ("motion_blur", "low_light", "dust")


class Peer(nn.Module):
    def __init__(self, name: str, channels: int, classes: int, weights: str) -> None:
        import segmentation_models_pytorch as smp

        super().__init__()
        decoder, encoder, options = PEERS[name]
        self.model = smp.create_model(decoder, encoder, True, channels, classes, **options)

    def forward(self, x: Tensor) -> list[Tensor]:
        return [self.model(x)]


NETWORKS = SimpleNamespace(**{name.replace("-", "_"): partial(Peer, name) for name in PEERS})


def write_twelve_classes(data: Path) -> None:
    """Simulated and unlike a mine: shapes in four hues and three textures, some common and some rare."""
    rng, (y, x) = np.random.default_rng(0), np.indices((240, 320))
    hues = (60, 60, 200), (60, 170, 60), (200, 110, 50), (50, 180, 200)
    for number in range(260):
        mask, frame = np.zeros((240, 320), np.uint8), np.zeros((240, 320, 3))
        for kind in rng.choice(12, 14, p=(chances := 1 / np.arange(2, 14)) / chances.sum()):
            axes = rng.integers(8, 70, 2).tolist()
            cv2.ellipse(mask, rng.integers((320, 240)).tolist(), axes, rng.uniform(0, 180), 0, 360, (int(kind),), -1)
        for kind in np.unique(mask):
            turn = rng.uniform(0, np.pi)
            textures = 0 * x, np.sin(0.8 * (x * np.cos(turn) + y * np.sin(turn))), clouds(rng, 320, 240, 70)
            surface = (1 + 0.2 * textures[kind % 3][..., None]) * rng.normal(hues[kind // 3], 14)
            frame[mask == kind] = surface[mask == kind]
        split = data / ("train" if number < 220 else "val")
        write_image(
            split / "images" / f"{number}.jpg", to_uint8(frame * (1 + 0.1 * clouds(rng, 320, 240, 2)[..., None]))
        )
        write_image(split / "masks" / f"{number}.png", mask)


def trained(data: Path, runs: Path, arch: str, minutes: float, seed: int) -> Path:
    model = runs / f"{data.name}-{arch}-{minutes:g}min-seed{seed}"
    if not model.exists():
        recipe = "peer" if arch in PEERS else "default"
        train_model(data, model, SegmenterSettings(arch, minutes=minutes, seed=seed, recipe=recipe))
    return model


def imported(model: Path, data: Path) -> Path:
    """A peer's trained network, brought in as a user would bring it."""
    if not (output := model.with_name(f"{model.name}-imported")).exists():
        folder = ModelFolder(model)
        manifest, network = folder.manifest, load_graph(folder).network.model
        options = {
            "size": (manifest.width, manifest.height),
            "mean": [114],
            "std": [58],
            "bgr": True,
            "pixel_range": 255,
        }
        import_network(network, data, manifest.classes, output, **options)
    return output


def pruned(model: Path, level: int) -> Path:
    if not (output := model.with_name(f"{model.name}-level{level}")).exists():
        build_model(ModelFolder(shutil.copytree(model, output)), "fp32", resolve_target("cpu"), level)
    return output


def yolo(runs: Path, photos: Path) -> Path:
    """Ultralytics' YOLO26n-sem with three classes at 320x192. It is untrained, so it is only timed."""
    if not (output := runs / "yolo26n-sem").exists():
        from ultralytics.nn.tasks import SemanticSegmentationModel

        network = SemanticSegmentationModel("yolo26n-sem.yaml", nc=3, verbose=False)
        import_network(network, photos, ["a", "b", "c"], output, (320, 192), mean=[0], std=[1])
    return output


def mask_of(model: Segmenter, frame: np.ndarray) -> np.ndarray:
    return model(frame).mask


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument(
        "--set", default="coal-gangue", help="a folder of --data with train and val, or simulated-12"
    )
    arguments.add_argument("--archs", nargs="+", default=["fast", *PEERS], choices=[*SEGMENTERS, *PEERS])
    arguments.add_argument("--minutes", type=float, default=10)
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--peer-seeds", type=int, default=3)
    arguments.add_argument("--yolo", action="store_true", help="also time YOLO26n-sem; needs `pip install ultralytics`")
    options = arguments.parse_args()
    SEGMENTERS.update({name: f"__main__:NETWORKS.{name.replace('-', '_')}" for name in PEERS})
    data = (options.runs if options.set == "simulated-12" else options.data) / options.set
    if options.set == "simulated-12" and not data.exists():
        write_twelve_classes(data)
    folders = {
        arch: [
            trained(data, options.runs, arch, options.minutes, seed)
            for seed in range(options.peer_seeds if arch in PEERS else options.seeds)
        ]
        for arch in options.archs
    }
    records = {arch: ModelFolder(paths[0]).manifest.training for arch, paths in folders.items()}
    folders |= {arch: [imported(path, data) for path in folders[arch]] for arch in folders if arch in PEERS}
    for arch, paths in list(folders.items()):
        for level in range(1, ModelFolder(paths[0]).levels):
            folders[f"{arch}, level {level}"] = [pruned(path, level) for path in paths]
            records[f"{arch}, level {level}"] = {"parameters": "-", "steps": "-"}
    models = {arch: [Segmenter(path, "cpu", "fp32") for path in paths] for arch, paths in folders.items()}
    photos = find_photos(data).of("val")
    if options.yolo:
        folders["yolo26n-sem"] = [yolo(options.runs, photos[0].path.parent)]
    # Each model is timed on one thread and on all, and is given its better time.
    calls = {
        (arch, threads): partial(mask_of, Segmenter(paths[0], "cpu", "fp32", threads))
        for arch, paths in folders.items()
        for threads in {1, default_threads()}
    }
    timed = side_by_side(calls, camera_frames([photo.path for photo in photos]), rounds=6)
    times = {arch: min((*own, key[1]) for key, own in timed.items() if key[0] == arch) for arch in folders}

    accuracy = [("model", "mIoU", "by seed", "PA", "parameters", "steps", "p50 ms", "p99 ms", "threads", "x the first")]
    robustness = [("model", *CONDITIONS, "mean")]
    for arch, seeds in models.items():
        scores = [score_photos(partial(mask_of, m), photos, Classes.of_model(m.manifest), True) for m in seeds]
        mious, record = [score.confusion.miou for score in scores], records[arch]
        pixel_accuracy = np.mean([score.confusion.pixel_accuracy for score in scores])
        figures = np.mean(mious), " ".join(f"{miou:.3f}" for miou in mious), pixel_accuracy
        ratio = times[arch][0] / times[options.archs[0]][0]
        accuracy.append((arch, *figures, record["parameters"], record["steps"], *times[arch], ratio))
        lost = [np.mean([s.confusion.miou - s.conditions[name].miou for s in scores]) for name in CONDITIONS]
        robustness.append((arch, *lost, np.mean(lost)))
    if options.yolo:
        accuracy.append(
            ("yolo26n-sem", *["-"] * 5, *times["yolo26n-sem"], times["yolo26n-sem"][0] / times[options.archs[0]][0])
        )
    show(f"{data.name} val after {options.minutes:g} minutes; 1080p frame to 1080p mask, FP32", accuracy)
    show("mIoU lost under simulated conditions", robustness)


if __name__ == "__main__":
    main()
