"""The monitor on simulated scenes: two 1080p RTSP cameras, loss and recovery, memory, and the horizon's error.

    python benchmarks/monitor.py [DEMO]

It uses the models that `make demo` leaves, and needs ffmpeg and MediaMTX on the PATH.
"""

from __future__ import annotations

import argparse
import itertools
import signal
import socket
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import av
import numpy as np
import psutil
from pyModbusTCP.client import ModbusClient

from harness import ROOT, show
from runtime import Segmenter
from runtime.media.video import Video
from sdk.monitor.config import Config
from sdk.monitor.horizon import Seam
from sdk.monitor.service import Monitor
from sdk.monitor.sources.picture import Picture
from sdk.monitor.status import State
from train.simulation.face import simulate_face

sys.path.append(str(ROOT / "tests" / "support"))
import services

PARTS = ("rtsp", "memory", "horizon")


def seconds_until(condition) -> float:
    started = time.monotonic()
    services.wait_for(condition)
    return time.monotonic() - started


def rtsp(demo: Path, scratch: Path, seconds: float) -> None:
    port, modbus, page = (services.free_port() for _ in range(3))
    scale = "-vf", "scale=1920:1080", "-t", "8", "-maxrate", "8M", "-bufsize", "8M"
    videos = {n: services.camera_file(demo / f"{n}s/live.mp4", scratch / f"{n}.mp4", *scale) for n in ("belt", "face")}
    frozen = services.camera_file(videos["belt"], scratch / "frozen.mp4", "-vf", "loop=-1:1:75", "-t", "8")
    cameras = [{"name": n, "model": demo / n, "source": f"rtsp://viewer:secret@127.0.0.1:{port}/{n}"} for n in videos]
    config = Config(camera=cameras, modbus={"port": modbus}, page={"port": page}, log={"folder": scratch / "log"})
    plc = ModbusClient("127.0.0.1", modbus)

    def seeing() -> bool:
        return plc.read_holding_registers(0)[0] in (State.CLEAR, State.ALARM)

    with ExitStack() as stack:
        stack.enter_context(services.mediamtx(scratch, port))
        belt, _ = (stack.enter_context(services.publisher(video, port, name)) for name, video in videos.items())
        monitor = stack.enter_context(Monitor(config))
        services.wait_for(lambda: all(camera.status().heartbeat > 50 for camera in monitor.cameras))
        # A browser that asks for pictures and never reads them.
        browser = stack.enter_context(socket.create_connection(("127.0.0.1", page)))
        browser.sendall(b"GET /cameras/0/live.jpg HTTP/1.1\r\nHost: localhost\r\n\r\n" * 200)
        for camera in monitor.cameras:
            camera.latencies_ms.clear()
        process, started, ages, reads = psutil.Process(), time.monotonic(), [], []
        process.cpu_percent()
        while (now := time.monotonic()) < started + seconds:
            words = plc.read_holding_registers(0, 104)
            reads.append((time.monotonic() - now) * 1e3)
            ages.append((words[3], words[103]))
            time.sleep(0.05)
        first, *_, last = (np.median(part, axis=0) for part in np.array_split(np.array(ages), 4))
        rows = [
            (c.name, len(c.latencies_ms) / seconds, *np.percentile(list(c.latencies_ms), [50, 99]), first[i], last[i])
            for i, c in enumerate(monitor.cameras)
        ]
        heading = "camera", "fps", "p50 ms", "p99 ms", "age at first, ms", "age at last, ms"
        show("two 1080p RTSP streams, decoded frame to register", [heading, *rows])
        print(f"{process.cpu_percent():.0f} % of a core; a Modbus read takes {np.percentile(reads, 99):.1f} ms at p99")

        rows = []
        for _ in range(3):
            belt.kill()
            lost = seconds_until(lambda: not seeing())
            time.sleep(3)
            belt = stack.enter_context(services.publisher(videos["belt"], port, "belt"))
            rows.append(("closed", lost, seconds_until(seeing)))
        belt.send_signal(signal.SIGSTOP)
        lost = seconds_until(lambda: not seeing())
        time.sleep(3)
        belt.kill()
        stack.enter_context(services.publisher(frozen, port, "belt"))
        rows.append(("silent", lost, seconds_until(seeing)))
        moved_at, last = time.monotonic(), 0
        while (words := plc.read_holding_registers(0, 9))[0] in (State.CLEAR, State.ALARM):
            if abs(words[8] - last) > 5:  # the score changes for as long as the load moves
                moved_at, last = time.monotonic(), words[8]
            time.sleep(0.01)
        rows.append(("frozen picture", time.monotonic() - moved_at, ""))
        show("camera faults", [("", "shown after, s", "recovered after, s"), *rows])


def memory(demo: Path, scratch: Path, count: int) -> None:
    """Frames go straight into the camera's pipeline, as fast as it takes them; a plank passes every 400."""
    video = demo / "belts" / "live.mp4"
    frames = [av.VideoFrame.from_ndarray(frame, "bgr24") for _, frame in Video(video).frames()]
    (empty := scratch / "none.mp4").touch()
    camera = {"name": "belt", "model": demo / "belt", "source": str(empty)}
    config = Config(camera=[camera], page={"enabled": False}, log={"folder": scratch / "soak", "quota_mb": 5})
    with Monitor(config) as monitor:
        sizes = []
        for index, frame in zip(range(count + 1), itertools.cycle(frames), strict=False):
            monitor.cameras[0].process(Picture(frame, *[time.monotonic()] * 3))
            if index % (count // 10) == 0:
                sizes.append(
                    psutil.Process().memory_info().rss / 1e6 - sum(f.planes[0].buffer_size for f in frames) / 1e6
                )
        events = len(monitor.log.newest(-1, ["object"]))
    print(f"\n{count} frames, {events} events: {sizes[1]:.0f} MB after a tenth, then {sizes[-1] / sizes[1] - 1:+.1%}")


def horizon(demo: Path) -> None:
    segmenter, errors = Segmenter(demo / "face"), []
    seam, rng = Seam(segmenter.classes), np.random.default_rng(1000)
    for face in (simulate_face(rng) for _ in range(100)):
        found = seam.horizon(segmenter(face.frame).mask)
        errors.append(np.abs([found.roof - face.roof[2::4], found.floor - face.floor[2::4]]) * 100)
    rows = [
        (name, np.nanmean(own), np.nanpercentile(own, 99), np.isnan(own).mean())
        for name, own in zip(("roof", "floor"), np.swapaxes(errors, 0, 1), strict=True)
    ]
    show("horizon on 100 unseen simulated faces", [("", "mean error, % of height", "p99", "share unknown"), *rows])


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("demo", type=Path, nargs="?", default=ROOT / "demo")
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments.add_argument("--seconds", type=float, default=40)
    arguments.add_argument("--frames", type=int, default=100_000)
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if "rtsp" in options.parts:
            rtsp(options.demo.resolve(), Path(scratch), options.seconds)
        if "horizon" in options.parts:
            horizon(options.demo)
        if "memory" in options.parts:
            memory(options.demo.resolve(), Path(scratch), options.frames)


if __name__ == "__main__":
    main()
