import numpy as np
import pytest
from scipy import stats

from physiostat.risk.new_site import pool_over_sites


@pytest.mark.parametrize("sites", [3, 8])
def test_with_no_sampling_error_it_is_students_prediction_interval(sites):
    values = np.random.default_rng(0).normal(size=sites)
    found = pool_over_sites(values, np.full(sites, 1e-8), common=False).new_study
    scale = values.std(ddof=1) * np.sqrt(1 + 1 / sites)
    expected = stats.t(sites - 1, values.mean(), scale).interval(0.95)
    assert (found.low, found.high) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("tau", [0.1, 0.25])
def test_it_covers_a_new_site_where_the_spread_is_hard_to_see(tau):
    rng, variances, shares = np.random.default_rng(0), 15 / np.geomspace(10, 1500, 20), []
    for _ in range(150):
        values = rng.normal(0, np.sqrt(variances + tau**2))
        found = pool_over_sites(values, variances, common=False).new_study
        shares.append(np.ptp(stats.norm.cdf([found.low, found.high], scale=tau)))
    assert np.mean(shares) > 0.935
