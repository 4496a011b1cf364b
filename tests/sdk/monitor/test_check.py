import socket

from commands import report, run
from services import free_port, program, running


def problems(site, code):
    checks = report("coal-run", "monitor", site.path, "--check", code=code)["checks"]
    return {check["name"]: check["detail"] for check in checks if not check["passed"]}


def test_a_sound_site_passes_and_gets_no_log(site, belt, tmp_path):
    with running(program("mosquitto"), "-p", port := free_port(), port=port):
        site.write(belt / "normal.mp4", more=f"[mqtt]\nhost = '127.0.0.1'\nport = {port}")
        assert problems(site, code=0) == {}
    assert not (tmp_path / "monitor-log").exists()


def test_every_problem_is_listed(site, belt, monkeypatch):
    monkeypatch.setattr("sdk.monitor.check._CAMERA_SECONDS", 2)
    more = f"""
[[camera]]\nname = 'lost'\nmodel = 'belt'\nbackend = 'cpu'\nsource = 'rtsp://viewer:hunter2@127.0.0.1:{free_port()}/a'
[[camera]]\nname = 'untrained'\nmodel = 'nowhere'\nsource = '{belt / "normal.mp4"}'
[mqtt]\nhost = '127.0.0.1'\nport = {free_port()}
[opcua]\nport = {site.page}\ncertificate = 'site.toml'\nprivate_key = 'site.toml'"""
    site.write("missing.mp4", more=more)
    with socket.create_server(("127.0.0.1", site.modbus)):
        found = problems(site, code=1)
    outputs = {"modbus port", "opcua port", "opcua", "mqtt broker"}
    assert set(found) == outputs | {"camera belt: set-up", "camera untrained: set-up", "camera lost: picture"}
    assert "hunter2" not in str(found)


def test_a_bad_config_is_a_problem_too(tmp_path):
    (tmp_path / "site.toml").write_text("[[camera]]\nname = 'a'\nsuorce = 'a'")
    assert "did you mean source" in run("coal-run", "monitor", tmp_path / "site.toml", "--check", code=1).stdout
