import re
from pathlib import Path

import pytest

from commands import run
from runtime import InputError
from sdk.monitor.config import load_config
from sdk.monitor.config_table import Table
from sdk.monitor.status import REASONS
from sdk.monitor.storage.database import LATCHING

CAMERA = '[[camera]]\nname = "皮带"\nmodel = "belt"\nsource = "rtsp://user:hunter2@127.0.0.1:8554/belt"\n'


def load(tmp_path, text):
    (tmp_path / "site.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return load_config(tmp_path / "site.toml")


def test_the_smallest_config_as_notepad_saves_it(tmp_path):
    config = load(tmp_path, "[modbus]\nport = 5020\n" + CAMERA)
    assert (config.camera[0].model, config.log.folder) == (tmp_path / "belt", tmp_path / "monitor-log")
    assert (config.modbus.host.is_loopback, config.page.host.is_loopback, config.modbus.writers) == (True, True, [])
    assert "hunter2" not in repr(config)


def manual(page):
    return (Path(__file__).parents[3] / "docs" / f"{page}.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", ["monitor", "config", "conveyor", "belt-walkthrough", "belt-walkthrough.zh"])
def test_the_documented_config(tmp_path, page):
    examples = re.findall(r"```toml\n(.*?)```", manual(page), re.DOTALL)
    assert load(tmp_path, "\n".join(examples)).camera


def test_the_manual_has_every_key_reason_and_cause():
    keys = {key for table in Table.__subclasses__() for key in table.model_fields}
    assert not {key for key in keys if not re.search(rf"[`.\[]{key}[`\]]", manual("config"))}
    codes = [*list(REASONS.items())[1:], *((cause, code) for code, cause in enumerate(LATCHING, 1))]
    assert not [name for name, code in codes if f"| {code} | `{name}` |" not in manual("troubleshooting")]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("sorce = 'rtsp://user:hunter2@x'", r"camera\[1\].sorce is an unknown key; did you mean source"),
        ("port = 5020", "belongs under another heading"),
        ("fps = nan", r"camera\[1\].fps"),
        ("delay_ms = 600", "max_age_ms must be above"),
        ("[camera.belt]\nconfirm = 9", "confirm .9. must be at most"),
        ("[camera.belt]\nspeed_m_s = 6\nview_length_m = 0.8", "crosses the view in 3.3 frames"),
        ("[camera.face.drum]\nmin_mm = 1000\nmax_mm = 2000", "calibration"),
        ("[camera.face.drum]\nmin_mm = 1.8\nmax_mm = 3.2", "give millimetres"),
        (
            "[camera.face.calibration]\nsize = [8, 4]\npoints = [[0,0,0,3], [8,0,4,3], [8,4,4,0], [0,4,0,0]]",
            "only 3 mm in height",
        ),
        ("[page]\nhost = '0.0.0.0'", "needs a token"),
        ("[modbus]\nwriters = ['plc']", r"modbus.writers\[1\]"),
        ("[mqtt]\npassword = 'hunter2'", "mqtt.host is missing"),
        ('x = "C:\\models"', "line 5"),
        (CAMERA, "same name"),
    ],
)
def test_a_mistake_names_its_key_and_never_a_password(tmp_path, more, message):
    with pytest.raises(InputError, match=message) as caught:
        load(tmp_path, CAMERA + more)
    assert "hunter2" not in str(caught.value)


def test_no_event_log_yet(tmp_path):
    load(tmp_path, CAMERA)
    assert "no event log" in run("coal-run", "events", tmp_path / "site.toml", code=2).stderr
