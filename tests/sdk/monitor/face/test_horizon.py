import cv2
import numpy as np
import pytest

from runtime import UNKNOWN, InputError
from sdk.monitor.config import CalibrationConfig, FaceConfig
from sdk.monitor.face.calibration import FaceCalibration
from sdk.monitor.horizon import COLUMNS, Seam
from sdk.monitor.steering import Machine, Steering
from train.simulation.face import CLASSES, simulate_face

COAL, ROCK, SHADOW = range(3)
SEAM = Seam(CLASSES)
POINTS = [(0, 0, 0, 4000), (800, 0, 8000, 4000), (800, 400, 8000, 0), (0, 400, 0, 0)]


def seam(roof=100):
    mask = np.full((400, 800), ROCK, np.uint8)
    mask[roof:300] = COAL
    return mask


def test_simulated_faces():
    for seed in range(10):
        face = simulate_face(np.random.default_rng(seed))
        horizon = SEAM.horizon(face.mask)
        for found, truth in ((horizon.roof, face.roof), (horizon.floor, face.floor)):
            assert np.nanmean(np.abs(found - truth[2::4])) < 0.005


@pytest.mark.parametrize("wire", [COAL, ROCK, SHADOW])
def test_bands_and_mesh_do_not_move_the_boundary(wire):
    mask = seam()
    mask[112:128], mask[270:285] = ROCK, ROCK
    for offset in range(-400, 800, 60):
        cv2.line(mask, (offset, 0), (offset + 150, 400), (wire,), 2)
        cv2.line(mask, (0, offset), (800, offset + 30), (wire,), 2)
    horizon = SEAM.horizon(mask)
    # A wire that is taken for coal and lies along the boundary joins the seam, and adds its own width there.
    most = 0.02 if wire == COAL else 0.015
    assert np.nanmax(np.abs(horizon.roof - 0.25)) < most
    assert np.nanmax(np.abs(horizon.floor - 0.75)) < most
    assert np.isnan(horizon.roof).mean() < 0.35


def test_shadow_hides_the_roof_even_above_a_dirt_band():
    mask = seam()
    mask[150:165], mask[60:150, :400] = ROCK, SHADOW
    horizon = SEAM.horizon(mask)
    assert np.isnan(horizon.roof[: COLUMNS // 2]).all()
    assert not horizon.roof_confidence[: COLUMNS // 2].any()
    assert horizon.roof[COLUMNS // 2 + 3 :] == pytest.approx(0.25, abs=0.005)
    assert horizon.floor == pytest.approx(0.75, abs=0.005)


@pytest.mark.parametrize("value", [COAL, ROCK, SHADOW, UNKNOWN])
def test_no_boundary_in_view_is_unknown(value):
    assert np.isnan(SEAM.horizon(np.full((40, 40), value, np.uint8)).roof).all()


def test_the_binary_image_is_0_only_for_coal():
    binary, valid = SEAM.binary_image(np.array([[COAL, ROCK, SHADOW, UNKNOWN]], np.uint8))
    assert (binary.tolist(), valid.tolist()) == ([[0, 255, 255, 255]], [[255, 255, 0, 0]])
    with pytest.raises(InputError, match=r"face\.rock"):
        Seam(["coal", "gangue"])


def test_calibration_with_perspective_and_distortion():
    world = np.array([[x, y, 0] for x in (-2000, 0, 2000) for y in (-1000, 0, 1000)] + [[700, 400, 0]], float)
    matrix, distortion = np.array([[600, 0, 400], [0, 600, 200], [0, 0, 1.0]]), (-0.15, 0.02, 0, 0, 0)
    pixels = cv2.projectPoints(world, np.array([3.0, 0, 0.1]), np.array([0, 0, 4000.0]), matrix, np.array(distortion))[
        0
    ][:, 0]
    points = np.c_[pixels, world[:, :2]][:-1].tolist()
    config = CalibrationConfig(size=(800, 400), points=points, lens=(600, 600, 400, 200), distortion=distortion)
    assert FaceCalibration(config).millimetres(pixels[-1:] / (800, 400))[0] == pytest.approx((700, 400), abs=2)


@pytest.mark.parametrize(
    "points",
    [
        [(x, 0, x, 0) for x in range(4)],
        [*POINTS, (400, 200, 4000, 3000)],
        [(0, 0, 0, 4000), (800, 0, 8000, 0), (800, 400, 8000, 4000), (0, 400, 0, 0)],
        [(x, y, x, y) for x, y, *_ in POINTS],
    ],
)
def test_bad_calibration_points_are_refused(points):
    with pytest.raises(InputError, match="points"):
        FaceCalibration(CalibrationConfig(size=(800, 400), points=points))


def steering(**calibration):
    drum = {"min_mm": 2000, "max_mm": 3100, "below_roof_mm": 100, "max_rate_mm_s": 50}
    return Steering(FaceConfig(calibration={"size": (800, 400), "points": POINTS, **calibration}, drum=drum))


def test_the_drum_keeps_to_its_rate_and_range_and_smoothing_resets_on_reversal():
    steer, forward = steering(), Machine(position_mm=1500, direction=1)
    first = steer.update(0, SEAM.horizon(seam()), forward)
    assert (first.roof, first.thickness, first.drum_mm) == pytest.approx((3000, 2000, 2900), abs=16)
    assert (first.position_mm, first.rock_share) == (1500, pytest.approx(0.5, abs=0.01))
    high = SEAM.horizon(seam(roof=50))
    assert steer.update(0.04, high, forward).roof < 3100
    steer.update(0.08, high, Machine(direction=0))
    assert steer.update(0.12, high, Machine(direction=-1)).roof == pytest.approx(3500, abs=16)
    drums = [steer.update(0.12 + 0.04 * step, high).drum_mm for step in range(1, 150)]
    assert (np.diff(drums).max(), drums[-1]) == pytest.approx((2, 3100))
    assert np.isnan(steer.update(6.2, SEAM.horizon(seam() * 0 + SHADOW)).drum_mm)


def test_a_moving_camera_needs_its_height():
    steer, horizon = steering(camera_moves=True), SEAM.horizon(seam())
    assert np.isnan(steer.update(0, horizon).roof)
    assert steer.update(0.04, horizon, Machine(camera_height_mm=500)).roof == pytest.approx(3500, abs=16)


def test_a_roof_of_low_confidence_gives_no_advice():
    mask = seam()
    mask[:, 260:] = SHADOW
    advice = steering().update(0, SEAM.horizon(mask))
    assert np.isnan([advice.roof, advice.drum_mm]).all()
