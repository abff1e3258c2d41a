import numpy as np
import pytest
from scipy.stats import multivariate_normal

from physiostat.stats.marginal import CrossProducts, solve_penalised

rng = np.random.default_rng(0)
X, Y, PENALTY = rng.normal(size=(20, 4)), rng.normal(size=20), np.diag([0.5, 1, 2, 4])


def test_the_marginal_likelihood_is_that_of_the_dense_normal():
    dense = multivariate_normal(cov=1.7 * (np.eye(20) + X @ np.linalg.inv(PENALTY) @ X.T))
    fit = solve_penalised(CrossProducts.of(X, Y), PENALTY)
    assert fit.log_marginal(np.log(4.0), 0, scale=1.7) == pytest.approx(dense.logpdf(Y))


def test_leaving_rows_out_is_a_subtraction():
    rest = CrossProducts.of(X, Y) - CrossProducts.of(X[:5], Y[:5])
    assert solve_penalised(rest).coef == pytest.approx(np.linalg.lstsq(X[5:], Y[5:])[0])


def test_draws_have_the_posterior_covariance():
    fit = solve_penalised(CrossProducts.of(X, Y), PENALTY)
    spread = np.cov(fit.draws(50_000, np.random.default_rng(1), scale=2).T)
    assert spread == pytest.approx(2 * np.linalg.inv(X.T @ X + PENALTY), abs=0.003)
