import numpy as np
import pytest
from scipy import stats

from physiostat.stats.resampling import bootstrap_counts, ratio_interval


def test_blocks_hold_every_resample_and_draw_units_evenly():
    blocks = list(bootstrap_counts(10, 2500, np.random.default_rng(0), width=1000))
    counts = np.concatenate(blocks)
    assert [len(block) for block in blocks] == [1000, 1000, 500]
    assert (counts.sum(1) == 10).all()
    assert np.allclose(counts.mean(0), 1, atol=0.07)


def test_a_mean_of_normal_values_gets_about_students_interval():
    rng = np.random.default_rng(1)
    values = rng.normal(size=200)
    found = ratio_interval(values, np.ones(200), "linear", 4000, rng)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval(), abs=0.01
    )


@pytest.mark.parametrize("scale", ["log", "logit"])
def test_intervals_cover_a_skewed_ratio_of_twelve_uneven_units(scale):
    rng, covered = np.random.default_rng(2), []
    for _ in range(600):
        counts = rng.integers(100, 1000, 12)
        found = ratio_interval(counts * rng.beta(0.7, 6.3, 12), counts, scale, 400, rng)
        covered.append(found.covers(0.1))
    assert 0.93 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize("share", [0.0, 1.0])
def test_a_share_at_its_bound_gets_no_interval(share):
    found = ratio_interval(
        np.full(8, 5 * share), np.full(8, 5), "logit", 100, np.random.default_rng(0)
    )
    assert found.estimate == share
    assert np.isnan([found.low, found.high]).all()
