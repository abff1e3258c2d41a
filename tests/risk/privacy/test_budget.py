import numpy as np
import pytest
from prv_accountant import GaussianMechanism, PRVAccountant
from scipy import stats

from physiostat.risk.privacy import budget


def test_the_accountant_gives_the_known_epsilon():
    # Google's dp-accounting gives 5.02 too.
    assert budget.training_epsilon(256 / 3922, 2, 1000, 1e-5) == pytest.approx(5.02, abs=0.005)


@pytest.mark.parametrize("epsilon", [0.1, 3, 10])
def test_the_closed_form_agrees_with_numerical_composition(epsilon):
    mu = budget.affordable_mu(epsilon, 1e-6)
    accountant = PRVAccountant([GaussianMechanism(5 / mu)], 0.01, 1e-9, [25])
    assert accountant.compute_epsilon(1e-6, [25])[1] == pytest.approx(epsilon, abs=0.002)


@pytest.mark.parametrize("epsilon", [0.1, 10])
def test_training_and_its_counts_together_stay_within_the_budget(epsilon):
    mu = 0.6 * budget.affordable_mu(epsilon, 1e-6)
    noise = budget.affordable_noise(1 / 16, 1000, epsilon, 1e-6, mu)
    spent = budget.training_epsilon(1 / 16, noise, 1000, 1e-6, mu, epsilon / 50)
    assert 0.9 * epsilon < spent < epsilon
    assert budget.training_epsilon(1 / 16, noise, 1000, 1e-6, 0, epsilon / 50) < 0.9 * spent


def test_noise_is_standard_normal(secret):
    assert stats.kstest(secret.normal(100_000), "norm").pvalue > 0.01


def test_the_default_noise_does_not_repeat():
    assert not np.isin(budget.Secret().normal(10), budget.Secret().normal(10)).any()
