import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_triangular
from scipy.stats import multivariate_normal

from physiostat.stats.marginal import CrossProducts, solve_penalised
from physiostat.stats.nested import Fold, NestedData, NestedLikelihood, SharedSettings

STARTS, GROUP_STARTS = np.array([0, 12, 13, 30, 41, 50, 64]), np.array([0, 2, 3, 6])
SERIES = np.repeat(np.arange(6), np.diff(STARTS))
GROUP = np.repeat(np.arange(3), np.diff(GROUP_STARTS))[SERIES]
SCALES = np.array([0.5, 0.8, 0.3, 0.6, 0.4, 0.7])


def example(seed=0):
    rng = np.random.default_rng(seed)
    columns = np.column_stack([np.ones(64), rng.normal(size=(64, 3))])
    data = NestedData(
        columns, rng.normal(size=(6, 2)), rng.integers(0, 9, 64) / 1, STARTS, GROUP_STARTS
    )
    return data, np.column_stack([columns[:, :-1], data.constants[SERIES]]), columns[:, -1]


def within_series(data, scales):
    times = np.cumsum(data.gaps)
    drift = (SERIES[:, None] == SERIES) * np.exp(-(scales[2] ** 2) * abs(times[:, None] - times))
    return scales[0] ** 2 * np.eye(64) + scales[1] ** 2 * drift


def effect_columns(x, scales):
    """Those of u, b and a, and their prior variances."""
    groups = np.eye(3)[GROUP]
    variances = np.repeat([scales[5], scales[4], scales[3]], [3, 3, 6]) ** 2
    return np.hstack([groups, groups * x[:, 1:2], np.eye(6)[SERIES]]), variances


def dense_covariance(data, x, scales):
    z, variances = effect_columns(x, scales)
    return 10 * x @ x.T + z * variances @ z.T + within_series(data, scales)


def plain_fit(data, x, y, scales):
    z, variances = effect_columns(x, scales)
    root = np.linalg.cholesky(within_series(data, scales))
    white = solve_triangular(root, np.column_stack([x, z, y]), lower=True)
    cross = CrossProducts.of(white[:, :-1], white[:, -1], 2 * np.log(np.diag(root)).sum())
    precisions = 1 / np.r_[np.full(5, 10.0), variances]
    return solve_penalised(cross, np.diag(precisions)), np.log(precisions).sum()


@given(st.integers(0, 999), st.booleans())
def test_likelihood_equals_the_dense_one(seed, group_level):
    data, x, y = example(seed)
    scales = np.exp(np.random.default_rng(seed).uniform(-3, 1, 6)) * [1, 1, 1, 1, 1, group_level]
    found = NestedLikelihood(data, 0.1).solve(scales[None, : 5 + group_level]).log_likelihood[0]
    assert found == pytest.approx(
        multivariate_normal(cov=dense_covariance(data, x, scales)).logpdf(y), rel=1e-8
    )


def test_agrees_with_the_plain_penalised_solver():
    data, x, y = example()
    plain, log_det_penalty = plain_fit(data, x, y, SCALES)
    fast = NestedLikelihood(data, 0.1).solve(SCALES[None])
    (mean,), (root,) = fast.coefficients()
    assert fast.log_likelihood[0] == pytest.approx(plain.log_marginal(log_det_penalty, 0, scale=1))
    assert mean == pytest.approx(plain.coef[:5])
    assert root @ root.T == pytest.approx(plain.inverse[:5, :5])


def test_effects_are_drawn_from_their_joint_posterior():
    data, x, y = example()
    plain, rng = plain_fit(data, x, y, SCALES)[0], np.random.default_rng(1)
    beta = plain.draws(20_000, rng)[:, :5]
    effects = NestedLikelihood(data, 0.1).draw_effects(np.tile(SCALES, (len(beta), 1)), beta, rng)
    standard = (np.hstack([beta, *effects]) - plain.coef) @ plain.factor
    assert standard.mean(axis=0) == pytest.approx(0, abs=0.03)
    assert np.cov(standard.T) == pytest.approx(np.eye(17), abs=0.04)


@pytest.mark.parametrize("left_out", range(3))
def test_a_fold_equals_the_other_groups_in_the_new_basis(left_out):
    data, x, y = example()
    basis = np.eye(6)
    basis[0, 1:] = [0.4, -0.2, 0.1, 0.3, -0.5]
    moved, kept = np.column_stack([x, y]) @ basis, left_out != GROUP
    covariance = dense_covariance(data, moved[:, :-1], SCALES)[np.ix_(kept, kept)]
    found = NestedLikelihood(data, 0.1).solve(SCALES[None], Fold(left_out, basis)).log_likelihood[0]
    assert found == pytest.approx(multivariate_normal(cov=covariance).logpdf(moved[kept, -1]))


@pytest.mark.parametrize("left_out", range(3))
def test_subtracting_a_group_equals_leaving_it_out(left_out):
    likelihood, basis = NestedLikelihood(example()[0], 0.1), np.eye(6)
    basis[0, 1:] = [0.017, -0.2, 0.1, 0.3, -0.5]
    settings = SCALES * np.exp(np.random.default_rng(0).normal(0, 0.2, (20, 6)))
    scales, found = SharedSettings(likelihood, settings).solve(Fold(left_out, basis))
    expected = likelihood.solve(scales, Fold(left_out, basis))
    assert found.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-4)
    assert found.factor == pytest.approx(expected.factor, abs=1e-4)


def test_interpolation_follows_the_exact_likelihood_across_tiles():
    likelihood = NestedLikelihood(example()[0], 0.1)
    scales = SCALES * np.exp(np.random.default_rng(0).normal(0, 0.4, (600, 6)))
    exact = likelihood.solve(scales).log_likelihood
    likelihood.interpolate_around(SCALES)
    assert likelihood.solve(scales).log_likelihood == pytest.approx(exact, abs=1e-4)
