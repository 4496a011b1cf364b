"""The running monitor, against real clients and servers on loopback."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from pyModbusTCP.client import ModbusClient

import services
from commands import report, run
from runtime import Inspector
from runtime.backends.cpu import CpuBackend
from runtime.folder import GRAPH
from runtime.media.video import Video
from sdk.monitor.belt.commissioned import highest_threshold, store_threshold, threshold_in_force
from sdk.monitor.belt.inspector_job import InspectorJob
from sdk.monitor.config import load_config
from sdk.monitor.outputs.registers import NO_VALUE
from sdk.monitor.service import Monitor
from sdk.monitor.status import State
from sdk.monitor.storage.database import EventReader
from sdk.monitor.storage.events import EventLog
from services import free_port, program, running, wait_for


def mbpoll(site, address, *values, count=12):
    """The registers read, or whether the write was taken."""
    command = [program("mbpoll"), "-0", "-1", "-p", site.modbus, "-r", address, *([] if values else ["-c", count])]
    done = subprocess.run([*map(str, (*command, "127.0.0.1", *values))], capture_output=True, text=True)
    return done.returncode == 0 if values else [int(word) for word in re.findall(r"\]:\s+(\d+)", done.stdout)]


def read(site, address=0):
    client = ModbusClient("127.0.0.1", site.modbus, timeout=2, auto_close=True)
    return (client.read_holding_registers(address, 1) or [None])[0]


def kinds(site):
    return [event["kind"] for event in EventReader(site.path.parent / "monitor-log") if event["kind"] != "state"]


def test_an_object_from_camera_to_plc_and_back(site, segmenter, videos):
    face = f"[[camera]]\nname = 'face'\nmodel = '{segmenter}'\nbackend = 'cpu'\n"
    face += f"source = '{videos / 'face.mp4'}'\nloop = true"
    with Monitor(load_config(site.write(more=face))) as monitor:
        wait_for(lambda: read(site) == State.ALARM)
        event = mbpoll(site, 0)[7]
        wait_for(lambda: not read(site, 4) & 4)
        assert not mbpoll(site, 80, event + 1)
        assert not mbpoll(site, 0, 1)
        assert mbpoll(site, 80, event)
        assert mbpoll(site, 0)[0] == State.CLEAR
        assert mbpoll(site, 183, 1, 4464, 1)
        wait_for(lambda: mbpoll(site, 127, count=2) == [1, 4464])
        unit, roof, floor, thickness, drum = mbpoll(site, 120, count=5)
        assert (unit, drum) == (2, NO_VALUE)
        assert roof - floor == pytest.approx(thickness, abs=60)
        assert mbpoll(site, 200) == []
        assert ModbusClient("127.0.0.1", site.modbus, auto_close=True).read_coils(0) is None
        reader = [
            sys.executable,
            Path(__file__).parents[3] / "examples" / "plc_reader.py",
            "127.0.0.1",
            str(site.modbus),
            "1",
        ]
        assert subprocess.check_output(reader, text=True).splitlines()[:2] == ["stop the belt", "belt may run"]
    assert kinds(site) == ["object", "acknowledged"]
    assert monitor.log.newest(1, ["acknowledged"])[0]["detail"] == {"source": "modbus 127.0.0.1"}
    snapshot, clip, _ = sorted((monitor.log.folder / "media").iterdir())
    assert (snapshot.suffix, Video(clip).frame_count > 4) == (".jpg", True)


def test_only_listed_addresses_may_write(site):
    with Monitor(load_config(site.write(writers='["127.0.0.2"]'))):
        assert not mbpoll(site, 81, 0)
        assert not mbpoll(site, 0)[4] & 32


def test_the_latch_survives_a_restart_and_a_kill_raises_one(site, belt, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{tmp_path.name}{os.getpid()}")
        systemd.settimeout(20)
        environment = os.environ | {"NOTIFY_SOCKET": f"@{tmp_path.name}{os.getpid()}"}
        with services.monitor_process(site.write(), site.modbus, env=environment) as process:
            assert {systemd.recv(99), systemd.recv(99)} == {b"READY=1", b"WATCHDOG=1"}
            event = wait_for(lambda: read(site, 7))
            process.terminate()
            assert process.wait(20) == 0
    with services.monitor_process(site.write(belt / "normal.mp4"), site.modbus) as process:
        assert read(site, 7) >= event
        wait_for(lambda: mbpoll(site, 80, read(site, 7)))
        wait_for(lambda: "acknowledged" in kinds(site))
        process.send_signal(signal.SIGKILL)
    with services.monitor_process(site.path, site.modbus):
        wait_for(lambda: read(site) == State.ALARM)
    assert kinds(site) == ["object", "unwatched", "acknowledged", "unclean_stop"]


def test_rtsp_loss_freeze_and_a_new_resolution(site, belt, tmp_path):
    port, log = free_port(), tmp_path / "stderr.txt"
    small = services.camera_file(belt / "normal.mp4", tmp_path / "small.mp4", "-t", "8")
    large = services.camera_file(small, tmp_path / "large.mp4", "-vf", "scale=640:360")
    frozen = services.camera_file(small, tmp_path / "frozen.mp4", "-vf", "loop=-1:1:0", "-t", "8")
    site.write(f"rtsp://viewer:hunter2@127.0.0.1:{port}/belt", camera="[camera.belt]\nconfirm = 12\nof = 12")
    with ExitStack() as stack:
        stack.enter_context(services.monitor_process(site.path, site.modbus, stderr=stack.enter_context(log.open("w"))))
        stack.enter_context(services.mediamtx(tmp_path, port, "hunter2"))
        for video in (small, large):
            with services.publisher(video, port, "belt"):
                wait_for(lambda: mbpoll(site, 80, read(site, 7) or 0) and read(site) == State.CLEAR)
            wait_for(lambda: read(site) == State.UNKNOWN)
            beat = read(site, 2)
            time.sleep(0.3)
            assert read(site, 2) == beat
        with services.publisher(frozen, port, "belt"):
            wait_for(lambda: read(site, 1) == 8)
            wait_for(lambda: mbpoll(site, 81, 0) and read(site) == State.ALARM)  # it stands now, but ran unseen
            wait_for(lambda: mbpoll(site, 80, read(site, 7), 0) and read(site) == State.CLEAR)
    assert "no picture" in log.read_text()
    assert b"hunter2" not in b"".join(path.read_bytes() for path in (log, *(tmp_path / "monitor-log").glob("*.*")))


def test_an_open_that_hangs_is_tried_again(site, monkeypatch):
    monkeypatch.setattr("sdk.monitor.sources.live._OPEN_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        mute.settimeout(20)
        config = load_config(site.write(f"rtsp://127.0.0.1:{mute.getsockname()[1]}/belt"))
        with Monitor(config), mute.accept()[0], mute.accept()[0]:
            assert read(site) in (State.STARTING, State.UNKNOWN)


def test_a_hung_model_is_a_fault(site, belt, monkeypatch):
    release, own = threading.Event(), CpuBackend.run
    with Monitor(load_config(site.write(belt / "normal.mp4"))):
        wait_for(lambda: read(site) == State.CLEAR)
        monkeypatch.setattr(CpuBackend, "run", lambda self: release.wait(20) and own(self))
        wait_for(lambda: read(site) == State.FAULT)
        release.set()
        wait_for(lambda: read(site) in (State.CLEAR, State.ALARM))  # which depends on how much belt has passed


def test_a_bad_model_is_refused_and_a_good_one_swapped_in_without_a_gap(site, belt, inspector, monkeypatch):
    monkeypatch.setattr("sdk.monitor.service._MODEL_POLL_SECONDS", 0.1)
    with Monitor(load_config(site.write(belt / "normal.mp4", camera="max_age_ms = 3000"))) as monitor:
        camera, states = monitor.cameras[0], set()
        old = camera.job.models
        wait_for(lambda: camera.status().state == State.CLEAR)
        (site.model / GRAPH).write_bytes(b"half")
        wait_for(lambda: states.add(camera.status().state) or kinds(site) == ["model_refused"])
        assert camera.job.models is old
        shutil.copy(inspector / GRAPH, site.model)
        wait_for(lambda: states.add(camera.status().state) or "model_swapped" in kinds(site))
        assert (camera.job.models is not old, states) == (True, {State.CLEAR})


def test_replay_shows_an_object_and_is_not_blinded_by_it(site, videos):
    stopped = report("coal-run", "replay", site.write(), videos / "plank.mp4", "--apply", code=1)
    assert (stopped["false_stops"], stopped["false_stops_per_shift"]) == (1, pytest.approx(8 * 3600 / 20))
    assert (stopped["false_stops_at_suggested"], stopped["blind"], stopped["applied"]) == (1, "", True)
    assert 0.5 < stopped["outliers"][0]["seconds"] < 2.5
    with Monitor(load_config(site.path)):
        wait_for(lambda: read(site) == State.ALARM)
        assert read(site, 9) == round(1000 * stopped["suggested_threshold"])


def test_replay_passes_normal_running(site, belt):
    applied = report("coal-run", "replay", site.write(), belt / "normal.mp4", "--apply")
    assert (applied["false_stops_at_suggested"], applied["extrapolated"]) == (0, True)


def test_a_commissioned_threshold_outlives_a_new_confirmation_and_build(site):
    folder, model = site.path.parent / "monitor-log", Inspector(site.model, "cpu")

    def in_force(more=""):
        return threshold_in_force(
            camera := load_config(site.write(camera=more)).camera[0], folder, *InspectorJob.open_models(camera)
        )

    store_threshold(folder, "belt", model, chosen := model.threshold - 0.1)
    assert in_force("[camera.belt]\nconfirm = 2") == pytest.approx(chosen)
    shift = report("coal-export", "build", site.model, "--target", "cpu")["threshold"] - model.threshold
    assert in_force("precision = 'fp16'") == pytest.approx(chosen + shift)
    assert in_force("[camera.belt]\nthreshold = 7") == 7
    for released, expected in ((chosen, chosen), (63.5, highest_threshold(model))):
        (folder / "thresholds.json").write_text(json.dumps({f"belt/{model.build.key}/4 of 9": released}))
        assert in_force() == pytest.approx(expected)


def test_a_model_for_the_other_job_is_refused(site):
    assert "does not fit its model" in run("coal-run", "replay", site.write(more="[camera.face]"), ".", code=2).stderr


@contextmanager
def subscriber(port, folder):
    messages, client = [], Client(CallbackAPIVersion.VERSION2, "control room", clean_session=False)
    client.tls_set(str(folder / "cert.pem"))
    client.username_pw_set("mine", "hunter2")
    client.on_connect = lambda *_: client.subscribe("coal-edge/#", 1)
    client.on_message = lambda _, __, message: messages.append((message.topic, json.loads(message.payload)))
    client.connect("127.0.0.1", port)
    client.loop_start()
    try:
        yield messages
    finally:
        client.disconnect()
        client.loop_stop()


def test_mqtt_with_tls_through_an_outage_and_a_kill(site, belt, tmp_path):
    port = free_port()
    certificate = (
        "-x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run([program("openssl"), "req", *certificate.split()], cwd=tmp_path, check=True, capture_output=True)
    subprocess.run([program("mosquitto_passwd"), "-b", "-c", "users", "mine", "hunter2"], cwd=tmp_path, check=True)
    settings = f"user root\nlistener {port} 127.0.0.1\ncertfile cert.pem\nkeyfile key.pem\npassword_file users\n"
    (tmp_path / "mosquitto.conf").write_text(settings)
    mqtt = f"[mqtt]\nhost = '127.0.0.1'\nport = {port}\nusername = 'mine'\npassword = 'hunter2'\nca_file = 'cert.pem'"
    with services.monitor_process(site.write(name="belt/#1", more=mqtt), site.modbus):  # with the broker down
        wait_for(lambda: read(site, 7) and "object" in kinds(site))

    def last_state():
        return next((body for topic, body in reversed(messages) if topic == "coal-edge/box 1/state"), {})

    with running(program("mosquitto"), "-c", "mosquitto.conf", port=port, cwd=tmp_path):
        with subscriber(port, tmp_path) as messages:
            with services.monitor_process(site.write(belt / "normal.mp4", "belt/#1", more=mqtt), site.modbus):
                wait_for(lambda: last_state() and last_state()["cameras"][0]["state"] == "alarm")
                wait_for(lambda: any(body.get("kind") == "unclean_stop" for _, body in messages))
            wait_for(lambda: not last_state()["online"])
        assert "object" in [body["kind"] for topic, body in messages if topic == "coal-edge/box 1/belt%2F%231/events"]
        with subscriber(port, tmp_path) as messages:
            assert wait_for(last_state)["cameras"] == [{"name": "belt/#1", "state": "unknown"}]


def test_a_restart_a_new_name_and_a_deleted_log_all_leave_a_latch(site, belt):
    def cause_after_start(name="belt"):
        with Monitor(load_config(site.write(belt / "normal.mp4", name))) as monitor:
            wait_for(lambda: read(site) in (State.CLEAR, State.ALARM))
            return read(site, 11) and monitor.cameras[0].status().cause

    assert cause_after_start() == 0
    assert cause_after_start() == "unwatched"
    cause_after_start("renamed")
    (site.path.parent / "monitor-log" / "events.sqlite").rename(site.path.parent / "events.sqlite")
    assert [event["kind"] for event in EventReader(site.path.parent) if event["kind"] == "inherited"] == ["inherited"]
    assert cause_after_start("renamed") in ("log_lost", "unwatched")
    assert "log_lost" in kinds(site)


def test_an_event_is_on_disk_before_the_plc_has_its_number(site, monkeypatch):
    store = EventLog._store
    monkeypatch.setattr(EventLog, "_store", lambda *arguments: time.sleep(0.3) or store(*arguments))
    monkeypatch.setattr("sdk.monitor.storage.events._STORE_SECONDS", 1.5)
    with Monitor(load_config(site.write())) as monitor:
        assert monitor.log.event(wait_for(lambda: read(site, 7)))


def test_idle_connections_do_not_lock_the_plc_out(site, monkeypatch):
    with Monitor(load_config(site.write())), ExitStack() as stack:
        plc = ModbusClient("127.0.0.1", site.modbus, timeout=2, auto_open=False)
        assert plc.open() and plc.read_holding_registers(5, 1) == [1]
        idle = [stack.enter_context(socket.create_connection(("127.0.0.1", site.modbus), 20)) for _ in range(300)]
        assert (read(site, 5), plc.read_holding_registers(5, 1), idle[0].recv(1)) == (1, [1], b"")
        monkeypatch.setattr("sdk.monitor.outputs.modbus.IDLE_SECONDS", 0.1)
        assert idle[-1].recv(1) == b""
