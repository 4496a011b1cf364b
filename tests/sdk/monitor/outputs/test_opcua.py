"""The OPC UA server, from node-opcua, which shares no code with its library."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from pydantic import ValidationError

from sdk.monitor.config import OpcUaConfig, load_config
from sdk.monitor.service import Monitor
from services import free_port, program, wait_for

ROOT = Path(__file__).parents[4]


@pytest.fixture
def plc(tmp_path):
    node = program("node")
    if subprocess.run([node, "-e", "require.resolve('node-opcua-client')"], capture_output=True).returncode:
        pytest.skip("node-opcua-client is not in NODE_PATH; see .ci/run")
    own_home = os.environ | {"HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}  # for its certificate
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": own_home}
    with subprocess.Popen([node, ROOT / "tests" / "support" / "opcua_client.js"], **pipes) as process:

        def ask(action, name=None, **request):
            print(json.dumps({"action": action, "name": name, **request}), file=process.stdin, flush=True)
            return json.loads(next(line for line in process.stdout if line.startswith("ANSWER "))[7:])

        yield ask
        process.kill()


def test_on_loopback_anyone_reads_and_unknown_values_have_bad_quality(site, plc, segmenter, videos):
    face = f"[[camera]]\nname = 'face'\nmodel = '{segmenter}'\nbackend = 'cpu'\n"
    face += f"source = '{videos / 'face.mp4'}'\nloop = true"
    with Monitor(load_config(site.write(more=f"{face}\n[opcua]\nport = {(port := free_port())}"))) as monitor:
        assert plc("connect", port=port) == plc("subscribe", "belt.clear") == "Good"
        wait_for(lambda: plc("read", "belt.cause") == "object" and False in plc("changes"))
        wait_for(lambda: isinstance(plc("read", "face.roof"), int | float))
        assert plc("read", "face.drum_mm") == "BadNoData"
        assert plc("write", "belt.acknowledge", type="Int32", value=plc("read", "belt.event")) == "BadUserAccessDenied"
        monitor.cameras[0].stop(clean=True)
        wait_for(lambda: plc("changes")[-1] == "BadNoData")
        assert [plc("read", f"belt.{name}") for name in ("state", "score", "latched")] == [3, "BadNoData", True]


def test_with_a_login_and_encryption_it_takes_the_same_writes(site, plc, tmp_path):
    command = re.search(r"openssl req.*?\n\n", (ROOT / "docs" / "plc.md").read_text(encoding="utf-8"), re.DOTALL)[0]
    subprocess.run(shlex.split(command.replace("\\\n", "")), cwd=tmp_path, check=True, capture_output=True)
    opcua = f"[opcua]\nport = {(port := free_port())}\nusername = 'plc'\npassword = 'hunter2hunter2'\n"
    with Monitor(
        load_config(site.write(more=f"{opcua}certificate = 'opcua.pem'\nprivate_key = 'opcua-key.pem'"))
    ) as monitor:
        login = {"port": port, "encrypted": True, "userName": "plc", "password": "hunter2hunter2"}
        login["trusted"] = str(tmp_path / "opcua.pem")
        for wrong in ({"password": "another one"}, {"userName": "admin"}, {"userName": None}, {"encrypted": False}):
            assert plc("connect", **login | wrong).startswith("refused")
        assert plc("connect", **login) == "Good"
        event = wait_for(lambda: not plc("read", "belt.in_view") and plc("read", "belt.event"))
        writes = [
            ("state", "Int32", 1, "BadNotWritable"),
            ("acknowledge", "Int32", event + 1, "BadRequestNotAllowed"),
            ("acknowledge", "String", "1", "BadTypeMismatch"),
            ("belt_speed_m_s", "Double", -1, "BadOutOfRange"),
            ("test_alarm", "Boolean", True, "BadRequestNotAllowed"),
            ("belt_speed_m_s", "Double", 1.5, "Good"),
        ]
        for name, kind, value, result in writes:
            assert plc("write", f"belt.{name}", type=kind, value=value) == result
        wait_for(lambda: plc("read", "belt.machine_known"))
        wait_for(lambda: plc("write", "belt.acknowledge", type="Int32", value=plc("read", "belt.event")) == "Good")
        wait_for(lambda: plc("read", "belt.latched") is False)
    assert monitor.log.newest(1, ["acknowledged"])[0]["detail"] == {"source": "opcua", "operator": "plc"}


@pytest.mark.parametrize(
    "keys", [{}, {"username": "a", "password": "12345678"}, {"certificate": "a", "private_key": "b"}]
)
def test_beyond_loopback_it_needs_both(keys):
    with pytest.raises(ValidationError, match="beyond loopback"):
        OpcUaConfig(host="0.0.0.0", **keys)
