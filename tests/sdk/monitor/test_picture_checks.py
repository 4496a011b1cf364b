"""A frozen picture, and a camera that was knocked."""

import itertools
import subprocess

import cv2
import numpy as np
import pytest

from runtime.media.images import find_files, read_image
from runtime.media.video import Video
from runtime.region import Region
from sdk.monitor.freeze import REPEAT, ChangeMeter, FreezeDetector
from sdk.monitor.landmarks import Landmarks, landmark_area
from services import program
from train.simulation.belt import REGION, SimulatedBelt, belt_frames


def through_a_camera(frames, path, kilobits):
    rate = f"{kilobits}k"
    encoder = f"-c:v libx264 -preset veryfast -tune zerolatency -g 25 -b:v {rate} -maxrate {rate} -bufsize {rate}"
    source = "-v error -f rawvideo -pix_fmt bgr24 -s 640x360 -r 25 -i -"
    command = [program("ffmpeg"), *source.split(), *encoder.split(), "-pix_fmt", "yuv420p", path]
    subprocess.run(command, input=np.stack(frames).tobytes(), check=True)
    return (frame for _, frame in Video(path).frames())


def repeats(frames):
    meter, freeze, flags = ChangeMeter(Region(REGION)), FreezeDetector(), []
    for index, frame in enumerate(frames):
        freeze.update(index / 25, change := meter.update(index / 25, frame))
        flags.append(freeze.frozen or change < REPEAT)
    return flags


@pytest.mark.parametrize("kilobits", [300, 1000])
@pytest.mark.parametrize("clock", [False, True])
def test_a_frozen_picture_behind_a_constant_bit_rate(tmp_path, kilobits, clock):
    frames = list(itertools.islice(belt_frames(1), 40))
    frames += [frames[-1].copy() for _ in range(80)]
    for index, frame in enumerate(frames * clock):
        cv2.putText(frame, f"12:00:{index / 25:06.3f}", (220, 330), 0, 0.8, (255, 255, 255), 2)
    flags = repeats(through_a_camera(frames, tmp_path / "a.mp4", kilobits))
    assert (any(flags[:40]), all(flags[40 + 23 :])) == (False, True)


@pytest.mark.parametrize("kilobits", [300, 1000])
def test_an_empty_streaked_belt_is_seen_to_move(tmp_path, kilobits):
    belt = SimulatedBelt(1)
    belt.empty = True
    assert np.mean(repeats(through_a_camera(list(itertools.islice(belt, 150)), tmp_path / "a.mp4", kilobits))) < 0.03


class View:
    def __init__(self, region):
        self.area, self.clock = landmark_area(region, None), itertools.count(0, 0.04)
        self.landmarks = Landmarks(self.area)

    def moved(self, frames, seconds):
        return [self.landmarks.update(next(self.clock), one) for one in itertools.islice(frames, round(25 * seconds))]


def test_a_knock_is_told_from_load_and_light_also_after_a_restart():
    view, frames = View(Region(REGION)), belt_frames(0)
    assert not any(view.moved(frames, 4))
    view.landmarks = Landmarks(view.area, view.landmarks.stored)
    assert not any(view.moved((cv2.convertScaleAbs(frame, alpha=0.5) for frame in frames), 1))
    assert view.moved((np.roll(frame, 12, 0) for frame in frames), 1)[-1]
    assert not view.moved(frames, 1)[-1]


@pytest.mark.parametrize("backwards", [False, True], ids=["nightfall", "daybreak"])
def test_day_and_night_are_one_position_and_a_knock_shows_in_both(public_data, backwards):
    paths = find_files(public_data / "belt-camera" / "train" / "images")
    first, second = [read_image(paths[index]) for index in (100, 260)][:: -1 if backwards else 1]
    view = View(Region([[0.25, 0], [0.74, 0], [0.72, 1], [0.25, 1]]))
    assert not any(view.moved(itertools.repeat(first), 4))
    assert not any(view.moved((cv2.addWeighted(first, 1 - t, second, t, 0) for t in np.linspace(0, 1, 100)), 4))
    assert not any(view.moved(map(read_image, paths[::2]), 6))
    for frame, shift, axis in itertools.product((first, second), (25, 120), (0, 1)):
        assert view.moved(itertools.repeat(np.roll(frame, shift, axis)), 1)[-1]
        assert not view.moved(itertools.repeat(frame), 1)[-1]
