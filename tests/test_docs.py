"""The commands and programs of the README and of each page, run in order on simulated data, with training cut short.

tests/test_install.py covers the pip commands.
"""

import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from commands import run
from runtime.folder import read_manifest
from runtime.media.images import read_image
from sdk.training import run as training
from services import camera_file, free_port, monitor_process
from train.settings import ClassifierSettings, GeneratorSettings, InspectorSettings, SegmenterSettings
from train.simulation.face import write_face_video

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("README*.md"), *sorted(ROOT.glob("docs/*.md"))]
SHORT = {
    SegmenterSettings: {"size": (96, 64), "epochs": 8, "encoder_weights": "none"},
    InspectorSettings: {"size": (96, 96), "epochs": 4},
    GeneratorSettings: {"epochs": 2, "stages": 1},
    ClassifierSettings: {},
}
QUICKER = {"--seconds": "1", "--budget-ms": "2000", "--count": "4"}


def blocks(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def desk(tmp_path, monkeypatch, faces, segmenter, belt, inspector):
    """The files that the pages take a reader to have."""
    monkeypatch.chdir(tmp_path)
    for name, source in {
        "photos": faces,
        "demo/faces": faces,
        "new-photos": faces / "val" / "images",
        "demo/face": segmenter,
        "face": segmenter,
        "belt": inspector,
        "sorted/coal": faces / "val" / "images",
        "sorted/belt": belt / "test" / "good",
    }.items():
        shutil.copytree(source, name)
    Path("surfaces").mkdir()
    for name in ("coal.jpg", "surfaces/a.jpg", "surfaces/b.jpg"):
        shutil.copy(faces / "val" / "images" / "000.jpg", name)
    for name in ("normal.mp4", "normal-2.mp4", "today.mp4"):
        shutil.copy(belt / "normal.mp4", name)
    write_face_video(Path("face.mp4"), 1, seed=2, width=256, height=144)
    camera_file("face.mp4", Path("slow.mp4"), "-r", "2").replace("face.mp4")  # a busy test machine would drop frames
    camera = '[[camera]]\nname = "belt"\nmodel = "belt"\nsource = "today.mp4"\ndeadline_ms = 2000\n'
    Path("site.toml").write_text(f"[page]\nport = {(port := free_port())}\n{camera}")
    train_model = training.train_model

    def briefly(data, model, settings, *more):
        if settings.arch == "accurate":  # tests/train covers it; here, a model that can teach is enough
            return read_manifest(shutil.copytree(segmenter, model))
        return train_model(data, model, replace(settings, minutes=None, **SHORT[type(settings)]), *more)

    monkeypatch.setattr(training, "train_model", briefly)
    return port


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_a_page_can_be_followed(page, desk):
    names = {"frame": read_image(Path("coal.jpg"))}
    for language, text in blocks(page):
        if language == "python":
            exec(text.replace("budget_ms=40", "budget_ms=2000, seconds=0.5, fps=2"), names)
            for name in [name for name in names if name.startswith("test_")]:
                names.pop(name)()
            continue
        for words in (shlex.split(line, comments=True) for line in text.splitlines() if line.startswith("coal-")):
            if words[1] == "monitor":
                with monitor_process(words[2], desk) as process:
                    assert process.poll() is None
                continue
            if words[1] in ("segmenter", "inspector") and "-o" in words:
                shutil.rmtree(words[words.index("-o") + 1], ignore_errors=True)  # this page makes its own
            words += ["--fps", "2"] * (words[1] == "conformance")  # a busy test machine would drop frames
            words += ["--seconds", "", "--budget-ms", ""] * ("--source" in words)
            run(*(QUICKER.get(before, word) for before, word in zip(["", *words], words, strict=False)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
