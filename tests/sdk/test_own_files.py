"""No command deletes or replaces a file that it did not write, or that was edited since."""

import shutil

import numpy as np
import pytest

from commands import contents, report, run
from runtime.folder import ModelFolder
from runtime.media.images import write_image

QUICK = "--size", "64x32", "--encoder-weights", "none", "--epochs", 1, "--overwrite"


def test_overwrite_replaces_the_model_and_nothing_else(model, faces):
    run("coal-export", "build", model, "--target", "cpu")
    (next((model / "builds").glob("fp16*")) / "notes.txt").write_text("signed off")
    assert "notes.txt" in run("coal-export", "build", model, "--target", "cpu", "--force", code=2).stderr
    photos = shutil.copytree(faces, model / "photos")
    run("coal-train", "segmenter", photos, "-o", model, *QUICK)
    assert (contents(photos), ModelFolder(model).manifest.width, ModelFolder(model).builds()) == (
        contents(faces),
        64,
        [],
    )
    assert [path.read_text() for path in model.rglob("notes.txt")] == ["signed off"]
    assert not model.with_name(f"{model.name}.training").exists()


def test_overwrite_refuses_a_model_with_an_edited_file(model, faces):
    (model / "curves.png").write_bytes(b"annotated")
    before = contents(model)
    assert "curves.png" in run("coal-train", "segmenter", faces, "-o", model, *QUICK, code=2).stderr
    assert contents(model) == before


def test_photos_that_a_kill_left_with_the_old_model_are_brought_back(model, faces):
    previous = shutil.copytree(model, model.with_name(f"{model.name}.training") / "previous")
    shutil.copytree(faces, previous / "photos")
    run("coal-train", "segmenter", model / "photos", "-o", model, *QUICK)
    assert contents(model / "photos") == contents(faces)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("coal-run predict {model} {faces}/val/images -o {out}", "masks/005.png"),
        ("coal-run predict {model} {faces}/val/images -o {out}", "results.jsonl"),
        ("coal-run evaluate {model} {faces} -o {out}", "report.html"),
        ("coal-run conformance {model} --seconds 0.5 --fps 2 --budget-ms 5000 -o {out}", "conformance.html"),
        ("coal-train check {faces} --sheet {out}/sheet.png", "sheet.png"),
        ("coal-train compose {faces} --count 2 -o {out}", "masks/generated_00001.png"),
    ],
)
def test_a_command_may_be_repeated_but_spares_what_was_edited(segmenter, faces, tmp_path, command, name):
    words = [word.format(model=segmenter, faces=faces, out=tmp_path) for word in command.split()]
    run(*words)
    run(*words)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes() + b"\n")
    before = contents(tmp_path)
    assert "edited" in run(*words, code=2).stderr
    assert contents(tmp_path) == before
    (tmp_path / ".coal-edge-files").unlink()  # so that it is someone else's file
    run(*words, code=2)
    assert (tmp_path / name).read_bytes() == before[(tmp_path / name).relative_to(tmp_path)]


def test_evaluate_says_when_it_scores_training_pictures(segmenter, faces):
    for split, trained_on in (("train", True), ("val", False)):
        assert report("coal-run", "evaluate", segmenter, faces / split)["includes_training_pictures"] == trained_on


def test_a_black_frame_is_no_detection(inspector, belt, tmp_path):
    shutil.copytree(belt / "test" / "good", tmp_path / "good")
    write_image(tmp_path / "rod" / "black.png", np.zeros((180, 320), np.uint8))
    figures = report("coal-run", "evaluate", inspector, tmp_path)
    assert (figures["recall"], figures["unjudged_faults"], figures["auroc"]) == (0, 1, None)
