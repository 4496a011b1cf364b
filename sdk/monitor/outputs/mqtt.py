"""MQTT: one retained state for the box, and its events at QoS 1 straight from the log on disk."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any
from urllib.parse import quote

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from runtime.errors import InputError
from runtime.strict_json import to_json
from sdk.monitor.camera import Camera
from sdk.monitor.config import MqttConfig
from sdk.monitor.storage.events import EventLog

SENT = "mqtt/sent"
_log = logging.getLogger(__name__)
_STATE_SECONDS, _ANSWER_SECONDS = 1.0, 5.0


def _level(name: str) -> str:
    """A name as one topic level, whatever it holds."""
    return "".join(quote(character, safe="") if character in "/+#%" else character for character in name)


def _is_secure(config: MqttConfig) -> bool:
    return config.tls or config.ca_file is not None


def _port(config: MqttConfig) -> int:
    return config.port or (8883 if _is_secure(config) else 1883)


def _new_client(config: MqttConfig, identity: str) -> Client:
    client = Client(CallbackAPIVersion.VERSION2, identity)
    if config.username:
        client.username_pw_set(config.username, config.password.get_secret_value() if config.password else None)
    if _is_secure(config):
        try:
            client.tls_set(str(config.ca_file) if config.ca_file else None)
        except OSError as error:
            raise InputError(f"mqtt.ca_file: {config.ca_file} cannot be used ({error})") from error
    return client


def try_broker(config: MqttConfig, box: str) -> str:
    """Log in and leave, under another name than the monitor's, and publish nothing."""
    client, answers, address = _new_client(config, f"coal-edge-{box}-check"), [], f"{config.host}:{_port(config)}"
    client.on_connect = lambda client, data, flags, reason, properties: answers.append(reason)
    try:
        client.connect(config.host, _port(config))
    except (OSError, ValueError) as error:
        raise InputError(f"{address} cannot be reached or trusted ({error})") from error
    end = time.monotonic() + _ANSWER_SECONDS
    while not answers and time.monotonic() < end and not client.loop(0.1):
        pass
    client.disconnect()
    if not answers or answers[0].is_failure:
        raise InputError(f"{address} refused us: {answers[0]}" if answers else f"{address} does not answer as a broker")
    return f"{address} accepts the login"


class MqttLink:
    def __init__(self, config: MqttConfig, box: str, cameras: Sequence[Camera], log: EventLog) -> None:
        self._topic, self._box, self._cameras, self._log = f"{config.prefix}/{_level(box)}", box, cameras, log
        self._client = client = _new_client(config, f"coal-edge-{box}")
        # The will replaces the whole state, so a box that dies leaves no retained "clear" behind.
        self._offline = to_json({"online": False, "cameras": [{"name": c.name, "state": "unknown"} for c in cameras]})
        client.will_set(f"{self._topic}/state", self._offline, 1, retain=True)
        client.on_connect, client.on_connect_fail = (
            self._on_connect,
            lambda *_: self._warn("cannot be reached or trusted"),
        )
        client.reconnect_delay_set(1, 4)
        client.connect_async(config.host, _port(config), keepalive=5)
        self._sent, self._said, self._stop = log.fact(SENT) or 0, "", threading.Event()
        self._in_flight: list[tuple[int, Any]] = []
        client.loop_start()
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)
        self._thread.start()

    def _on_connect(self, client: Client, data: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._warn(f"refused us: {reason}")
        else:
            self._said = ""

    def _warn(self, trouble: str) -> None:
        if trouble != self._said:
            _log.warning("the MQTT broker %s; events wait on disk", trouble)
        self._said = trouble

    def _run(self) -> None:
        due, last = 0.0, None
        while not self._stop.wait(0.1):
            if not self._client.is_connected():
                continue
            statuses = [camera.status() for camera in self._cameras]
            if (now := [status.headline for status in statuses]) != last or time.monotonic() >= due:
                due, last = time.monotonic() + _STATE_SECONDS, now
                state = {"online": True, "time": datetime.now(timezone.utc).isoformat(timespec="milliseconds")}
                state["cameras"] = [status.to_dict() for status in statuses]
                # QoS 0, since a state that is delivered late would be wrong.
                self._client.publish(f"{self._topic}/state", to_json(state), retain=True)
            with suppress(InputError):  # the log reports its own trouble
                self._send_events()

    def _send_events(self) -> None:
        """The client resends what is in flight after a reconnection; the mark on disk covers a restart."""
        before = self._sent
        while self._in_flight and self._in_flight[0][1].is_published():
            self._sent = self._in_flight.pop(0)[0]
        if self._sent != before:
            self._log.note(SENT, self._sent)
        if not self._in_flight:
            for event in self._log.after(self._sent, 100):
                topic = f"{self._topic}/{_level(event['camera'])}/events"
                self._in_flight.append(
                    (event["id"], self._client.publish(topic, to_json(event | {"box": self._box}), 1))
                )
                if self._in_flight[-1][1].rc:  # the link has just dropped; the rest go once it is back
                    self._in_flight.pop()
                    break

    def close(self) -> None:
        self._stop.set()
        self._thread.join(5)
        with suppress(RuntimeError, ValueError):
            self._client.publish(f"{self._topic}/state", self._offline, 1, retain=True).wait_for_publish(2)
        self._client.disconnect()
        self._client.loop_stop()
