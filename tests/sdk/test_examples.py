import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from commands import run
from sdk import demo
from train.readers.images import write_image

ROOT = Path(__file__).parents[2]


def test_the_readmes_example(segmenter, face, tmp_path, monkeypatch):
    shutil.copytree(segmenter, tmp_path / "demo" / "face")
    write_image(tmp_path / "demo" / "faces" / "val" / "images" / "000.jpg", face[0])
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1], names)
    assert names["result"].status == "ok"


@pytest.mark.parametrize(
    ("script", "fixture", "word"), [("coal_share", "segmenter", "coal"), ("watch_belt", "inspector", "frames")]
)
def test_the_examples(request, belt, script, fixture, word):
    command = [
        sys.executable,
        ROOT / "examples" / f"{script}.py",
        request.getfixturevalue(fixture),
        belt / "normal.mp4",
    ]
    assert word in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_demo(tmp_path, capsys):
    demo.main(tmp_path, minutes=0.1)
    assert (tmp_path / "face.jpg").exists()
    assert (tmp_path / "belt.jpg").exists()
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
