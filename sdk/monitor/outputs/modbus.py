"""The Modbus TCP server."""

from __future__ import annotations

import ipaddress
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pyModbusTCP.constants import EXP_DATA_ADDRESS, EXP_DATA_VALUE, EXP_ILLEGAL_FUNCTION, EXP_NONE
from pyModbusTCP.server import DataHandler, ModbusServer

from runtime.errors import InputError
from sdk.monitor.camera import Camera
from sdk.monitor.config import ModbusConfig
from sdk.monitor.outputs.registers import ACKNOWLEDGE, BLOCK, TEST, decode_machine, encode, event_code
from sdk.monitor.storage.events import EventLog

MAX_CONNECTIONS = 64
IDLE_SECONDS = 60.0


class _Registers(DataHandler):
    """Nothing is stored: each read encodes one status, so its registers belong together and are never old."""

    def __init__(self, config: ModbusConfig, cameras: Sequence[Camera], log: EventLog) -> None:
        super().__init__()
        self._writers, self._cameras, self._log = config.writers, cameras, log

    def read_h_regs(self, address: int, count: int, srv_info: Any) -> Any:
        first, last = address // BLOCK, (address + count - 1) // BLOCK
        if last >= len(self._cameras):
            return self.Return(EXP_DATA_ADDRESS)
        words = [
            word for camera in self._cameras[first : last + 1] for word in encode(camera.status(), self._log.failing)
        ]
        return self.Return(EXP_NONE, words[address % BLOCK :][:count])

    def write_h_regs(self, address: int, words_l: list[int], srv_info: Any) -> Any:
        client = ipaddress.ip_address(srv_info.client.address)
        client = getattr(client, "ipv4_mapped", None) or client
        if not any(client in network for network in self._writers):
            return self.Return(EXP_ILLEGAL_FUNCTION)
        index, start = divmod(address, BLOCK)
        if index >= len(self._cameras) or start < ACKNOWLEDGE or start + len(words_l) > TEST + 1:
            return self.Return(EXP_DATA_ADDRESS)
        camera = self._cameras[index]
        try:
            camera.tell(**decode_machine(start, words_l))
        except ValueError:
            return self.Return(EXP_DATA_VALUE)
        # A PLC writes all of its outputs in every scan, so 0 means "no acknowledge".
        if start == ACKNOWLEDGE and words_l[0]:
            latched = camera.status().latched
            if latched is None or event_code(latched) != words_l[0] or camera.acknowledge(latched, f"modbus {client}"):
                return self.Return(EXP_DATA_VALUE)
        if start + len(words_l) > TEST and camera.set_test_input(words_l[-1] == 1, f"modbus {client}"):
            return self.Return(EXP_DATA_VALUE)
        return self.Return(EXP_NONE)

    def _refuse(self, *arguments: object) -> Any:
        """Coils and inputs would read as zeros, which a PLC could take for "no alarm"."""
        return self.Return(EXP_ILLEGAL_FUNCTION)

    read_coils = write_coils = read_d_inputs = read_i_regs = _refuse


class _Connections:
    """Makes room for a new connection by closing the one that is least missed, so that a PLC is never locked out."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._heard: dict[socket.socket, tuple[bool, float]] = {}  # whether it has sent a request, and when last

    def add(self, link: socket.socket) -> None:
        with self._lock:
            if len(self._heard) >= MAX_CONNECTIONS:
                self._drop(min(self._heard, key=self._heard.__getitem__))
            self._heard[link] = False, time.monotonic()

    def heard(self, link: socket.socket) -> None:
        with self._lock:
            if link in self._heard:
                self._heard[link] = True, time.monotonic()

    def remove(self, link: socket.socket) -> None:
        with self._lock:
            self._heard.pop(link, None)

    def is_idle(self, link: socket.socket) -> bool:
        with self._lock:
            return link not in self._heard or time.monotonic() - self._heard[link][1] > IDLE_SECONDS

    def _drop(self, link: socket.socket) -> None:
        del self._heard[link]
        with suppress(OSError):
            link.shutdown(socket.SHUT_RDWR)


class _Server(ModbusServer):
    """pyModbusTCP gives each connection a thread, with no limit and no timeout."""

    def __init__(self, config: ModbusConfig, registers: _Registers) -> None:
        super().__init__(str(config.host), config.port, True, config.host.version == 6, data_hdl=registers)
        connections = _Connections()

        class Service(ModbusServer.ModbusService):
            @property
            def server_running(self) -> bool:  # asked once a second while it waits for a request
                return super().server_running and not connections.is_idle(self.request)

            def setup(self) -> None:
                super().setup()
                connections.add(self.request)

            def _send_all(self, data: bytes) -> bool:
                connections.heard(self.request)
                return super()._send_all(data)

            def finish(self) -> None:
                connections.remove(self.request)

        self.ModbusService = Service

    def start(self) -> None:
        super().start()
        self._service.socket.listen(socket.SOMAXCONN)  # with the default of 5, a burst makes the PLC wait for seconds


class ModbusLink:
    def __init__(self, config: ModbusConfig, cameras: Sequence[Camera], log: EventLog) -> None:
        self._server = _Server(config, _Registers(config, cameras, log))
        try:
            self._server.start()
        except ModbusServer.NetworkError as error:
            raise InputError(f"modbus.port: cannot listen on {config.host}:{config.port} ({error})") from error

    def close(self) -> None:
        self._server.stop()
