import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from physiostat.errors import InputError
from physiostat.stats import roc

FIRST = np.array([1, 2, 2, 3, 4, 5, 5, 6, 7, 8, 9, 9])
SECOND = np.array([2, 1, 4, 3, 3, 7, 2, 8, 5, 5, 6, 9])
OUTCOME = np.array([0, 0, 1, 0, 0, 1, 0, 1, 0, 1, 1, 1])
sides = st.lists(st.integers(0, 8), min_size=2, max_size=25)


def joined(cases, controls):
    return np.array(cases + controls, float), np.arange(len(cases + controls)) < len(cases)


def test_delong_matches_proc_with_ties():
    # a <- roc(y, s, direction="<"); c(auc(a), var(a), ci.auc(a)); roc.test(a, b)$p.value
    assert roc.delong(FIRST, OUTCOME) == pytest.approx((0.80555555556, 0.01913580247))
    interval = roc.auc_interval(FIRST, OUTCOME)
    assert (interval.low, interval.high) == pytest.approx((0.53442939085, 1))
    assert roc.compare_aucs(FIRST, SECOND, OUTCOME).p_value == pytest.approx(0.1542001779)
    # coords(a, "best") ties at 4.5, 5.5 and 7.5
    assert roc.youden_threshold(FIRST, OUTCOME) == 4.5


@pytest.mark.parametrize(("kappa", "cases"), [(1, 16.6191992), (4, 10.89814883)])
def test_sample_size_matches_proc(kappa, cases):
    # power.roc.test(auc=0.8, power=0.9, kappa=kappa)$ncases
    assert roc.cases_for_auc(0.8, 0.9, 0.05, kappa) == pytest.approx(cases)


@given(sides, sides)
def test_auc_counts_pairs_and_is_the_area_under_the_curve(cases, controls):
    scores, outcome = joined(cases, controls)
    pairs = (np.sign(np.subtract.outer(cases, controls)).mean() + 1) / 2
    curve = roc.roc_curve(scores, outcome)
    assert roc.auc(scores, outcome) == pytest.approx(pairs)
    assert np.trapezoid(curve.sensitivity, 1 - curve.specificity) == pytest.approx(pairs)
    for threshold, *expected in zip(*vars(curve).values(), strict=True):
        assert roc.sensitivity_specificity(scores, outcome, threshold) == tuple(expected)


@given(sides, sides, st.floats(0.05, 1))
def test_threshold_is_the_highest_with_the_sensitivity(cases, controls, wanted):
    threshold = roc.threshold_for_sensitivity(*joined(cases, controls), wanted)
    assert np.mean(np.array(cases) >= threshold) >= wanted - 1e-9
    assert np.mean(np.array(cases) > threshold) < wanted


@given(sides, sides)
def test_copies_of_a_row_within_a_cluster_add_no_precision(cases, controls):
    scores, outcome = joined(cases, controls)
    copied = roc.delong(scores.repeat(3), outcome.repeat(3), np.arange(scores.size).repeat(3))
    assert copied == pytest.approx(roc.delong(scores, outcome))


def test_clustered_interval_covers_when_patients_hold_both_outcomes():
    rng = np.random.default_rng(0)
    patient, hits = np.arange(50).repeat(4), []
    for _ in range(500):
        outcome = rng.normal(size=50)[patient] + rng.normal(size=200) > 0
        scores = outcome + rng.normal(0, 0.8, 50)[patient] + rng.normal(0, 0.6, 200)
        hits.append(roc.auc_interval(scores, outcome, patient).covers(0.76025))
    assert 0.92 < np.mean(hits) < 0.975


def test_resampled_youden_equals_that_of_the_resample():
    rng = np.random.default_rng(0)
    outcome = np.arange(40) < 15
    scores = (rng.normal(size=40) + outcome).round(1)
    counts = rng.multinomial(40, np.full(40, 1 / 40), 100)
    expected = [roc.youden_threshold(scores.repeat(c), outcome.repeat(c)) for c in counts]
    found = roc.resampled_youden_thresholds(scores, outcome, np.arange(40), np.split(counts, 2))
    assert found == pytest.approx(expected)


def test_grey_zone_leaves_ninety_percent_right_on_each_side():
    controls, cases = list(range(10)), list(range(5, 15))
    assert roc.grey_zone(*joined(cases, controls)) == (6, 8)
    assert math.isnan(roc.grey_zone(*joined([5, 6], [1, 2]))[0])


def test_perfect_separation_keeps_its_uncertainty():
    few, many = (roc.auc_interval(np.arange(2 * n), np.arange(2 * n) >= n) for n in (4, 100))
    assert few.low < 0.7 < 0.97 < many.low < many.high == 1


def test_one_outcome_or_a_missing_score_is_refused():
    with pytest.raises(InputError, match="both outcomes"):
        roc.auc([1, 2], [1, 1])
    with pytest.raises(InputError, match="missing"):
        roc.auc([1, math.nan], [0, 1])
