import numpy as np
import pytest
from scipy import stats

from physiostat import fluids
from physiostat.fluids import ventilator_sampler
from physiostat.fluids.ventilator_data import arrange
from physiostat.fluids.ventilator_sampler import Posterior


@pytest.fixture(scope="module")
def small():
    """With gaps and repeats."""
    data = fluids.simulate_ventilator(patients=4).data.sample(90, with_replacement=True, seed=0)
    study = arrange(data, None, None)
    posterior = Posterior(study)
    return study, posterior, np.random.default_rng(0).normal(size=(4, posterior.dimensions))


def slopes(function, z, step):
    """By central differences; the last axis is the coordinate of `z`."""
    shifts = step * np.eye(z.shape[1])
    return np.stack([function(z + e) - function(z - e) for e in shifts], axis=-1) / (2 * step)


def test_the_potential_is_the_papers_posterior_with_the_right_jacobian(small):
    study, posterior, z = small
    x, is_intercept = study.design[study.cell], study.terms.is_intercept
    gaps = (
        posterior.potential(z, True)[0]
        + np.linalg.slogdet(slopes(posterior.parameters, z, 1e-5))[1]
    )
    for chain, at in enumerate(posterior.parameters(z)):
        beta, gamma, alpha, tau = np.split(at, [x.shape[1], 2 * x.shape[1], -1])
        mean, scale = np.exp(x @ beta + alpha[study.patient]), np.exp(x @ gamma)
        terms = [
            stats.t.logpdf(study.ppv_pct, 4, mean, scale),
            stats.norm.logpdf(beta[is_intercept], 2.3, 1),
            stats.norm.logpdf(beta[~is_intercept], 0, 2),
            stats.norm.logpdf(gamma, 0, 1.5),
            stats.norm.logpdf(alpha, 0, tau),
            stats.halfnorm.logpdf(tau, scale=1.5),
        ]
        gaps[chain] += sum(map(np.sum, terms))
    assert np.ptp(gaps) < 0.002


def test_sparse_products_change_nothing(small, monkeypatch):
    study, dense, z = small
    monkeypatch.setattr(ventilator_sampler, "_SPARSE_OVERHEAD", -np.inf)
    for found, expected in zip(
        Posterior(study).potential(z, True), dense.potential(z, True), strict=True
    ):
        assert found == pytest.approx(expected, abs=1e-4)


def test_the_gradient_is_the_potentials(small):
    _, posterior, z = small
    expected = slopes(lambda at: posterior.potential(at, True)[0], z, 0.02)
    assert posterior.potential(z, False)[1] == pytest.approx(expected, abs=0.01)
