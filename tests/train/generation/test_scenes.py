import shutil

import numpy as np
import pytest

from commands import contents, report, run
from runtime.folder import CALIBRATION, GATE, ModelFolder
from runtime.media.images import find_files, read_image, write_image
from train.datasets.formats.masks import read_mask
from train.datasets.labelled import load_labelled
from train.generation.scenes import material_patches
from train.settings import Labelling

QUICK = "--size", "96x64", "--encoder-weights", "none", "--epochs", 1


@pytest.fixture
def scenes(faces, tmp_path):
    run("coal-train", "compose", faces, "-o", tmp_path / "scenes", "--count", 12)
    return tmp_path / "scenes"


@pytest.mark.parametrize("layout", ["masks", "seam"])
def test_labels_follow_the_textures(faces, tmp_path, layout):
    run("coal-train", "compose", faces, "-o", tmp_path, "--count", 20, "--layout", layout)
    frames = np.stack([read_image(path) for path in find_files(tmp_path / "images")])
    labels = np.stack([read_mask(path).pixels for path in find_files(tmp_path / "masks")])
    assert 1.8 * frames[labels == 0].mean() < frames[labels == 1].mean()  # simulated coal is darker than rock
    assert report("coal-train", "check", tmp_path, "--sheet", tmp_path / "sheet.png")["photos"] == 20


def test_held_out_photos_give_no_texture(faces, tmp_path, monkeypatch):
    labelled, read = load_labelled(faces, Labelling(), None, tmp_path, print), []
    fetch = type(labelled.frames).__getitem__
    monkeypatch.setattr(type(labelled.frames), "__getitem__", lambda self, i: read.append(i) or fetch(self, i))
    assert list(material_patches(labelled)) == [0, 1]
    assert set(read) == set(labelled.train)


def test_scenes_teach_but_never_check(faces, scenes, tmp_path):
    mixed = shutil.copytree(faces, tmp_path / "mixed")
    for split in ("train", "val"):
        for path in find_files(scenes):
            if path.parent.name == "masks":  # as indices, like the set's own
                write_image(mixed / split / "masks" / path.name[10:], read_mask(path).pixels)
            else:
                shutil.copy(path, mixed / split / "images" / path.name[10:])  # only the note inside marks it now
    folders = []
    for name, data, *more in (
        ("plain", faces, "--mix", "none"),
        ("apart", faces, "--mix", scenes),
        ("among", mixed, "--mix", "none"),
    ):
        run("coal-train", "segmenter", data, "-o", tmp_path / name, *QUICK, *more)
        folders.append(ModelFolder(tmp_path / name))
    assert [folder.manifest.training["scenes"] for folder in folders] == [0, 12, 12]
    for name in (CALIBRATION, GATE):
        assert len({folder.samples(name)["frames"].tobytes() for folder in folders}) == 1
    assert report("coal-run", "evaluate", tmp_path / "plain", mixed)["photos"] == 6


def test_generated_pictures_alone_are_refused_as_evidence(model, scenes, tmp_path):
    for command in (
        ("coal-run", "evaluate", model, scenes),
        ("coal-export", "build", model, "--precision", "int8", "--calibration", scenes / "images"),
        ("coal-train", "inspector", scenes / "images", "-o", tmp_path / "belt"),
    ):
        assert "only generated" in run(*command, code=2).stderr
    assert "0 labelled real" in run("coal-train", "segmenter", scenes, "-o", tmp_path / "new", code=2).stderr


def test_scenes_never_replace_photos(faces):
    before = contents(faces)
    assert "other things" in run("coal-train", "compose", faces, "-o", faces / "train", code=2).stderr
    assert contents(faces) == before


@pytest.mark.parametrize(
    ("few", "options", "scenes"),
    [(999, (), 5), (2, (), 0), (999, ("--recipe", "r2unetpp"), 0), (999, ("--classes", "coal,background,shadow"), 0)],
)
def test_scenes_are_the_default_for_few_photos_of_several_materials(faces, tmp_path, monkeypatch, few, options, scenes):
    monkeypatch.setattr("train.generation.mixing.FEW_PHOTOS", few)
    monkeypatch.setattr("train.generation.mixing.SCENES", 5)
    assert report("coal-train", "segmenter", faces, "-o", tmp_path / "model", *QUICK, *options)["scenes"] == scenes
