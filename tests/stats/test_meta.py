import math

import numpy as np
import pytest
from scipy import stats

from physiostat.stats.meta import pool

# The 13 BCG trials (Colditz et al. 1994): cases and non-cases, vaccinated and then not.
BCG = np.array(
    [
        [4, 6, 3, 62, 33, 180, 8, 505, 29, 17, 186, 5, 27],
        [119, 300, 228, 13536, 5036, 1361, 2537, 87886, 7470, 1699, 50448, 2493, 16886],
        [11, 29, 11, 248, 47, 372, 10, 499, 45, 65, 141, 3, 29],
        [128, 274, 209, 12619, 5761, 1079, 619, 87892, 7232, 1600, 27197, 2338, 17825],
    ]
)


# metafor 4.8.0, on the rows `trials` of metadat::dat.bcg, which equals the table above:
# fit <- rma(measure = "RR", ai = tpos, bi = tneg, ci = cpos, di = cneg, data = dat.bcg[trials, ],
#            test = "adhoc", control = list(threshold = 1e-10, maxiter = 1000))
# with(predict(fit), c(fit$tau2, pred, ci.lb, ci.ub))
@pytest.mark.parametrize(
    ("trials", "expected"),
    [
        (range(1, 14), (0.3132433, -0.7145323, -1.1084437, -0.3206210)),
        # Here Hartung and Knapp's own interval would be narrower than the model's.
        (
            (1, 2, 3, 4, 6, 7, 10),
            (0.0894833, -1.2330392, -1.6365569, -0.8295215),
        ),
    ],
)
def test_matches_metafor_on_the_bcg_trials(trials, expected):
    a, b, c, d = BCG[:, np.array(trials) - 1]
    pooled = pool(np.log(a / (a + b) / (c / (c + d))), 1 / a - 1 / (a + b) + 1 / c - 1 / (c + d))
    mean = pooled.mean
    found = pooled.tau**2, mean.estimate, mean.low, mean.high
    assert found == pytest.approx(expected, abs=1e-6)


def test_intervals_cover_the_mean_and_a_new_study():
    rng, variances, hits = np.random.default_rng(0), np.geomspace(0.01, 0.1, 8), []
    for _ in range(400):
        pooled = pool(rng.normal(0, np.sqrt(variances + 0.3**2)), variances)
        hits.append([pooled.mean.covers(0), pooled.new_study.covers(rng.normal(0, 0.3))])
    of_mean, of_new = np.mean(hits, axis=0)
    assert 0.92 < of_mean < 0.99
    assert 0.92 < of_new < 0.99


@pytest.mark.parametrize("studies", [3, 8])
def test_with_no_sampling_error_a_new_study_has_students_interval(studies):
    values = np.random.default_rng(0).normal(size=studies)
    found = pool(values, np.full(studies, 1e-8)).new_study
    scale = values.std(ddof=1) * np.sqrt(1 + 1 / studies)
    expected = stats.t(studies - 1, values.mean(), scale).interval(0.95)
    assert (found.low, found.high) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("tau", [0.1, 0.25])
def test_it_covers_a_new_study_where_the_spread_is_hard_to_see(tau):
    rng, variances, shares = np.random.default_rng(0), 15 / np.geomspace(10, 1500, 20), []
    for _ in range(150):
        values = rng.normal(0, np.sqrt(variances + tau**2))
        found = pool(values, variances).new_study
        shares.append(np.ptp(stats.norm.cdf([found.low, found.high], scale=tau)))
    assert np.mean(shares) > 0.935


def test_one_study_or_none():
    pooled = pool(np.array([1.0, np.nan]), np.array([0.04, 0.04]))
    assert (pooled.mean.estimate, pooled.mean.high) == pytest.approx((1, 1.392), abs=1e-3)
    assert math.isnan(pooled.new_study.low)
    assert math.isnan(pool(np.array([]), np.array([])).mean.estimate)
