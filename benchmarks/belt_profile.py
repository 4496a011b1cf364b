"""A belt's figures from a trained segmenter's masks, against the labels of the val splits; and their cost.

The named hazards are simulated, and go through the monitor's own logic.
"""

from __future__ import annotations

import json
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from harness import ROOT, parser, show, side_by_side
from runtime import Segmenter
from runtime.media.images import read_image
from sdk.monitor.profile import Belt
from sdk.training.run import train_model
from train.datasets.classes import Classes
from train.datasets.discovery import find_photos
from train.settings import SegmenterSettings
from train.simulation.belt import FPS
from train.simulation.labelled_belt import CLASSES, HAZARDS, WIDTH_MM, LabelledBelt, write_labelled_belt

sys.path.append(str(ROOT / "tests" / "support"))
from hand_cranked import hand_cranked

_DAYLIGHT = 130  # the grey of what lies beside the belt


def trained(data: Path, model: Path, **settings: object) -> Segmenter:
    if not model.exists():
        train_model(data, model, SegmenterSettings(**settings))
    return Segmenter(model, "cpu", "fp32")


def scored(model: Segmenter, data: Path) -> Iterator[tuple[Path, np.ndarray, np.ndarray]]:
    """Each val photo's path, labels and the model's mask."""
    for photo in find_photos(data).of("val"):
        frame, annotation = photo.read()
        yield photo.path, Classes.of_model(model.manifest).indices(annotation, photo.path), model(frame).mask


def error_row(name: str, errors: list[float], limit: float) -> tuple[object, ...]:
    """A figure that was not measured is not within the limit."""
    sizes = np.abs(errors)
    return name, len(sizes), int(np.isnan(sizes).sum()), np.nanmean(sizes), limit, np.mean(sizes <= limit)


def position(data: Path, runs: Path) -> Iterator[tuple[object, ...]]:
    model, errors = trained(data / "belt-camera", runs / "belt-camera-edges", epochs=60), defaultdict(list)
    belt = Belt(model.classes)
    for path, labels, mask in scored(model, data / "belt-camera"):
        rows = (own := labels == model.classes.index("belt"))[own.any(1)]
        left, right = rows.argmax(1).mean() / own.shape[1], 1 - rows[:, ::-1].argmax(1).mean() / own.shape[1]
        profile = belt.profile(mask)
        truth = {"centre": (left + right) / 2, "width": right - left, "left": left, "right": right}
        for name, value in truth.items():
            errors[name].append(getattr(profile, name) - value)
        by_day = np.median(read_image(path)[~own]) > _DAYLIGHT
        errors["centre by day" if by_day else "centre by night"].append(errors["centre"][-1])
    return (error_row(f"belt-camera: {name}", own, 0.006) for name, own in errors.items())


def largest_outlines(labels: Path, label: str) -> dict[str, float]:
    """By file, the diameter of a disc of the largest outline's area, as a share of the picture's width."""
    coco, largest = json.loads(labels.read_bytes()), defaultdict(float)
    images = {image["id"]: image for image in coco["images"]}
    category = next(one["id"] for one in coco["categories"] if one["name"] == label)
    for shape in (one for one in coco["annotations"] if one["category_id"] == category):
        image = images[shape["image_id"]]
        area = sum(cv2.contourArea(np.float32(part).reshape(-1, 2)) for part in shape["segmentation"])
        name = Path(image["file_name"]).name
        largest[name] = max(largest[name], 2 * np.sqrt(area / np.pi) / image["width"])
    return largest


def ore(data: Path, runs: Path) -> Iterator[tuple[object, ...]]:
    model = trained(data / "ore-belt", runs / "ore-belt-separate", epochs=120, separate=("roca",))
    # The fines between the outlined lumps have no label, and are load too.
    belt = Belt(model.classes, belt=["banda"], load=["background", "glomero"], lumps=["roca"])
    largest, loads, sizes, with_lumps = largest_outlines(data / "ore-belt" / "labels" / "val.json", "roca"), [], [], []
    for path, labels, mask in scored(model, data / "ore-belt"):
        profile, truth = belt.profile(mask), largest[path.name]
        loads.append(profile.load - np.mean(labels != model.classes.index("banda")))
        sizes.append(profile.lump_size / truth - 1 if truth else float(profile.lump_size != 0))
        with_lumps += sizes[-1:] * bool(truth)
    yield error_row("ore-belt: load", loads, 0.03)
    yield error_row("ore-belt: largest lump, relative", sizes, 0.15)
    yield error_row("the same, in the pictures that have one", with_lumps, 0.15)


def gangue(data: Path, runs: Path) -> Iterator[tuple[object, ...]]:
    model, errors = trained(data / "coal-gangue", runs / "coal-gangue-fast-10min-seed0"), []
    belt = Belt(["background", "coal", "gangue"], belt=["background"])
    for _, labels, mask in scored(model, data / "coal-gangue"):
        errors.append(belt.profile(mask).gangue_share - np.sum(labels == 2) / np.sum(labels > 0))
    yield error_row("coal-gangue: gangue share", errors, 0.05)


def hazards(runs: Path, each: int = 15) -> None:
    if not (data := runs / "labelled-belt").exists():
        write_labelled_belt(data, 180, seed=0)
    model = trained(data, runs / "labelled-belt-model", epochs=120).folder.path
    scene, outcomes = LabelledBelt(seed=100), defaultdict(Counter)
    with (
        tempfile.TemporaryDirectory() as log,
        hand_cranked(model, Path(log), profile={"hazards": list(HAZARDS)}) as camera,
    ):
        for number, name in enumerate([None, *HAZARDS] * each):
            scene.gangue = number % 3 / 3
            if name:
                scene.lay(name)
            for _ in range(3 * FPS):
                camera.see(next(scene))
            status = camera.camera.status()
            right = status.hazard == (name or "") and (status.latched is None) == (name is None)
            outcomes[name or "nothing"]["right" if right else status.hazard or status.cause or "missed"] += 1
            while camera.acknowledge().latched is not None:  # which is refused while anything is in view
                camera.see(next(scene))
    rows = [(name, own["right"] / each, dict(own)) for name, own in outcomes.items()]
    show("Simulated hazards, each for 3 s", [("on the belt", "latched rightly", "outcomes"), *rows])


def cost() -> None:
    """With every figure, on a simulated belt that carries lumps, gangue and a rod."""
    scene, masks = LabelledBelt(seed=1), []
    scene.gangue = 1
    for name in ["lump", "rod"] * 4:
        scene.lay(name)
        scene.skip(FPS)
        masks.append(scene.labels_ahead())
    belt = Belt(CLASSES, lumps=["lump", "gangue"], hazards=HAZARDS, width_mm=WIDTH_MM, position=0.5, big_lump=200)
    rows = [("mask", "p50 ms", "p99 ms")]
    cv2.setNumThreads(1)  # as in the monitor
    for size in (480, 270), (1920, 1080):
        own = [cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST) for mask in masks]
        rows.append(("{}x{}".format(*size), *side_by_side({"": belt.profile}, own)[""]))
    show("Belt.profile; the monitor's masks of a 1080p camera are 480x270", rows)


def main() -> None:
    arguments = parser(__doc__)
    real = {"position": position, "ore": ore, "gangue": gangue}
    arguments.add_argument("--parts", nargs="+", choices=[*real, "hazards", "cost"], default=[*real, "hazards", "cost"])
    options = arguments.parse_args()
    if rows := [row for name in options.parts if name in real for row in real[name](options.data, options.runs)]:
        show("Real pictures", [("figure", "pictures", "unmeasured", "mean error", "limit", "share within"), *rows])
    if "hazards" in options.parts:
        hazards(options.runs)
    if "cost" in options.parts:
        cost()


if __name__ == "__main__":
    main()
