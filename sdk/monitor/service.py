"""The whole monitor: its cameras, its log and its links, and the housekeeping between them."""

from __future__ import annotations

import logging
import os
import socket
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import cv2

from runtime import CoalEdgeError, InputError
from runtime.backends.cpu import default_threads
from runtime.folder import BUILDS, MANIFEST, RECORD
from sdk.monitor.camera import Camera
from sdk.monitor.commissioned import THRESHOLDS
from sdk.monitor.config import CameraConfig, Config
from sdk.monitor.events import EventLog
from sdk.monitor.judge import Judge
from sdk.monitor.modbus import ModbusLink
from sdk.monitor.mqtt import SENT, MqttLink
from sdk.monitor.recorder import Archive, Recorder
from sdk.monitor.web import PageLink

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


def _is_slow(judge: Judge, fps: float) -> bool:
    return judge.model.network_ms / 1e3 > _NETWORK_SHARE / fps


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
            judges = [self._load(camera) for camera in config.camera]
            self.log = log = stack.enter_context(closing(EventLog(config.log.folder)))
            archive = Archive(config.log, log, lambda: (log.fact(SENT) or 0) if config.mqtt else 2**62)
            stack.callback(archive.close)
            machine_s = config.modbus.machine_state_s if config.modbus else 3
            for camera, judge in zip(config.camera, judges, strict=True):
                recorder = stack.enter_context(closing(Recorder(archive)))
                self.cameras.append(Camera(camera, judge, log, recorder, machine_s))
            self._open_links(stack)
            for running in self.cameras:
                stack.push(lambda error, *_, running=running: running.stop(clean=error is None))
                running.start()
            for work in (self._keep_house, self._learn_marks, lambda: self._watch_models(stamps)):
                (thread := threading.Thread(target=work, daemon=True)).start()
                stack.callback(thread.join, 5)
            stack.callback(self._stop.set)
            self._stack = stack.pop_all()
        notify_systemd("READY=1")
        return self

    def __exit__(self, *exception: object) -> None:
        notify_systemd("STOPPING=1")
        self._stack.__exit__(*exception)  # type: ignore[arg-type]

    def _load(self, camera: CameraConfig) -> Judge:
        judge = Judge(camera, self.config.log.folder, threads=1)
        # More threads answer sooner but use more processor time, so they are only for a network that needs them.
        if not camera.threads and self._threads > 1 and judge.model.backend == "cpu" and _is_slow(judge, camera.fps):
            judge = Judge(camera, self.config.log.folder, self._threads)
        return judge

    def _open_links(self, stack: ExitStack) -> None:
        config = self.config
        if config.modbus:
            stack.callback(ModbusLink(config.modbus, self.cameras, self.log).close)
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
            if not any(status.reason in ("hung", "error") for status in statuses):
                notify_systemd("WATCHDOG=1")

    def _learn_marks(self) -> None:
        while not self._stop.wait(_MODEL_POLL_SECONDS):
            for camera in self.cameras:
                # A full disk, or a model that is being swapped; the mark is tried again.
                with suppress(CoalEdgeError, OSError):
                    camera.learn_marks()

    def _model_stamp(self, camera: CameraConfig) -> list[tuple[Path, int, int]]:
        files = [*camera.model.glob("*.*"), camera.model / MANIFEST, *camera.model.glob(f"{BUILDS}/[!.]*/{RECORD}")]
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
            judge = self._load(camera.config)
            if judge.model.task != camera.judge.model.task:
                raise InputError(f"{camera.config.model}: is now a {judge.model.task}")
        except Exception as error:  # whatever it is, the next model must get its turn
            expected = isinstance(error, CoalEdgeError | OSError)
            message = "%s: the new model is refused, and the old one runs on: %s"
            _log.error(message, camera.name, error, exc_info=not expected)
            self.log.record(camera.name, "model_refused", reason=str(error))
            return False
        camera.judge = judge
        self.log.record(camera.name, "model_swapped", build=judge.model.build.key, threshold=judge.threshold)
        return True
