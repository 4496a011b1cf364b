import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from runtime import UNKNOWN
from runtime.metrics import Confusion, RocCurve, boundary_error, wilson_interval


@given(st.integers(0, 1000), st.integers(2, 12))
def test_confusion_agrees_with_scikit_learn(seed, classes):
    truth, answer = np.random.default_rng(seed).choice([*range(classes), UNKNOWN], (2, 30, 40)).astype(np.uint8)
    confusion, pair = Confusion(classes).add(truth, answer), (truth[truth != UNKNOWN], answer[truth != UNKNOWN])
    assert confusion.iou == pytest.approx(metrics.jaccard_score(*pair, labels=range(classes), average=None))
    assert confusion.pixel_accuracy == pytest.approx(metrics.accuracy_score(*pair))


def test_counts_are_exact_on_a_26_megapixel_photo():
    mask = np.zeros((4161, 6241), np.uint8)
    assert Confusion(2).add(mask, mask).counts[0, 0] == mask.size


@given(st.integers(0, 1000), st.integers(2, 50))
def test_ranking_agrees_with_scikit_learn_on_ties(seed, levels):
    rng = np.random.default_rng(seed)
    scores, faults = rng.integers(levels, size=60), np.arange(60) < rng.integers(1, 59)
    assert RocCurve(scores, faults).auroc == pytest.approx(metrics.roc_auc_score(faults, scores))
    assert RocCurve(scores, faults).average_precision == pytest.approx(metrics.average_precision_score(faults, scores))


@pytest.mark.parametrize(("count", "total"), [(0, 50), (2, 190), (30, 30)])
def test_wilson_interval(count, total):
    assert wilson_interval(count, total) == pytest.approx(
        binomtest(count, total).proportion_ci(method="wilson"), abs=1e-4
    )


def test_boundary_error_is_the_shift_of_a_horizon():
    rows = np.indices((60, 40))[0]
    assert boundary_error((rows > 20).astype(np.uint8), (rows > 30).astype(np.uint8)) == pytest.approx(10, abs=0.6)
