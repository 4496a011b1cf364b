"""What one 1080p 25 fps H.264 camera costs, and how many a core holds: the monitor beside the usual loop.

    python benchmarks/cameras.py [DEMO]

The usual loop is OpenCV's capture, a resize and ONNX Runtime on our own network, with no checks, alarm or recording.
It uses the models and simulated scenes that `make demo` leaves, and needs ffmpeg and MediaMTX on the PATH.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
import onnxruntime

from harness import ROOT, show
from runtime.folder import GRAPH, read_manifest
from runtime.region import Region
from sdk.monitor.config import Config
from sdk.monitor.service import Monitor

sys.path.append(str(ROOT / "tests" / "support"))
import services

# As IP cameras ship: High profile, no B-frames, a constant 4 Mbit/s.
CAMERA = "-vf scale=1920:1080,noise=alls=4:allf=t -t 8 -preset veryfast -bf 0 -maxrate 4M -bufsize 4M -pix_fmt yuv420p"
HELD_FPS, SETTLE_SECONDS = 24, 2
ROUNDS = 3
Counts = Callable[[], list[int]]


def decoding_alone(address: str, model: Path) -> Iterator[object]:
    with av.open(address, options={"rtsp_transport": "tcp"}) as container:
        container.streams.video[0].codec_context.thread_count = 1
        yield from container.decode(video=0)


def usual_loop(address: str, model: Path, tuned: bool) -> Iterator[object]:
    options, manifest = onnxruntime.SessionOptions(), read_manifest(model)
    if tuned:
        options.intra_op_num_threads = 1
        cv2.setNumThreads(1)
    session, region = onnxruntime.InferenceSession(model / GRAPH, options), Region(manifest.region)
    capture = cv2.VideoCapture(address, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1] if tuned else [])
    while (frame := capture.read()[1]) is not None:
        yield session.run(None, {"frame": cv2.resize(region.crop(frame), (manifest.width, manifest.height))[None]})


def in_threads(loop: Callable[[str, Path], Iterator[object]], address: str, model: Path, cameras: int) -> Counts:
    counts = [0] * cameras

    def run(camera: int) -> None:
        for _ in loop(address, model):
            counts[camera] += 1

    for camera in range(cameras):
        threading.Thread(target=run, args=[camera], daemon=True).start()
    return counts.copy


def monitor(address: str, model: Path, cameras: int) -> Counts:
    tables = [{"name": str(number), "model": model, "source": address} for number in range(cameras)]
    links = {name: {"port": services.free_port()} for name in ("modbus", "page")}
    running = Monitor(Config(camera=tables, log={"folder": tempfile.mkdtemp(dir=".")}, **links)).__enter__()
    return lambda: [camera.status().heartbeat for camera in running.cameras]


CONTENDERS = {
    "decoding alone": partial(in_threads, decoding_alone),
    "the monitor": monitor,
    "OpenCV + ONNX Runtime, defaults": partial(in_threads, partial(usual_loop, tuned=False)),
    "OpenCV + ONNX Runtime, one thread each": partial(in_threads, partial(usual_loop, tuned=True)),
}


def measure(name: str, address: str, model: Path, cameras: int, seconds: float, one_core: bool) -> tuple[float, float]:
    """The cores used, and the frame rate of the slowest camera."""
    counts = CONTENDERS[name](address, model, cameras)
    services.wait_for(lambda: min(counts()) > 25, 120)  # OpenCV opens one camera at a time
    if one_core:  # all threads, including those that a library has pinned
        for thread in Path("/proc/self/task").iterdir():
            os.sched_setaffinity(int(thread.name), {0})
    time.sleep(SETTLE_SECONDS)
    before, used, started = counts(), time.process_time(), time.monotonic()
    time.sleep(seconds)
    elapsed, frames = time.monotonic() - started, min(new - old for new, old in zip(counts(), before, strict=True))
    return (time.process_time() - used) / elapsed, frames / elapsed


def in_new_process(*arguments: object) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = pool.submit(measure, *arguments).result()
        for process in multiprocessing.active_children():
            process.kill()  # its cameras never end
    return result


def cameras_held(name: str, address: str, model: Path, guess: int, seconds: float) -> int:
    def holds(cameras: int) -> bool:
        return in_new_process(name, address, model, cameras, seconds, True)[1] >= HELD_FPS

    held = guess
    while held and not holds(held):
        held -= 1
    while held >= guess and holds(held + 1):
        held += 1
    return held


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("demo", type=Path, nargs="?", default=ROOT / "demo")
    arguments.add_argument("--seconds", type=float, default=5)
    arguments.add_argument("--scenes", nargs="+", default=["face", "belt"])
    arguments.add_argument("--cost-only", action="store_true", help="leave out the cameras that a core holds")
    options = arguments.parse_args()
    demo, port = options.demo.resolve(), services.free_port()
    with tempfile.TemporaryDirectory() as scratch, services.mediamtx(Path(scratch), port):
        os.chdir(scratch)
        for scene in options.scenes:
            video = services.camera_file(demo / f"{scene}s/live.mp4", Path(f"{scene}.mp4"), *CAMERA.split())
            address, model, rows = f"rtsp://viewer:secret@127.0.0.1:{port}/{scene}", demo / scene, []
            with services.publisher(video, port, scene):
                time.sleep(1)
                # They take turns, so that a busy moment hits all of them.
                rounds = [
                    [in_new_process(name, address, model, 1, options.seconds, False) for name in CONTENDERS]
                    for _ in range(ROUNDS)
                ]
                medians = np.median(rounds, axis=0).tolist()
                for name, (cores, fps) in zip(CONTENDERS, medians, strict=True):
                    rows.append([name, fps, cores, cores / medians[0][0]])
                    if not options.cost_only and name != "decoding alone":
                        rows[-1].append(cameras_held(name, address, model, max(1, int(1 / cores)), options.seconds))
            heading = "", "fps", "cores", "x decoding", "cameras on one core"
            show(f"one {scene} camera", [heading, *([*row, ""][:5] for row in rows)])


if __name__ == "__main__":
    main()
