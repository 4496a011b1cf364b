"""Trying all that a config names, with a log of its own, before the monitor is started for real."""

from __future__ import annotations

import os
import shutil
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from runtime import CoalEdgeError, InputError
from sdk.monitor.belt.commissioned import THRESHOLDS
from sdk.monitor.camera import Camera
from sdk.monitor.config import CameraConfig, Config, LogConfig, PageConfig, load_config
from sdk.monitor.outputs.mqtt import try_broker
from sdk.monitor.service import Monitor, opcua_output
from sdk.monitor.status import ADVICE, State

_CAMERA_SECONDS = 10.0


class Outcome(NamedTuple):
    name: str
    passed: bool
    detail: str


def check_site(path: Path) -> list[Outcome]:
    """One outcome for each thing that was tried. No output is served, and the event log is not opened."""
    try:
        config = load_config(path)
    except InputError as error:
        return [Outcome("config", False, str(error))]
    trials: dict[str, Callable[[], str]] = {"log folder": partial(_try_folder, config.log.folder)}
    listeners = {"modbus": config.modbus, "page": config.page if config.page.enabled else None, "opcua": config.opcua}
    with ExitStack() as ports:  # all are held at once, so that two outputs on one port are found
        for name, table in listeners.items():
            if table:
                trials[f"{name} port"] = partial(_try_port, str(table.host), table.port, ports)
        if (opcua := config.opcua) is not None:
            trials["opcua"] = lambda: opcua_output().try_security(opcua)
        if config.mqtt:
            trials["mqtt broker"] = partial(try_broker, config.mqtt, config.box)
        outcomes = [_attempt(name, trial) for name, trial in trials.items()]
    return [Outcome("config", True, str(path)), *outcomes, *_try_cameras(config)]


def _attempt(name: str, trial: Callable[[], str]) -> Outcome:
    try:
        return Outcome(name, True, trial())
    except (CoalEdgeError, OSError) as error:
        return Outcome(name, False, str(error))


def _try_folder(folder: Path) -> str:
    nearest = next(one for one in (folder.absolute(), *folder.absolute().parents) if one.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{folder}: cannot be written by this user")
    return f"{folder}, with {shutil.disk_usage(nearest).free / 1e9:.1f} GB free"


def _try_port(host: str, port: int, held: ExitStack) -> str:
    try:
        held.enter_context(
            socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        )
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}:{port} ({os.strerror(error.errno or 0)}); is a monitor running?"
        ) from error
    return f"{host}:{port} is free"


def _try_cameras(config: Config) -> Iterator[Outcome]:
    """Each in a monitor of its own, so that one's fault hides no other's, and all at once, as they will run."""
    with ExitStack() as stack:
        running: list[Camera] = []

        def start(camera: CameraConfig) -> str:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            if (config.log.folder / THRESHOLDS).is_file():
                shutil.copy(config.log.folder / THRESHOLDS, folder)
            alone = Config(camera=[camera], page=PageConfig(enabled=False), log=LogConfig(folder=folder))
            running.extend(stack.enter_context(Monitor(alone)).cameras)
            return ", ".join(f"{model.task} {model.build.key}" for model in running[-1].job.models) or "no model"

        yield from [_attempt(f"camera {camera.name}: set-up", partial(start, camera)) for camera in config.camera]
        yield from _watch(running)


def _watch(cameras: list[Camera]) -> list[Outcome]:
    outcomes: dict[str, Outcome] = {}
    end, waiting = time.monotonic() + _CAMERA_SECONDS, cameras
    while waiting and time.monotonic() < end:
        time.sleep(0.1)
        for camera in waiting:
            camera.tell(belt_running=False, direction=0)  # a machine may well stand on the day of the check
            outcomes[camera.name] = _judge(camera)
        waiting = [camera for camera in waiting if not outcomes[camera.name].passed]
    return list(outcomes.values())


def _judge(camera: Camera) -> Outcome:
    name, status, picture = f"camera {camera.name}: picture", camera.status(), camera.newest
    if status.state == State.CLEAR and picture:
        size = f"{picture.frame.width}x{picture.frame.height}"
        return Outcome(name, True, f"{size} by {status.decoder}, judged in {status.latency_ms:.0f} ms")
    if status.state == State.ALARM:
        return Outcome(name, False, "raises an alarm as soon as it starts; look at its picture")
    trouble = f" ({camera.source_trouble})" if camera.source_trouble else ""
    return Outcome(name, False, f"{ADVICE[status.reason]}{trouble}")
