"""The time and peak memory of every feature, through Python, the commands and the monitor, each beside its floor.

    python benchmarks/speed.py [--parts start frames ...]

It uses the models that `make demo` leaves, and simulated inputs of other seeds and sizes than those saw. Linux only.
"""

from __future__ import annotations

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import cv2
import numpy as np

from harness import ROOT, parser, show, side_by_side
from runtime import Inspector, Segmenter
from runtime.backends import median_ms
from runtime.backends.cpu import CpuBackend
from runtime.media.images import write_image
from runtime.media.video import Video, VideoWriter
from runtime.models import open_model
from train.simulation.belt import write_belt_video
from train.simulation.face import simulate_face, write_face_video, write_faces

DEMO, FLOORS = ROOT / "demo", (sys.executable, Path(__file__).with_name("floors.py"))
COUNTS = (10, 500, 5000)


def measure(program: object, *arguments: object) -> tuple[float, float, str]:
    """A new process's seconds, peak MB and output."""
    path = Path(sys.executable).with_name(program) if str(program).startswith("coal-") else program
    started, peak = time.perf_counter(), 0.0
    with subprocess.Popen(map(str, (path, *arguments)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:  # getrusage would count this process's own memory too
            with suppress(TypeError):
                peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1e3
            time.sleep(min(0.1, (time.perf_counter() - started) / 50))
        if process.returncode:
            raise RuntimeError(f"{process.args} exited with {process.returncode}")
        return time.perf_counter() - started, round(peak), process.stdout.read().decode()


def beside(name: str, command: tuple[object, ...], floor: tuple[object, ...], turns: int = 1) -> tuple[object, ...]:
    runs = np.array([[measure(*one)[:2] for one in (command, floor)] for _ in range(turns)])
    (seconds, peak), (least, least_peak) = np.median(runs, 0).tolist()
    return name, seconds, round(peak), least, round(least_peak), seconds / least


HEADING = "", "s", "MB", "floor s", "floor MB", "ratio"


def photos(scratch: Path, count: int) -> Path:
    """Labelled 704x396 photos; past the first 50 they repeat."""
    if not (first := scratch / "photos").exists():
        write_faces(first, 50, seed=77, width=704, height=396)
    if not (folder := scratch / f"photos-{count}").exists():
        for number, (kind, suffix) in itertools.product(range(count), (("images", "jpg"), ("masks", "png"))):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            os.link(first / kind / f"{number % 50:03}.{suffix}", folder / kind / f"{number}.{suffix}")
        shutil.copy(first / "classes.txt", folder)
    return folder


def video(scratch: Path, minutes: int) -> Path:
    if not (path := scratch / f"{minutes}min.mp4").exists():
        write_face_video(path, 60 * minutes, seed=78, width=704, height=396)
    return path


def start(scratch: Path) -> None:
    python, libraries = (sys.executable, "-c"), "import numpy, cv2"
    bare = f"{libraries}, onnxruntime; onnxruntime.InferenceSession({str(DEMO / 'face' / 'model.onnx')!r})"
    rows = [
        beside(f"{p} --help", (p, "--help"), (*python, "import click"), 5)
        for p in ("coal-train", "coal-export", "coal-run")
    ]
    rows.append(beside("import runtime", (*python, "import runtime"), (*python, libraries), 5))
    for kind, name in (("Segmenter", "face"), ("Inspector", "belt")):
        code = f"import runtime; runtime.{kind}({str(DEMO / name)!r})"
        rows.append(beside(f"import and open a {kind}", (*python, code), (*python, bare.replace("face", name)), 5))
    show("Starting; the floor imports the libraries, and opens the graph unchecked", [HEADING, *rows])


def answer(model: Segmenter | Inspector, frame: np.ndarray) -> object:
    return model(frame).mask if isinstance(model, Segmenter) else model(frame).boxes


def frames(scratch: Path) -> None:
    scene = simulate_face(np.random.default_rng(79), 1280, 720).frame
    table = [("model", "frame", "threads", "grey ms", "colour ms", "network alone", "+ one pass over the frame")]
    for name, threads in itertools.product(("face", "belt"), (1, 2)):
        cv2.setNumThreads(threads)
        model, network = (
            open_model(DEMO / name, threads=threads),
            CpuBackend((DEMO / name / "model.onnx").read_bytes(), threads),
        )
        for size in ((320, 212), (1280, 720), (1920, 1080), (3840, 2160), (6240, 4160)):
            pairs = [
                (cv2.cvtColor(f := cv2.resize(np.roll(scene, 99 * n, 1), size), cv2.COLOR_BGR2GRAY), f)
                for n in range(3)
            ]

            def floor(
                pair: tuple[np.ndarray, np.ndarray], network: CpuBackend = network, mask: bool = name == "face"
            ) -> object:
                return network.run(), pair[1].max(), mask and np.ones(pair[0].shape, np.uint8)

            calls = {side: lambda pair, side=side, model=model: answer(model, pair[side]) for side in (0, 1)}
            calls |= {"network": lambda _, network=network: network.run(), "floor": floor}
            times = side_by_side(calls, pairs, rounds=3, each=8)
            table.append((model.task, "{}x{}".format(*size), threads, *(p50 for p50, _ in times.values())))
    cv2.setNumThreads(-1)
    show("Python, frame to full-size mask or boxes", table)
    rows = [("model", "% of a core at 25 fps", "% of the time inside a call")]
    for model in (open_model(DEMO / name, threads=2) for name in ("face", "belt")):
        frame, wall, used, inside = cv2.resize(scene, (1920, 1080)), time.perf_counter(), time.process_time(), 0.0
        for tick in range(100):
            time.sleep(max(0, wall + tick / 25 - time.perf_counter()))
            inside += model(frame).latency_ms / 1e3
        rows.append((model.task, 25 * (time.process_time() - used), 25 * inside))
    show("Between frames, with 2 threads", rows)


def architectures(scratch: Path) -> None:
    import torch

    from export.graph.from_torch import to_onnx
    from export.precision.fp16 import to_half
    from export.precision.int8 import Quantiser
    from train.classification import elm
    from train.settings import INSPECTORS, SEGMENTERS
    from train.untrained import UNTRAINED

    graphs = {arch: (UNTRAINED["segmenter"](arch, 320, 192), 192, 320) for arch in SEGMENTERS}
    for arch in INSPECTORS:
        side = 64 if arch.endswith("-paper") else 256
        graphs[f"inspector {arch}"] = UNTRAINED["inspector"](arch, side, side), side, side
    graphs["elm-lrf"] = elm.ElmLrf((64, 64, 3), 3, 4, False), 64, 64
    table = [("network, untrained", "FP32 ms, 1 / 2 threads", "FP16", "INT8", "torch, 2 threads")]
    for name, (graph, *shape) in graphs.items():
        frames = np.random.default_rng(0).integers(256, size=(2, *shape, 3), dtype=np.uint8)
        model = to_onnx(graph, frames[0])
        quantiser = Quantiser(model, frames, for_engine=False)
        forms = model, to_half(model), quantiser.graph({node.name for node in quantiser.layers})
        times = [median_ms([CpuBackend(form.SerializeToString(), n) for form in forms], 15) for n in (1, 2)]
        with torch.no_grad():
            ((eager, _),) = side_by_side({"": graph.eval()}, [torch.from_numpy(frames[:1])], 1, 10).values()
        table.append((name, *(f"{one:.2f} / {two:.2f}" for one, two in zip(*times, strict=True)), eager))
    show("Every architecture and precision", table)


def predict_beside_floor(name: str, model: Path, source: Path, out: Path, *options: object) -> tuple[object, ...]:
    command = "coal-run", "predict", model, source, "-o", out, *options
    row = beside(name, command, (*FLOORS, "predict", model, source, f"{out}-floor"))
    for folder in (out, f"{out}-floor"):
        shutil.rmtree(folder)
    return row


def predict(scratch: Path) -> None:
    if not (large := scratch / "26MP").exists():
        for number in range(10):
            write_image(
                large / f"{number}.jpg", cv2.resize(simulate_face(np.random.default_rng(number)).frame, (6240, 4160))
            )
    sources = {f"{count} photos": photos(scratch, count) / "images" for count in COUNTS} | {
        "10 of 26 megapixels": large
    }
    sources |= {f"{minutes} min of video": video(scratch, minutes) for minutes in (1, 10)}
    rows = [predict_beside_floor(name, DEMO / "face", source, scratch / "out") for name, source in sources.items()]
    show("coal-run predict; the floor decodes, infers and encodes", [HEADING, *rows])


def data(scratch: Path) -> None:
    rows = []
    for count in COUNTS:
        folder = photos(scratch, count)
        check = "coal-train", "check", folder, "--sheet", scratch / "sheet.png"
        rows.append(beside(f"check {count}", check, (*FLOORS, "decode", folder)))
        rows.append(
            beside(
                f"evaluate {count}",
                ("coal-run", "evaluate", DEMO / "face", folder),
                (*FLOORS, "decode", folder, DEMO / "face"),
            )
        )
    shutil.rmtree(out := scratch / "frames", ignore_errors=True)
    rows.append(
        beside(
            "frames, 10 min",
            ("coal-train", "frames", video(scratch, 10), "-o", out),
            (*FLOORS, "decode", video(scratch, 10)),
        )
    )
    show("Reading; the floor decodes, and for evaluate infers", [HEADING, *sorted(rows, key=lambda row: row[0][0])])


def belts(scratch: Path) -> None:
    site, out, rows = DEMO / "site.toml", scratch / "out", []
    for minutes in (0.2, 2):
        if not (source := scratch / f"belt-{minutes}min.mp4").exists():
            write_belt_video(source, round(60 * minutes), seed=80, width=704, height=396)
        for name, *options in (("belt",), ("belt-profile", "--config", site, "--camera", "simulated belt")):
            rows.append(predict_beside_floor(f"predict {name}, {minutes} min", DEMO / name, source, out, *options))
    show("A belt's objects and profile; the floor decodes, infers and encodes", [HEADING, *rows])


def commissioning(scratch: Path) -> None:
    import torch

    from runtime.folder import ModelFolder
    from train.segmentation.graph import load_graph

    folder, network, rows = ModelFolder(DEMO / "face"), scratch / "foreign.onnx", []
    example = torch.zeros(1, folder.manifest.channels, folder.manifest.height, folder.manifest.width)
    torch.onnx.export(load_graph(folder).network.eval(), (example,), network, dynamo=False)
    options = "--classes", ",".join(folder.manifest.classes), "--mean", 114, "--std", 58, "--range", 255, "--bgr"
    for count in COUNTS:
        command = "coal-export", "import", network, "--data", photos(scratch, count), *options, "--overwrite"
        floor = *FLOORS, "decode", photos(scratch, count), DEMO / "face"
        rows.append(beside(f"import, {count} photos", (*command, "-o", scratch / "imported"), floor))
    show("coal-export import; the floor decodes and infers", [HEADING, *rows])
    commands = {
        "monitor --check": ("coal-run", "monitor", DEMO / "site.toml", "--check"),
        "sizes": ("coal-export", "sizes"),
    }
    show("Checking a box", [("", "s", "MB"), *((name, *measure(*one)[:2]) for name, one in commands.items())])


def training(scratch: Path) -> None:
    jobs = {f"segmenter, an epoch of {n}": ("segmenter", photos(scratch, n), "--epochs", 1) for n in COUNTS}
    jobs |= {f"inspector, 15 s, on {n} min": ("inspector", video(scratch, n), "--minutes", 0.25) for n in (1, 10)}
    jobs["generator, 15 s"] = "generator", photos(scratch, 10) / "images" / "0.jpg", "--minutes", 0.25
    for count in COUNTS[1:]:
        for name in ("images", "masks"):
            (folder := scratch / f"sorted-{count}").mkdir(exist_ok=True)
            with suppress(FileExistsError):
                (folder / name).symlink_to(photos(scratch, count) / name)
        jobs[f"classifier, {2 * count} pictures"] = "classifier", folder
    table = [("", "s", "MB", "s of training", "steps", "% waiting for data")]
    for name, job in jobs.items():
        seconds, peak, output = measure("coal-train", *job, "-o", scratch / job[0], "--overwrite", "--json")
        record = json.loads(output)
        waiting = round(100 * record.get("data_seconds", 0) / record["seconds"])
        table.append((name, seconds, peak, record["seconds"], record.get("steps", ""), waiting))
    show("coal-train", table)
    table = [("", "s", "MB")]
    for count, size in ((16, "250x167"), (160, "250x167"), (1, "3840x2160")):
        options = "--count", count, "--size", size, "-o", scratch / "samples", "--overwrite"
        table.append(
            (f"sample {count} at {size}", *measure("coal-train", "sample", scratch / "generator", *options)[:2])
        )
    table.append(("import torch", *measure(sys.executable, "-c", "import torch")[:2]))
    for name, precision in itertools.product(("face", "belt"), ("fp16", "int8")):
        model = shutil.copytree(DEMO / name, scratch / name, dirs_exist_ok=True)
        table.append(
            (
                f"build {name} {precision}",
                *measure("coal-export", "build", model, "--precision", precision, "--force")[:2],
            )
        )
    show("Sampling and export", table)


def monitor(scratch: Path) -> None:
    import psutil

    from sdk.monitor.config import Config
    from sdk.monitor.service import Monitor

    if not (source := scratch / "720p.mp4").exists():
        with closing(VideoWriter(source, 25)) as writer:
            for _, frame in Video(DEMO / "faces" / "live.mp4").frames():
                writer.write(cv2.resize(frame, (1280, 720)))
    table = [("cameras", "fps each", "p50 ms", "p99 ms", "% of a core", "MB")]
    for count in (1, 2, 4, 8):
        cameras = [{"name": str(n), "model": DEMO / "face", "source": str(source), "loop": True} for n in range(count)]
        with Monitor(Config(camera=cameras, page={"enabled": False}, log={"folder": scratch / "log"})) as running:
            time.sleep(2)
            for camera in running.cameras:
                camera.latencies_ms.clear()
            (process := psutil.Process()).cpu_percent()
            time.sleep(8)
            times = np.concatenate([list(camera.latencies_ms) for camera in running.cameras])
            load = round(process.cpu_percent()), round(process.memory_info().rss / 1e6)
            table.append((count, len(times) / count / 8, *np.percentile(times, [50, 99]), *load))
    show("The monitor on 720p face video at 25 fps, decoded frame to register", table)


PARTS = {
    part.__name__: part
    for part in (start, monitor, frames, predict, belts, data, commissioning, training, architectures)
}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = arguments.parse_args()
    (scratch := options.runs.resolve() / "speed").mkdir(parents=True, exist_ok=True)
    for name in options.parts:
        PARTS[name](scratch)


if __name__ == "__main__":
    main()
