import shutil
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest

from runtime import InputError, Inspector
from runtime.folder import MANIFEST, read_manifest, seal
from runtime.media.images import find_files, read_image
from runtime.sensitivity.trial import ESSENTIAL_KINDS
from train.simulation.belt import belt_frames


@pytest.fixture(scope="module")
def opened(inspector):
    with Inspector(inspector, "cpu") as opened:
        yield opened


@pytest.fixture(scope="module")
def frame():
    return next(belt_frames(7, 320, 180))


@pytest.mark.parametrize("zoom", [1, 6])
def test_an_object_is_boxed_in_the_frames_own_pixels(opened, frame, zoom):
    assert not opened(frame).alarm
    assert opened(frame).boxes.shape == (0, 4)
    marked = cv2.rectangle(frame.copy(), (160, 130), (200, 146), (40, 110, 190), cv2.FILLED)
    result = opened(cv2.resize(marked, None, fx=zoom, fy=zoom))
    assert result.alarm is True
    assert result.score > opened.threshold
    assert np.abs(result.boxes[0] / zoom - (160, 130, 200, 146)).max() < 30
    assert (result.heatmap.shape, result.heatmap.dtype) == ((180 * zoom, 320 * zoom), np.float32)
    assert result.heatmap.max() == pytest.approx(result.score, rel=0.1)


def test_nothing_outside_the_region_changes_the_score(opened, frame):
    busy = frame.copy()
    busy[:, :45], busy[:, 275:] = 255, (0, 0, 255)
    busy[60:90, :90] = (0, 255, 255)  # inside the region's box, but outside its slanted edge
    assert opened(busy).score == pytest.approx(opened(frame).score, abs=1e-4)
    assert not opened(busy).heatmap[:, :45].any()


@pytest.mark.parametrize(("level", "status"), [(0, "dark"), (255, "blinded"), (90, "covered")])
def test_a_belt_that_cannot_be_seen_alarms(opened, frame, level, status):
    hidden = frame.copy()
    hidden[60:, 45:275] = level
    result = opened(hidden)
    assert (result.status, result.alarm, result.score) == (status, True, np.inf)
    assert np.isinf(result.heatmap).all()


def test_a_late_frame_alarms(inspector, frame):
    result = Inspector(inspector, "cpu", deadline_ms=1e-3)(frame)
    assert (result.status, result.alarm) == ("late", True)


def test_a_score_owes_nothing_to_other_frames(opened, frame):
    first = opened(frame).score
    opened(255 - frame)
    assert opened(frame).score == first


def test_another_exposure_white_balance_or_codec_is_no_alarm(opened):
    frames = list(islice(belt_frames(8, 320, 180, step=25), 10))  # never compressed, unlike the training video
    changes = [lambda frame, gain=gain: cv2.convertScaleAbs(frame, alpha=gain) for gain in (0.6, 1, 1.6)]
    changes.append(lambda frame: cv2.add(frame, (2, 0, 2, 0)))
    changes.append(lambda frame: cv2.imdecode(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 70])[1], 1))
    for change in changes:
        assert sum(opened(change(frame)).alarm for frame in frames) <= 2


def test_a_threshold_of_the_users_own(inspector, opened, frame):
    with Inspector(inspector, "cpu", threshold=0.1) as eager:
        assert (eager.threshold, eager.default_threshold, eager(frame).alarm) == (0.1, opened.threshold, True)
    for wrong in (0, np.nan, np.inf):
        with pytest.raises(InputError, match="threshold"):
            Inspector(inspector, threshold=wrong)


@pytest.fixture
def blind(inspector, tmp_path):
    """As a released version stored it after training on video: no test objects, and a threshold far too high."""
    model = shutil.copytree(inspector, tmp_path / "model")
    manifest = read_manifest(model)
    training = {"false_alarm_rate": 1 / 720_000}
    (model / MANIFEST).write_bytes(
        seal(replace(manifest, thresholds=manifest.thresholds | {"alarm": 50}, training=training))
    )
    return model


@pytest.mark.parametrize("fixture", ["inspector", "blind"])
def test_by_default_it_catches_plain_objects_and_stays_quiet(request, fixture, belt):
    with Inspector(request.getfixturevalue(fixture), "cpu") as model:
        alarms = {path: model(read_image(path)).alarm for path in find_files(belt / "test")}
    assert all(alarms[belt / "test" / kind / "001.png"] for kind in ESSENTIAL_KINDS)  # the bright ones
    assert sum(alarm for path, alarm in alarms.items() if path.parent.name == "good") <= 2
