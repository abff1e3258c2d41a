import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from physiostat.stats.kalman import forecast, whitened_products


@given(st.integers(0, 999), st.floats(-6, 9), st.floats(-8, 2))
def test_products_equal_the_dense_ones(seed, log_ratio, log_rate):
    rng = np.random.default_rng(seed)
    columns, gaps = rng.normal(size=(40, 3)), rng.choice([0.0, 1.0, 3.5, 700.0], 40)
    starts, times = np.array([0, 1, 22, 40]), np.cumsum(gaps)
    ratios, rates = np.exp([log_ratio, 0.0]), np.exp([log_rate, -3.0])
    products = whitened_products(columns, gaps, starts, ratios, rates)
    for setting, (ratio, rate) in enumerate(zip(ratios, rates, strict=True)):
        for series, rows in enumerate(np.split(np.arange(40), starts[1:-1])):
            v = np.eye(len(rows)) + ratio * np.exp(-rate * abs(times[rows, None] - times[rows]))
            gram = columns[rows].T @ np.linalg.solve(v, columns[rows])
            expected = [*gram[np.triu_indices(3)], np.linalg.slogdet(v)[1]]
            assert products[setting, series] == pytest.approx(expected, rel=1e-7, abs=1e-8)


def test_forecasts_equal_gaussian_conditioning_on_earlier_rows():
    rng = np.random.default_rng(0)
    times, x, y = np.cumsum(rng.uniform(0, 5, 30)), rng.normal(size=(30, 2)), rng.normal(size=30)
    y[rng.random(30) < 0.4] = np.nan
    prior_mean, prior = np.array([0.5, -1.0, 0.0]), np.diag([2.0, 0.3, 0.7])
    decays = np.exp(-0.1 * np.diff(times, prepend=times[0]))
    design = np.column_stack([x, np.ones(30)])
    means, variances = forecast(prior_mean.copy(), prior.copy(), design, y, decays, 0.7, 0.2)
    centre = design @ prior_mean
    joint = (
        x @ prior[:2, :2] @ x.T
        + 0.7 * np.exp(-0.1 * abs(times[:, None] - times))
        + 0.2 * np.eye(30)
    )
    for row in range(30):
        seen = np.flatnonzero(~np.isnan(y[:row]))
        weights = np.linalg.solve(joint[np.ix_(seen, seen)], joint[seen, row])
        assert means[row] == pytest.approx(centre[row] + weights @ (y - centre)[seen])
        assert variances[row] == pytest.approx(joint[row, row] - weights @ joint[seen, row])
