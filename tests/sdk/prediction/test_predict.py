import json
import shutil

import numpy as np
from PIL import Image

from commands import contents, report, run
from runtime import Segmenter
from runtime.media.images import read_image, write_image
from runtime.media.video import Video


def lines(output):
    return [json.loads(line) for line in (output / "results.jsonl").read_text().splitlines()]


def predict(model, source, output, *options, code=0):
    return run("coal-run", "predict", model, source, "-o", output, "--backend", "cpu", *options, code=code)


def test_a_folder_with_clashing_blank_and_broken_pictures(segmenter, face, tmp_path):
    source, output = tmp_path / "工作面 1", tmp_path / "out"
    for name, frame in {"a.png": face[0], "a.jpg": face[0][::-1], "sub/night.png": face[0] * 0}.items():
        write_image(source / name, frame)
    (source / "broken.jpg").write_bytes(b"")
    assert "broken.jpg" in predict(segmenter, source, output, code=2).stderr
    records = {record["source"]: record for record in lines(output)}
    assert [record["status"] for record in records.values()] == ["ok", "ok", "unreadable", "dark"]
    mask = np.asarray(Image.open(output / records["a.png"]["mask"]))
    assert np.array_equal(mask, Segmenter(segmenter, "cpu")(face[0]).mask)
    assert read_image(output / "overlays" / "sub" / "night.jpg").shape == face[0].shape


def test_labels_are_never_written_over(segmenter, faces, tmp_path):
    data = shutil.copytree(faces / "val", tmp_path / "val")
    before = contents(data)
    assert "written over" in predict(segmenter, data / "images", data, code=2).stderr
    assert contents(data) == before


def test_output_inside_the_source_is_not_read_again(segmenter, face, tmp_path):
    write_image(tmp_path / "a.png", face[0])
    for _ in range(2):
        predict(segmenter, tmp_path, tmp_path / "out")
    assert len(lines(tmp_path / "out")) == 1


def test_a_video(inspector, belt, tmp_path):
    predict(inspector, belt / "normal.mp4", tmp_path)
    records = lines(tmp_path)
    assert [record["frame"] for record in records] == list(range(400))
    assert np.mean([record["alarm"] for record in records]) < 0.1
    assert Video(tmp_path / "overlay.mp4").frame_count == 400


def test_labelme_files_come_least_certain_first_and_read_back(segmenter, faces, tmp_path):
    predict(segmenter, faces / "val" / "images", tmp_path, "--labelme")
    model, files = Segmenter(segmenter, "cpu"), sorted((tmp_path / "labelme").glob("*.json"))
    originals = [faces / "val" / "images" / f"{path.stem.split('_')[1]}.jpg" for path in files]
    certainty = [model(read_image(path)).confidence.mean() for path in originals]
    assert (len(files), certainty) == (6, sorted(certainty))
    assert report("coal-run", "evaluate", segmenter, tmp_path / "labelme", "--backend", "cpu")["pixel_accuracy"] > 0.95
    assert "corrected labels" in predict(segmenter, faces / "val" / "images", tmp_path, "--labelme", code=2).stderr
