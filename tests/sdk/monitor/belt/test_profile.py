"""A belt's figures, from masks whose geometry is known."""

import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime import UNKNOWN, InputError
from sdk.monitor.config import CalibrationConfig
from sdk.monitor.profile import Belt, RecentGangue

CLASSES = ["background", "belt", "coal", "gangue", "lump", "rod"]
BELT, COAL, GANGUE, LUMP, ROD = range(1, 6)


def plain(left=200, right=600):
    mask = np.zeros((450, 800), np.uint8)
    mask[:, left:right] = BELT
    return mask


def seen_aslant(plane, tilt=0.7, focal=520):
    """`plane` has 2 mm to a pixel. Gives what a camera over its near end sees, and four calibration points."""
    corners = np.float32([(0, 0), (plane.shape[1], 0), plane.shape[::-1], (0, plane.shape[0])])
    across, ahead = (corners[:, 0] - plane.shape[1] / 2) * 2, (plane.shape[0] - corners[:, 1]) * 2 + 600
    depth, down = ahead * math.cos(tilt) + 1500 * math.sin(tilt), 1500 * math.cos(tilt) - ahead * math.sin(tilt)
    pixels = np.float32(np.c_[400 + focal * across / depth, 225 + focal * down / depth])
    mask = cv2.warpPerspective(plane, cv2.getPerspectiveTransform(corners, pixels), (800, 450), flags=cv2.INTER_NEAREST)
    return mask, CalibrationConfig(size=(800, 450), points=np.c_[pixels, 2 * corners].tolist())


@given(st.integers(10, 300), st.integers(100, 480), st.booleans())
def test_edges_and_drift(left, width, sideways):
    mask = plain(left, left + width)
    profile = Belt(CLASSES, position=0.5, sideways=sideways).profile(mask.T.copy() if sideways else mask)
    centre = (left + width / 2) / 800
    assert (profile.centre, profile.width, profile.drift) == pytest.approx(
        (centre, width / 800, centre - 0.5), abs=0.004
    )
    assert profile.centre_by_row == pytest.approx(centre, abs=0.004)


def test_what_covers_an_edge_or_lies_beside_it_does_not_move_it():
    mask = plain()
    mask[:60, 150:300], mask[100:160, 200:330] = ROD, 0
    mask[200:260, 100:230], mask[300:330, 700:760] = COAL, BELT
    profile = Belt(CLASSES, hazards=["rod"]).profile(mask)
    assert (profile.left, profile.right) == pytest.approx((0.25, 0.75), abs=0.002)
    assert np.isnan(profile.left_by_row[[10, 50, 90]]).all()


@pytest.mark.parametrize("mask", [np.full((450, 800), UNKNOWN, np.uint8), np.zeros((450, 800), np.uint8)])
def test_with_no_belt_in_sight_nothing_is_measured(mask):
    figures = Belt(CLASSES, position=0.5, big_lump=0.1).profile(mask).to_dict()
    assert (figures.pop("unit"), figures.pop("empty"), figures.pop("hazards")) == ("frame", None, [])
    assert np.isnan(list(figures.values())).all()


def test_an_edge_outside_the_picture_gives_no_centre_and_no_millimetres():
    profile = Belt(CLASSES, position=0.5, width_mm=1000).profile(plain(400, 800))
    assert (profile.left, profile.load) == (pytest.approx(0.5, abs=0.002), 0)
    assert np.isnan([profile.right, profile.centre, profile.drift, profile.lump_size]).all()


def test_a_model_without_a_load_class_does_not_call_the_belt_empty():
    assert Belt(CLASSES[:2]).profile(plain()).empty is None
    assert Belt(CLASSES).profile(plain()).empty is True


def test_load_and_gangue():
    mask = plain()
    mask[:, 400:500], mask[:90, 400:500], mask[:, 20:60] = COAL, GANGUE, COAL  # the last lies on the floor
    profile = Belt(CLASSES).profile(mask)
    assert (profile.load, profile.load_offset, profile.gangue_share) == pytest.approx((0.25, 0.125, 0.2), abs=0.01)


def test_the_recent_gangue_share_weighs_by_load_and_forgets():
    stony, heavy, belt, recent = plain(), plain(), Belt(CLASSES), RecentGangue(minutes=1)
    stony[:, 350:400], heavy[:, 350:500] = GANGUE, COAL
    profiles = [belt.profile(mask) for mask in [stony] * 20 + [heavy] * 20 + [plain()] * 70]
    shares = [recent.update(second, profile) for second, profile in enumerate(profiles)]
    assert (shares[19], shares[59], shares[85]) == pytest.approx((1, 0.25, 0), abs=0.01)
    assert math.isnan(shares[-1])


@given(st.integers(30, 70), st.integers(30, 70), st.floats(0, 6.28))
def test_touching_lumps_are_not_one_big_lump(radius, other, angle):
    mask, reach = plain(100, 700), 0.95 * (radius + other)
    cv2.circle(mask, (400, 225), radius, (LUMP,), cv2.FILLED)
    cv2.circle(mask, (round(400 + reach * math.cos(angle)), round(225 + reach * math.sin(angle))), other, (LUMP,), -1)
    profile = Belt(CLASSES, big_lump=0.05).profile(mask)
    assert (profile.lump_size, profile.lump_count) == (pytest.approx(2 * max(radius, other) / 800, rel=0.15), 2)


@pytest.mark.parametrize("given_as", ["width", "points"])
@pytest.mark.parametrize("row", [500, 1200])
def test_millimetres_allow_for_perspective(given_as, row):
    def scene(shift):
        plane = np.zeros((1500, 900), np.uint8)
        plane[:, 150 + shift : 750 + shift] = BELT
        cv2.circle(plane, (400, row), 100, (LUMP,), cv2.FILLED)
        plane[row - 150 : row + 150, 600:630] = ROD
        return seen_aslant(plane)

    (usual, points), (drifted, _) = scene(0), scene(40)
    belt = Belt(CLASSES, hazards=["rod"], **({"width_mm": 1200} if given_as == "width" else {"calibration": points}))
    belt.position = belt.profile(usual).centre_by_row
    profile = belt.profile(drifted)
    assert (profile.unit, profile.hazards[0].name) == ("mm", "rod")
    assert (profile.drift, profile.lump_size, profile.hazards[0].length) == pytest.approx((80, 400, 600), rel=0.1)


def test_a_rod_one_pixel_thick_is_found_in_a_large_mask():
    mask = cv2.line(cv2.resize(plain(), (1920, 1080)), (700, 100), (1200, 900), (ROD,))
    (rod,) = Belt(CLASSES, hazards=["rod"]).profile(mask).hazards
    assert rod.box == pytest.approx((700 / 1920, 100 / 1080, 1200 / 1920, 900 / 1080), abs=0.002)


@given(st.integers(0, 2**32), st.integers(1, 60), st.integers(1, 60))
def test_any_mask_gives_figures_that_are_possible(seed, width, height):
    cells = np.random.default_rng(seed).choice(np.uint8([0, 1, 1, 1, 2, 3, 4, 5, UNKNOWN]), (height, width))
    for mask in cells, cv2.resize(cells, (320, 200), interpolation=cv2.INTER_NEAREST):
        profile = Belt(CLASSES, hazards=["rod"], width_mm=1000, position=0.5, big_lump=100).profile(mask)
        assert not any(share < 0 or share > 1 for share in (profile.load, profile.gangue_share))
        assert not profile.lump_size < 0


@pytest.mark.parametrize("roles", [{"belt": ["band"]}, {"belt": ["belt"], "load": ["belt"]}, {"hazards": ["tear"]}])
def test_wrong_class_names_are_refused(roles):
    with pytest.raises(InputError, match="profile"):
        Belt(CLASSES, **roles)
