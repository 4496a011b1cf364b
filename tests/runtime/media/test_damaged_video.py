import json
import shutil
import subprocess

import av
import numpy as np
import pytest

from commands import report
from runtime.media.video import Video
from services import program
from train.simulation.face import write_face_video


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("video")
    write_face_video(folder / "plain.mp4", 4, seed=2, width=256, height=144)
    options = "-v error -c:v libx264 -g 10 -sc_threshold 0 -bf 0"
    subprocess.run([program("ffmpeg"), "-i", folder / "plain.mp4", *options.split(), folder / "sound.mp4"], check=True)
    return folder / "sound.mp4"


def damaged(sound, path, numbers):
    content = bytearray(sound.read_bytes())
    with av.open(sound) as container:
        places = [packet.pos for packet in container.demux()]
    for number in numbers:
        content[places[number] : places[number] + 8] = b"\xff" * 8
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(("numbers", "stretches"), [([43], [(43, 50)]), ([20, 97], [(20, 30), (97, 100)])])
def test_only_right_pictures_are_given_under_their_own_numbers(sound, tmp_path, numbers, stretches):
    expected, video = dict(Video(sound).frames()), Video(damaged(sound, tmp_path / "nvr.mp4", numbers))
    got = dict(video.frames())
    assert video.damaged == stretches
    assert got.keys() == expected.keys() - {index for stretch in stretches for index in range(*stretch)}
    assert all(np.array_equal(frame, expected[index]) for index, frame in got.items())
    assert len(list(video.sample(4))) >= 4


def test_predict_names_the_stretch_and_reads_a_folder_of_recordings(segmenter, sound, tmp_path, caplog):
    (day := tmp_path / "in" / "monday").mkdir(parents=True)
    damaged(sound, day / "1.mp4", [43])
    shutil.copy(sound, day / "2.3gp")
    subprocess.run(
        [program("ffmpeg"), "-v", "error", "-i", sound, "-c", "copy", "-f", "h264", day / "3.264"], check=True
    )
    figures = report("coal-run", "predict", segmenter, tmp_path / "in", "-o", tmp_path / "out")
    assert (figures["frames"], figures["statuses"]["damaged"], figures["damaged"][0]["to_seconds"]) == (300, 7, 2)
    assert "1.mp4: damaged from 1.72 s to 2.00 s" in caplog.text
    records = [json.loads(line) for line in (tmp_path / "out/monday/1.mp4/results.jsonl").read_text().splitlines()]
    assert [record["frame"] for record in records] == list(range(100))
    assert report("coal-train", "frames", tmp_path / "in", "-o", tmp_path / "frames")["frames"] > 3
