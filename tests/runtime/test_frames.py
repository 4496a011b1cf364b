import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime import InputError
from runtime.frames import prepare, resize_mask


def prepared(frame, width=320, height=192, channels=3):
    return prepare(frame, np.empty((height, width, channels), np.uint8))


@pytest.mark.parametrize("size", [(852, 480), (1280, 720), (1920, 1080), (1921, 1081), (3840, 2160), (6240, 4160)])
@pytest.mark.parametrize("axis", [0, 1])
def test_fine_stripes_become_grey(size, axis):
    frame = np.zeros(size[::-1], np.uint8)
    np.moveaxis(frame, axis, 0)[::2] = 200
    assert np.ptp(prepared(frame)) <= 2


@pytest.mark.parametrize("size", [(640, 360), (852, 480), (1920, 1080), (2560, 1440)])
def test_close_to_area_resampling(face, size):
    frame = cv2.resize(face[0], size, interpolation=cv2.INTER_CUBIC)
    area = cv2.resize(frame, (320, 192), interpolation=cv2.INTER_AREA)
    assert np.abs(prepared(frame).astype(int) - area).mean() < 1.5


@given(st.integers(640, 6000), st.floats(0.02, 0.98))
def test_odd_sizes_move_an_edge_by_about_half_a_pixel_at_most(width, place):
    frame, edge = np.zeros((8, width), np.uint8), round(place * width)
    frame[:, :edge] = 255
    assert prepared(frame, 320, 8, 1)[0].sum() / 255 == pytest.approx(edge / width * 320, abs=0.6)


@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from([1, 3]))
def test_layout_never_changes_the_result(width, height, channels):
    grey = np.random.default_rng(width).integers(256, size=(height, width), dtype=np.uint8)
    colour = np.dstack([grey] * 3)
    plain = prepared(colour, 48, 32, channels)
    for frame in (np.asfortranarray(colour), colour[::-1, ::-1].copy()[::-1, ::-1], np.dstack([grey] * 4)[..., :3]):
        assert np.array_equal(prepared(frame, 48, 32, channels), plain)
    for frame in (grey, grey[..., None]):
        assert np.abs(prepared(frame, 48, 32, channels).astype(int) - plain).max() <= 2


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 5))
def test_a_mask_enlarged_by_a_whole_number_repeats_its_pixels(width, height, times):
    mask = np.random.default_rng(0).integers(256, size=(height, width), dtype=np.uint8)
    enlarged = resize_mask(mask, width * times, height * times)
    assert np.array_equal(enlarged, mask.repeat(times, 0).repeat(times, 1))
    assert not np.shares_memory(enlarged, mask)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (None, "imread"),
        (np.zeros((8, 8, 3), np.float32), "float32"),
        (np.zeros((8, 8, 4), np.uint8), r"\(8, 8, 4\)"),
        (np.zeros((3, 8, 8), np.uint8), r"\(3, 8, 8\)"),
        (np.zeros((0, 8, 3), np.uint8), "empty"),
        (np.zeros(8, np.uint8), r"\(8,\)"),
        (np.broadcast_to(np.uint8(0), (20000, 20000)), "megapixels"),
    ],
)
def test_a_bad_frame_is_named(frame, cause):
    with pytest.raises(InputError, match=cause):
        prepared(frame)
