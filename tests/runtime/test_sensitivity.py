import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime.region import Region
from runtime.sensitivity.optics import Optics, contrast, measure_optics
from runtime.sensitivity.pieces import KINDS, PIECES, BeltPainter, Piece
from runtime.sensitivity.threshold import choose_threshold, essential_limit, quiet_threshold
from runtime.sensitivity.trial import piece_score
from train.simulation.belt import REGION, belt_frames

GREY = np.full((300, 300, 3), 100, np.uint8)
NORMAL = 1 + 0.05 * np.random.default_rng(0).gumbel(size=200)


@pytest.mark.parametrize(("count", "rate"), [(8, 0.01), (150, 0.01), (480, 1e-4), (5000, 0.01), (40, 0.3)])
def test_the_threshold_holds_its_rate_on_gumbel_scores(count, rate):
    rng = np.random.default_rng(0)
    rates = [-np.expm1(-np.exp(-(quiet_threshold(10 + rng.gumbel(size=count), rate) - 10))) for _ in range(400)]
    # Eight scores say little about a tail, and the rule allows for that by erring towards fewer false alarms.
    assert rate / (3 if count < 10 else 2.5) < np.mean(rates) < rate * 1.5


def test_a_few_objects_in_the_normal_data_do_not_set_the_threshold():
    assert quiet_threshold(np.r_[NORMAL, [8.0] * 12], 1e-5) == pytest.approx(quiet_threshold(NORMAL, 1e-5), rel=0.02)


@given(st.lists(st.floats(0.5, 20), min_size=len(PIECES), max_size=len(PIECES)), st.floats(1e-9, 0.5), st.booleans())
def test_no_rate_lifts_the_threshold_above_the_essential_pieces(values, rate, real_time):
    levels = dict(zip(PIECES, values, strict=True))
    assert choose_threshold(levels, NORMAL, rate, real_time) <= essential_limit(levels)


@pytest.mark.parametrize(("nut", "bounds"), [(1.2, True), (0.9, False), (5, False)])
def test_a_small_piece_bounds_the_threshold_unless_it_is_lost_among_normal_frames(nut, bounds):
    levels = dict.fromkeys(PIECES, 6.0) | {Piece("nut", tone): nut for tone in ("dark", "bright")}
    assert choose_threshold(levels, NORMAL, 1e-5, False) == (nut if bounds else quiet_threshold(NORMAL, 1e-5))
    assert choose_threshold(levels, NORMAL, 1e-5, True) == quiet_threshold(NORMAL, 1e-3 if bounds else 1e-5)


@pytest.mark.parametrize("piece", PIECES, ids=str)
def test_a_piece_has_its_size_and_tone(piece):
    marked, mask = BeltPainter(Region(), 300, 300).draw(GREY, piece, np.random.default_rng(1))
    longest = max(cv2.minAreaRect(cv2.findNonZero(mask.view(np.uint8)))[1])
    assert longest == pytest.approx(300 * KINDS[piece.kind].length, rel=0.25, abs=2)
    low, high = {"dark": (0, 85), "bright": (120, 255), "grey": (60, 145)}[piece.tone]
    assert low < marked[mask].mean() < high
    assert (GREY == 100).all()


@pytest.mark.parametrize(
    ("corners", "sideways"), [([[0, 0.2], [1, 0.2], [1, 0.8], [0, 0.8]], True), (REGION, False), ((), False)]
)
def test_a_rip_runs_along_the_belt(corners, sideways):
    mask = BeltPainter(Region(corners), 300, 300).draw(GREY, Piece("rip", "dark"), np.random.default_rng(0))[1]
    *_, width, height = cv2.boundingRect(mask.view(np.uint8))
    assert (width > height) == sideways


def test_an_alarm_elsewhere_is_no_catch():
    heat, mask = np.ones((8, 8), np.float32), np.zeros((64, 64), bool)
    heat[7, 7], heat[1, 1], mask[2, 2] = 9, 3, True
    assert piece_score(heat, mask) == 3


def test_blur_and_fog_are_measured_and_reach_the_piece():
    frame = next(belt_frames(0, 1280, 720))
    assert measure_optics(frame, contrast(frame)) == pytest.approx((0, 1), abs=0.001)
    assert measure_optics(cv2.GaussianBlur(frame, (0, 0), 6)).blur * 1280 == pytest.approx(6, abs=1.5)
    fog = cv2.convertScaleAbs(frame, alpha=0.3, beta=0.7 * frame.mean())
    assert measure_optics(fog, contrast(frame)).transmission == pytest.approx(0.3, abs=0.05)
    painter, nut = BeltPainter(Region(), 300, 300), Piece("nut", "bright")
    clear, blurred, foggy = (
        painter.draw(GREY, nut, np.random.default_rng(0), optics)[0].max() - 100
        for optics in (Optics(), Optics(blur=0.02), Optics(transmission=0.3))
    )
    assert max(blurred, foggy) < clear / 2


def test_a_lost_nut_does_not_cost_the_bolt_and_a_lost_bolt_does_not_make_every_frame_alarm():
    def threshold(bolt):
        own = {"nut": 0.8, "bolt": bolt}
        return choose_threshold({piece: own.get(piece.kind, 6.0) for piece in PIECES}, NORMAL, 1e-5, True)

    assert threshold(1.5) == 1.5 < quiet_threshold(NORMAL, 1e-5) == threshold(0.9)
