"""The whole monitor: its cameras, its log and its links, and the housekeeping between them."""

from __future__ import annotations

import logging
import os
import socket
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import cv2

from runtime import CoalEdgeError, InputError
from runtime.backends.cpu import default_threads
from runtime.folder import BUILDS, MANIFEST, RECORD
from runtime.model import Model
from sdk.monitor.belt.commissioned import THRESHOLDS
from sdk.monitor.belt.handover import hand_over_latches
from sdk.monitor.camera import Camera
from sdk.monitor.config import CameraConfig, Config, ModbusConfig
from sdk.monitor.job import Job, Site
from sdk.monitor.jobs import job_type
from sdk.monitor.outputs.modbus import ModbusLink
from sdk.monitor.outputs.mqtt import SENT, MqttLink
from sdk.monitor.page.server import PageLink
from sdk.monitor.status import FAULT_REASONS
from sdk.monitor.storage.archive import Archive
from sdk.monitor.storage.events import EventLog
from sdk.monitor.storage.recorder import Recorder

_log = logging.getLogger(__name__)
_TICK_SECONDS = 0.25
# A state must last this long to be logged, so that a flickering picture cannot flood the log.
_STEADY_SECONDS = 0.5
_MODEL_POLL_SECONDS = 1.0
_NETWORK_SHARE = 0.3  # of the time between two frames


def notify_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.sendto(message.encode(), socket.MSG_DONTWAIT, address.replace("@", "\0", address[0] == "@"))


def opcua_output() -> ModuleType:
    """Imported only when it is asked for, since its library is an extra."""
    if not find_spec("asyncua"):
        raise InputError('[opcua] needs asyncua; in the checkout, run pip install ".[opcua]"')
    return import_module("sdk.monitor.outputs.opcua")


def _are_slow(models: list[Model], fps: float) -> bool:
    return sum(model.network_ms for model in models if not model.build.is_engine) / 1e3 > _NETWORK_SHARE / fps


class Monitor:
    """`with Monitor(config) as monitor:` runs it in threads. An exception in the block is an unclean stop."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.cameras: list[Camera] = []
        self._stop = threading.Event()
        self._threads = default_threads() // len(config.camera)

    def __enter__(self) -> Monitor:
        config = self.config
        with ExitStack() as stack:
            # A camera's thread takes the interpreter dozens of times a frame, and may wait 5 ms each time.
            stack.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(2e-4)
            # On pictures this small, OpenCV's own threads spend more time spinning than they save.
            stack.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
            stamps = [self._model_stamp(camera) for camera in config.camera]
            job_types = [job_type(camera) for camera in config.camera]
            models = [self._open_models(job, camera) for job, camera in zip(job_types, config.camera, strict=True)]
            self.log = log = stack.enter_context(closing(EventLog(config.log.folder)))
            archive = Archive(config.log, log, lambda: (log.fact(SENT) or 0) if config.mqtt else 2**62)
            stack.callback(archive.close)
            machine_s = (config.modbus or ModbusConfig()).machine_state_s
            for camera, job, own_models in zip(config.camera, job_types, models, strict=True):
                site = Site(log, stack.enter_context(closing(Recorder(archive))), time.monotonic, machine_s)
                (own := job(camera, site)).use(*own_models)
                self.cameras.append(Camera(own, site))
            self._start_cameras(stack)
            for work in (self._keep_house, self._tend_jobs, lambda: self._watch_models(stamps)):
                (thread := threading.Thread(target=work, daemon=True)).start()
                stack.callback(thread.join, 5)
            stack.callback(self._stop.set)
            self._stack = stack.pop_all()
        notify_systemd("READY=1")
        return self

    def __exit__(self, *exception: object) -> None:
        notify_systemd("STOPPING=1")
        self._stack.__exit__(*exception)  # type: ignore[arg-type]

    def _open_models(self, job: type[Job[Any]], camera: CameraConfig) -> list[Model]:
        models = job.open_models(camera, threads=1)
        # More threads answer sooner but use more processor time, so they are only for a network that needs them.
        if not camera.threads and self._threads > 1 and _are_slow(models, camera.fps):
            models = job.open_models(camera, self._threads)
        return models

    def _start_cameras(self, stack: ExitStack) -> None:
        hand_over_latches(self.log, [one.name if one.job.may_latch else None for one in self.cameras])
        for camera in self.cameras:
            camera.job.start()
            stack.push(lambda error, *_, camera=camera: camera.stop(clean=error is None))
        if not self.log.flush():
            raise InputError(f"{self.log.folder}: cannot be written, so an alarm would not survive a restart")
        self._open_links(stack)  # only now, so that no output shows a camera without its latch
        for camera in self.cameras:
            camera.start()

    def _open_links(self, stack: ExitStack) -> None:
        config = self.config
        if config.modbus:
            stack.callback(ModbusLink(config.modbus, self.cameras, self.log).close)
        if config.opcua:
            stack.callback(opcua_output().OpcUaLink(config.opcua, config.box, self.cameras, self.log).close)
        if config.mqtt:
            stack.callback(MqttLink(config.mqtt, config.box, self.cameras, self.log).close)
        try:
            if config.page.enabled:
                stack.callback(PageLink(config.page, config.box, self.cameras, self.log).close)
                _log.info("the page is at http://%s:%d/", config.page.host, config.page.port)
        except InputError as error:
            if "page" in config.model_fields_set:
                raise
            _log.warning("%s; running without the page", error)  # a port that nobody asked for must not stop a belt

    def _keep_house(self) -> None:
        logged: dict[str, tuple[object, str]] = {}
        seen: dict[str, tuple[tuple[object, str], float]] = {}
        while not self._stop.wait(_TICK_SECONDS):
            now, statuses = time.monotonic(), [camera.status() for camera in self.cameras]
            for status in statuses:
                state = status.state.name.lower(), status.reason
                if seen.get(status.name, (None,))[0] != state:
                    seen[status.name] = state, now
                if now - seen[status.name][1] >= _STEADY_SECONDS and logged.get(status.name) != state:
                    logged[status.name] = state
                    self.log.record(status.name, "state", state=state[0], reason=state[1])
                    _log.info("%s: %s %s", status.name, *state)
            # A restart can mend a hung or failing engine, but not a dark or unplugged camera.
            if not any(status.reason in FAULT_REASONS for status in statuses):
                notify_systemd("WATCHDOG=1")

    def _tend_jobs(self) -> None:
        while not self._stop.wait(_MODEL_POLL_SECONDS):
            for camera in self.cameras:
                # A full disk, or a model that is being swapped; the work is tried again.
                with suppress(CoalEdgeError, OSError):
                    camera.job.tend()

    def _model_stamp(self, camera: CameraConfig) -> list[tuple[Path, int, int]]:
        patterns = "*.*", MANIFEST, f"{BUILDS}/[!.]*/{RECORD}"
        files = [path for model in camera.models for pattern in patterns for path in model.glob(pattern)]
        stamp = []
        for path in sorted({*files, self.config.log.folder / THRESHOLDS}):
            with suppress(OSError):
                stamp.append((path, (status := path.stat()).st_mtime_ns, status.st_size))
        return stamp

    def _watch_models(self, loaded: list[list[tuple[Path, int, int]]]) -> None:
        previous = list(loaded)
        while not self._stop.wait(_MODEL_POLL_SECONDS):
            for index, camera in enumerate(self.cameras):
                stamp = self._model_stamp(camera.config)
                if stamp == previous[index] != loaded[index]:  # changed, and no longer being copied
                    loaded[index] = stamp
                    self.swap_model(camera)
                previous[index] = stamp

    def swap_model(self, camera: Camera) -> bool:
        """Load and prove what is now in the camera's model folder while the old model runs on, then change over."""
        try:
            # The old model closes itself when the camera's thread lets go of it.
            detail = camera.job.use(*self._open_models(type(camera.job), camera.config))
        except Exception as error:  # whatever it is, the next model must get its turn
            expected = isinstance(error, CoalEdgeError | OSError)
            message = "%s: the new model is refused, and the old one runs on: %s"
            _log.error(message, camera.name, error, exc_info=not expected)
            self.log.record(camera.name, "model_refused", reason=str(error))
            return False
        self.log.record(camera.name, "model_swapped", **detail)
        return True
