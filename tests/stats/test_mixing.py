import numpy as np
import pytest
from scipy import signal

from physiostat.stats.mixing import mixing


@pytest.fixture
def noise():
    return np.random.default_rng(0).normal(size=(4, 5000, 1))


def test_autocorrelation_shrinks_the_sample_as_theory_says(noise):
    rhat, ess = mixing(signal.lfilter([1], [1, -0.8], noise, axis=1))
    assert rhat < 1.01
    assert ess == pytest.approx(20_000 * 0.2 / 1.8, rel=0.15)


def test_a_chain_that_differs_drifts_or_sticks_is_seen(noise):
    odd_one = np.array([0, 0, 0, 1])[:, None, None]
    drift = np.linspace(0, 2, 5000)[:, None]
    for draws in (noise + odd_one, noise * (1 + 2 * odd_one), noise + drift, noise * (1 - odd_one)):
        assert mixing(draws)[0] > 1.05
    assert not mixing(0 * noise)[1] > 100
