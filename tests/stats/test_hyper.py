import numpy as np
import pytest
from scipy import stats

from physiostat.stats import hyper

# Piled up at zero, skewed, and narrow.
MARGINS = [stats.halfnorm(scale=0.2), stats.gamma(3, scale=0.1), stats.lognorm(0.01, scale=5)]


def log_density(points):
    return sum(margin.logpdf(column) for margin, column in zip(MARGINS, points.T, strict=True))


def test_mode_and_curvature_of_a_correlated_density():
    normal = stats.multivariate_normal([1.0, -2.0], [[0.04, 0.018], [0.018, 0.01]])
    mode = hyper.find_mode(lambda points: normal.logpdf(np.log(points)), np.array([0.01, 9.0]))
    assert mode.converged
    assert np.log(mode.point) == pytest.approx(normal.mean)
    assert mode.log_covariance == pytest.approx(normal.cov, rel=1e-4)


def test_a_density_with_no_maximum_is_reported():
    assert not hyper.find_mode(lambda points: np.log(points).sum(axis=1), np.ones(2)).converged


def test_marginals_of_known_densities():
    def density(points):
        return log_density(points) + hyper.root_jacobian(points)

    points = hyper.integrate(density, hyper.find_mode(density, np.ones(3)), 4000)
    mean, covariance = points.moments()
    for axis, margin in enumerate(MARGINS):
        found, sd = points.marginal(axis), margin.std()
        expected = margin.ppf([0.5, 0.025, 0.975])
        assert [found.estimate, found.low, found.high] == pytest.approx(expected, abs=0.06 * sd)
        assert mean[axis] == pytest.approx(margin.mean(), abs=0.01 * sd)
        assert covariance[axis, axis] ** 0.5 == pytest.approx(sd, rel=0.02)


def test_thinning_keeps_the_distribution():
    draws = np.random.default_rng(0).normal(0, 2, (20_000, 1))
    thin = hyper.WeightedPoints.of(draws, -3 * draws[:, 0] ** 2 / 8).thinned(4000)
    assert len(thin.points) <= 4000
    assert np.r_[thin.moments()[0], thin.moments()[1][0]] == pytest.approx([0, 1], abs=0.06)


def test_mixture_quantiles_invert_its_distribution():
    weights, means, sds = np.array([0.3, 0.7]), np.array([[0.0], [4.0]]), np.array([[2.0], [0.5]])
    (found,) = hyper.mixture_marginals(weights, means, sds)
    reached = weights @ stats.norm.cdf([found.low, found.estimate, found.high], means, sds)
    assert reached == pytest.approx([0.025, 0.5, 0.975], abs=1e-5)
