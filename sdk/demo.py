"""`make demo`: a simulated face and a simulated belt, from pictures to a timed result."""

from __future__ import annotations

import shutil
import sys
from dataclasses import replace
from pathlib import Path

from export.build import build_model
from export.target import resolve_target
from runtime import Inspector, Segmenter
from runtime.folder import ModelFolder
from runtime.media.images import read_image, write_image
from runtime.media.overlays import inspection_overlay, mask_overlay
from runtime.sensitivity.pieces import Piece
from sdk.conformance import check_conformance
from sdk.evaluation.inspector import evaluate_inspector
from sdk.evaluation.segmenter import evaluate_segmenter
from sdk.monitor.belt.drawing import draw_profile
from sdk.monitor.profile import Belt
from sdk.training.run import train_model
from train.networks.encoder import WeightsError
from train.settings import InspectorSettings, SegmenterSettings
from train.simulation import belt, face, labelled_belt

_SITE = f"""[modbus]
port = 5020

[[camera]]
name = "simulated belt"
model = "belt"
source = "belts/live.mp4"
loop = true

[camera.belt]
width_mm = {labelled_belt.WIDTH_MM}

[camera.profile]
model = "belt-profile"
hazards = ["plank"]
limits.drift = {{ warn = 60, stop = 120 }}
limits.load = {{ warn = 0.8 }}

[[camera]]
name = "simulated face"
model = "face"
source = "faces/live.mp4"
loop = true
"""


def _train_and_build(data: Path, model: Path, settings: SegmenterSettings | InspectorSettings) -> None:
    try:
        train_model(data, model, settings, overwrite=True)
    except WeightsError:
        print("The Hugging Face hub is out of reach, so the demo trains without pretrained weights.")
        train_model(data, model, replace(settings, encoder_weights="none"), overwrite=True)
    build, _ = build_model(ModelFolder(model), "fp16", resolve_target("auto"))
    print(f"Built {build.key}" + (", a checked graph; an engine needs TensorRT and a GPU." if not build.gpu else "."))


def _latency(model: Path) -> str:
    figures = check_conformance(model, seconds=3).figures
    return "{size} frame to result in {p50_ms:.1f} ms (p99 {p99_ms:.1f}) on {backend} {precision}".format(**figures)


def _face(folder: Path, minutes: float) -> str:
    data, model = folder / "faces", folder / "face"
    face.write_faces(data / "train", 80, seed=0)
    face.write_faces(data / "val", 10, seed=1)
    shutil.copy(data / "train" / "classes.txt", data)
    _train_and_build(data, model, SegmenterSettings(minutes=minutes))
    with Segmenter(model) as segmenter:
        frame = read_image(data / "val" / "images" / "000.jpg")
        write_image(folder / "face.jpg", mask_overlay(frame, segmenter(frame).mask, segmenter.manifest.colours))
        miou = evaluate_segmenter(segmenter, data)[0]["miou"]
    return f"Simulated face: mIoU {miou:.2f}; {_latency(model)}; see {folder / 'face.jpg'}"


def _belt(folder: Path, minutes: float) -> str:
    data, model = folder / "belts", folder / "belt"
    belt.write_belt_video(data / "normal.mp4", 40, seed=0)
    belt.write_belt_test(data, normal=14, each_kind=3, seed=1)
    region = " ".join(f"{x},{y}" for x, y in belt.REGION)
    _train_and_build(data / "normal.mp4", model, InspectorSettings(minutes=minutes, region=region))
    with Inspector(model) as inspector:
        frame = read_image(data / "test" / "rod" / "001.png")
        write_image(folder / "belt.jpg", inspection_overlay(frame, inspector(frame), inspector.region))
        figures = evaluate_inspector(inspector, data)[0]
    decisions = "{recall:.0%} of the objects caught, {false_alarm_rate:.0%} false alarms".format(**figures)
    return f"Simulated belt: {decisions}; {_latency(model)}; see {folder / 'belt.jpg'}"


def _profile(folder: Path, minutes: float) -> str:
    data, model = folder / "belts" / "labelled", folder / "belt-profile"
    labelled_belt.write_labelled_belt(data, 60, seed=0, things=[None, "plank", "plank"])
    _train_and_build(data, model, SegmenterSettings(minutes=minutes))
    scene = labelled_belt.LabelledBelt(seed=1)
    scene.drift = 0.1
    with Segmenter(model) as segmenter:
        measure = Belt(segmenter.classes, hazards=["plank"], width_mm=labelled_belt.WIDTH_MM, position=0.5)
        found = measure.profile(segmenter(frame := next(scene)).mask)
        truth = measure.profile(scene.labels)
    write_image(folder / "profile.jpg", draw_profile(found, False, frame))
    figures = f"drift {found.drift:.0f} mm (truly {truth.drift:.0f}), load {found.load:.0%} ({truth.load:.0%})"
    return f"Simulated belt's profile: {figures}; see {folder / 'profile.jpg'}"


def _site(folder: Path) -> str:
    face.write_face_video(folder / "faces" / "live.mp4", 12, seed=2)
    belt.write_belt_video(folder / "belts" / "live.mp4", 16, seed=2, objects={10: Piece("plank", "bright")})
    if not (folder / "site.toml").exists():  # it may have been edited
        (folder / "site.toml").write_text(_SITE, encoding="utf-8")
    program = Path(sys.executable).with_name("coal-run")
    return f"To watch both live, run `{program} monitor {folder / 'site.toml'}` and open http://127.0.0.1:8420/"


def main(folder: Path = Path("demo"), minutes: float = 0.6) -> None:
    print("", _face(folder, minutes), _belt(folder, minutes), _profile(folder, minutes), _site(folder), sep="\n")


if __name__ == "__main__":
    main()
