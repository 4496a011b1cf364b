from pyModbusTCP.client import ModbusClient

from hand_cranked import FPS, hand_cranked
from runtime.media.images import read_image
from runtime.sensitivity.pieces import Piece
from sdk.monitor.config import load_config
from sdk.monitor.service import Monitor
from sdk.monitor.status import State
from sdk.monitor.storage.archive import media_path
from services import wait_for
from train.simulation.belt import SimulatedBelt


def watch(camera, scene, seconds):
    for _ in range(round(seconds * FPS)):
        camera.see(next(scene))
    return camera.camera.status()


def kinds(camera):
    return [event["kind"] for event in camera.events()]


def test_a_plc_starts_one_test_however_often_it_writes(site, belt):
    plc = ModbusClient("127.0.0.1", site.modbus, timeout=2)
    with Monitor(load_config(site.write(belt / "normal.mp4", camera="loop = true"))) as monitor:
        camera = monitor.cameras[0]
        wait_for(lambda: camera.status().state == State.CLEAR)
        event = wait_for(lambda: plc.write_single_register(87, 1) and camera.status().latched)
        assert plc.read_holding_registers(11, 1) == [7]
        wait_for(lambda: plc.write_multiple_registers(80, [event, *[0x8000] * 6, 1]))
        heartbeat = camera.status().heartbeat
        wait_for(lambda: plc.write_single_register(87, 1) and camera.status().heartbeat > heartbeat + 25)
        assert (camera.status().state, plc.write_single_register(87, 2)) == (State.CLEAR, False)
    detail = monitor.log.event(event)["detail"]
    snapshot = read_image(media_path(monitor.log.folder, event, ".jpg"))
    assert (detail["source"], len(detail["boxes"]) > 0, snapshot.shape) == ("modbus 127.0.0.1", True, (180, 320, 3))


def test_a_real_object_is_not_taken_for_the_test(inspector, tmp_path):
    for delay in 0, 0.4, 0.8:
        scene = SimulatedBelt(3, 320, 180)
        with hand_cranked(inspector, tmp_path / str(delay)) as camera:
            watch(camera, scene, 1)
            scene.put(Piece("plank", "bright"))
            watch(camera, scene, delay)
            camera.camera.test_alarm("test")
            assert watch(camera, scene, 2).cause == "object"
            assert (kinds(camera).count("object"), camera.camera.test_alarm("test")) == (1, "latched_already")


def test_a_test_that_the_inspector_misses_is_logged_as_failed(inspector, tmp_path, monkeypatch):
    monkeypatch.setattr("sdk.monitor.belt.alarm_test.draw_on_frame", lambda frame, *_: (frame, frame[..., 0] < 0))
    scene = SimulatedBelt(3, 320, 180)
    with hand_cranked(inspector, tmp_path) as camera:
        assert camera.camera.test_alarm("test") == "cannot_see"
        watch(camera, scene, 1)
        assert camera.camera.test_alarm("test") is None
        assert (watch(camera, scene, 3.5).latched, kinds(camera)) == (None, ["test_failed"])
