"""Real servers and clients on loopback, for the monitor's tests and benchmark."""

import base64
import contextlib
import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed; see .ci/run")


def oldest_python():
    python = os.environ.get("OLDEST_PYTHON") or shutil.which("python3.10")
    if not python or subprocess.run([python, "--version"], capture_output=True).returncode:  # an inactive pyenv shim
        pytest.skip("there is no Python 3.10")
    return python


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=20):
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "it did not happen in time"
        time.sleep(0.01)
    return value


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(*command, port=None, **options):
    with subprocess.Popen([str(part) for part in command], stdin=subprocess.DEVNULL, **options) as process:
        try:
            if port:
                wait_for(lambda: listening(port) or process.poll() is not None)
            yield process
        finally:
            process.kill()


def monitor_process(config, port, **options):
    return running(Path(sys.executable).with_name("coal-run"), "monitor", config, port=port, **options)


def mediamtx(folder, port, password="secret"):
    """An RTSP server that anyone on loopback may publish to, and that the user `viewer` may read."""
    hashed = base64.b64encode(hashlib.sha256(password.encode()).digest()).decode()  # so that it may hold anything
    users = [
        {"user": "any", "permissions": [{"action": "publish"}]},
        {"user": "viewer", "pass": f"sha256:{hashed}", "permissions": [{"action": "read"}]},
    ]
    settings = {"rtspAddress": f"127.0.0.1:{port}", "rtspTransports": ["tcp"], "authInternalUsers": users}
    settings |= dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
        "paths": {"all_others": {}},
        "logLevel": "error",
    }
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    return running(program("mediamtx"), folder / "mediamtx.yml", port=port, cwd=folder)


def camera_file(source, path, *filters):
    """H.264 with a key frame every second, as an IP camera sends."""
    options = "-c:v", "libx264", "-preset", "ultrafast", "-g", "25", "-crf", "20", *filters
    subprocess.run([program("ffmpeg"), "-v", "error", "-y", "-i", source, *options, path], check=True)
    return path


def publisher(video, port, name):
    options = "-v", "fatal", "-re", "-stream_loop", "-1", "-i", video, "-c", "copy", "-rtsp_transport", "tcp"
    return running(program("ffmpeg"), *options, "-f", "rtsp", f"rtsp://127.0.0.1:{port}/{name}")
