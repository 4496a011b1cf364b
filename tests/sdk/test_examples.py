import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from commands import run
from runtime.media.images import write_image
from sdk import demo
from sdk.monitor.config import load_config
from sdk.monitor.service import Monitor
from services import wait_for
from train.simulation.face import write_face_video

ROOT = Path(__file__).parents[2]


def test_the_readmes_example(segmenter, face, tmp_path, monkeypatch):
    shutil.copytree(segmenter, tmp_path / "demo" / "face")
    write_image(tmp_path / "demo" / "faces" / "val" / "images" / "000.jpg", face[0])
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1], names)
    assert names["result"].status == "ok"


def example(name, *arguments, **options):
    command = [sys.executable, ROOT / "examples" / f"{name}.py", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def test_the_shearer_example(segmenter, tmp_path):
    write_face_video(tmp_path / "face.mp4", 1, seed=0)
    assert "permille" in example("shearer", segmenter, tmp_path / "face.mp4")


def test_the_conveyor_example(inspector, belt, tmp_path):
    assert "CLEAR" in example("conveyor", inspector, belt / "normal.mp4", 4, cwd=tmp_path)


def test_the_demo(tmp_path, capsys):
    demo.main(tmp_path, minutes=0.1)
    assert (tmp_path / "face.jpg").exists()
    assert (tmp_path / "belt.jpg").exists()
    assert (tmp_path / "profile.jpg").exists()
    with Monitor(load_config(tmp_path / "site.toml").model_copy(update={"modbus": None})) as monitor:
        wait_for(lambda: all(camera.status().heartbeat for camera in monitor.cameras))
    assert capsys.readouterr().out.count("p99") == 2


@pytest.mark.parametrize(
    "command",
    [
        "coal-train segmenter nowhere",
        "coal-train segmenter . --size 10",
        "coal-train segmenter . --minutes nan",
        "coal-train segmenter . --minutes 1 --epochs 1",
        "coal-train segmenter .",
        "coal-train inspector .",
        "coal-export build",
        "coal-export info .",
        "coal-run predict model a.jpg",
        "coal-run conformance",
    ],
)
def test_a_mistake_exits_2_and_leaves_nothing(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Error" in run(*command.split(), code=2).stderr
    assert not list(tmp_path.iterdir())
