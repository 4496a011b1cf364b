"""The Modbus TCP server."""

from __future__ import annotations

import ipaddress
from collections.abc import Sequence
from typing import Any

from pyModbusTCP.constants import EXP_DATA_ADDRESS, EXP_DATA_VALUE, EXP_ILLEGAL_FUNCTION, EXP_NONE
from pyModbusTCP.server import DataHandler, ModbusServer

from runtime.errors import InputError
from sdk.monitor.camera import Camera
from sdk.monitor.config import ModbusConfig
from sdk.monitor.events import EventLog
from sdk.monitor.registers import ACKNOWLEDGE, BLOCK, CAMERA_HEIGHT, decode_machine, encode, event_code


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
        if index >= len(self._cameras) or start < ACKNOWLEDGE or start + len(words_l) > CAMERA_HEIGHT + 1:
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
        return self.Return(EXP_NONE)

    def _refuse(self, *arguments: object) -> Any:
        """Coils and inputs would read as zeros, which a PLC could take for "no alarm"."""
        return self.Return(EXP_ILLEGAL_FUNCTION)

    read_coils = write_coils = read_d_inputs = read_i_regs = _refuse


class ModbusLink:
    def __init__(self, config: ModbusConfig, cameras: Sequence[Camera], log: EventLog) -> None:
        registers = _Registers(config, cameras, log)
        self._server = ModbusServer(str(config.host), config.port, True, config.host.version == 6, data_hdl=registers)
        try:
            self._server.start()
        except ModbusServer.NetworkError as error:
            raise InputError(f"modbus.port: cannot listen on {config.host}:{config.port} ({error})") from error

    def close(self) -> None:
        self._server.stop()
