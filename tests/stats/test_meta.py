import math

import numpy as np
import pytest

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


def test_matches_the_published_metafor_fit_of_the_bcg_trials():
    # rma(measure = "RR", ai = tpos, bi = tneg, ci = cpos, di = cneg, data = dat.bcg, test = "knha")
    a, b, c, d = BCG
    pooled = pool(np.log(a / (a + b) / (c / (c + d))), 1 / a - 1 / (a + b) + 1 / c - 1 / (c + d))
    assert pooled.tau**2 == pytest.approx(0.3132, abs=1e-4)
    found = pooled.mean.estimate, pooled.mean.low, pooled.mean.high
    assert found == pytest.approx((-0.7145, -1.1084, -0.3206), abs=1e-4)


def test_intervals_cover_the_mean_and_a_new_study():
    rng, variances, hits = np.random.default_rng(0), np.geomspace(0.01, 0.1, 8), []
    for _ in range(400):
        pooled = pool(rng.normal(0, np.sqrt(variances + 0.3**2)), variances)
        hits.append([pooled.mean.covers(0), pooled.new_study.covers(rng.normal(0, 0.3))])
    of_mean, of_new = np.mean(hits, axis=0)
    assert 0.92 < of_mean < 0.99
    assert 0.88 < of_new < 0.99


def test_one_study_or_none():
    pooled = pool(np.array([1.0, np.nan]), np.array([0.04, 0.04]))
    assert (pooled.mean.estimate, pooled.mean.high) == pytest.approx((1, 1.392), abs=1e-3)
    assert math.isnan(pooled.new_study.low)
    assert math.isnan(pool(np.array([]), np.array([])).mean.estimate)
