import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal, stats

from physiostat import fluids
from physiostat.fluids import ventilator_sampler as sampler
from physiostat.fluids.ventilator_data import arrange


def test_the_potential_is_the_papers_posterior_with_the_right_jacobian():
    study = arrange(fluids.simulate_ventilator(patients=4).data, None, None)
    problem = sampler.prepare(study)

    def flat(z):
        at = sampler.to_parameters(problem, z, jnp)[0]
        return jnp.concatenate([at.log_mean, at.log_scale, at.patient, at.patient_sd[None]])

    jacobian = jax.jit(jax.jacfwd(flat))
    potential = jax.jit(lambda z: sampler.potential(problem, z))
    x, is_intercept, gaps = study.design[study.cell], study.terms.is_intercept, []
    for z in np.random.default_rng(0).normal(size=(5, 33)):
        beta, gamma, alpha, tau = vars(sampler.to_parameters(problem, z)[0]).values()
        mean, scale = np.exp(x @ beta + alpha[study.patient]), np.exp(x @ gamma)
        terms = [
            stats.t.logpdf(study.ppv_pct, 4, mean, scale),
            stats.norm.logpdf(beta[is_intercept], 2.3, 1),
            stats.norm.logpdf(beta[~is_intercept], 0, 2),
            stats.norm.logpdf(gamma, 0, 1.5),
            stats.norm.logpdf(alpha, 0, tau),
            stats.halfnorm.logpdf(tau, scale=1.5),
            np.linalg.slogdet(np.asarray(jacobian(z), float))[1],
        ]
        gaps.append(sum(map(np.sum, terms)) + float(potential(z)))
    assert np.ptp(gaps) < 0.002


def test_diagnostics_see_autocorrelation_and_chains_that_differ():
    noise = np.random.default_rng(0).normal(size=(4, 5000, 1))
    rhat, ess = sampler.mixing(signal.lfilter([1], [1, -0.8], noise, axis=1))
    assert rhat < 1.01
    assert ess == pytest.approx(20_000 * 0.2 / 1.8, rel=0.15)
    odd_one = np.array([0, 0, 0, 1])[:, None, None]
    assert sampler.mixing(noise + odd_one)[0] > 1.05
    assert sampler.mixing(noise * (1 + 2 * odd_one))[0] > 1.05
