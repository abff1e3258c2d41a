import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from physiostat.stats.panel import Panel, fit_panel, independent_columns, ratio_quantiles


def panel_of(x, y, sizes):
    """Column 1 carries independent noise."""
    columns = np.column_stack([x, np.zeros(len(y)), y])
    sums = np.add.reduceat(columns, np.cumsum(sizes) - sizes)
    noise = np.full((1, 1), float(len(y)))
    return Panel(columns.T @ columns, noise, sizes, sums, sizes[:, None, None] * 1.0, np.array([1]))


def series(count, rng):
    sizes = rng.integers(3, 9, count)
    owner = np.repeat(np.arange(count), sizes)
    x = np.column_stack([np.ones(len(owner)), rng.normal(size=len(owner))])
    return x, x @ [1, 2] + rng.normal(0, 0.7, count)[owner] + rng.normal(size=len(x)), sizes, owner


def test_equals_the_dense_likelihood():
    x, y, sizes, owner = series(15, np.random.default_rng(0))

    def cost(p):
        cov = np.exp(p[2]) * (np.eye(len(y)) + np.exp(p[3]) * (owner[:, None] == owner))
        return -multivariate_normal.logpdf(y, x @ p[:2], cov)

    dense = minimize(cost, np.zeros(4)).x
    panel = panel_of(x, y, sizes)
    fit = fit_panel(panel, 0)
    np.testing.assert_allclose([*fit.coef, fit.ratio], [*dense[:2], np.exp(dense[3])], rtol=2e-3)
    low, middle, high = ratio_quantiles(panel, fit, np.array([-1.96, 0, 1.96]))
    assert low < middle == pytest.approx(fit.ratio) and middle < high
    at_high = minimize(lambda p: cost([*p, np.log(high)]), dense[:3]).fun
    assert 3.7 < 2 * (at_high - cost(dense)) < 6


def test_known_noise_is_removed():
    rng = np.random.default_rng(1)
    x, y, sizes, _ = series(3000, rng)
    x[:, 1] += rng.normal(0, 0.5, len(x))
    panel = panel_of(x, y, sizes)
    assert fit_panel(panel, 0).coef[1] == pytest.approx(1.6, abs=0.04)
    assert fit_panel(panel, 0.25).coef[1] == pytest.approx(2, abs=0.04)
    assert fit_panel(panel, 9).capped


def test_later_dependent_columns_are_dropped():
    a, b = np.random.default_rng(2).normal(size=(2, 30))
    x = np.column_stack([a, 0 * a, b, a - 2 * b, a * b])
    assert independent_columns(x.T @ x).tolist() == [0, 2, 4]
