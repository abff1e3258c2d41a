from itertools import islice

import numpy as np
import pytest
from scipy import stats

from physiostat.stats import hmc


def test_a_density_far_from_the_guide_is_drawn_exactly():
    def log_gamma(z, with_value):
        """The log of a Gamma(2) variable, moved by 3 and stretched twofold."""
        x = (z - 3) / 2
        return (np.exp(x) - 2 * x).sum(1), (np.exp(x) - 2) / 2

    chain = hmc.draw(log_gamma, np.zeros((20, 3)), 0.8, np.random.default_rng(0))
    z, _ = zip(*islice(chain, 1500), strict=True)
    levels = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
    below = [np.mean(np.array(z) < point) for point in stats.loggamma.ppf(levels, 2, 3, 2)]
    assert below == pytest.approx(levels, abs=0.007)


def test_a_trajectory_into_a_wall_is_a_divergence_and_is_not_kept():
    def walled(z, with_value):
        return np.where(z[:, 0] > 2, np.nan, z[:, 0] ** 2 / 2), z.copy()

    chain = hmc.draw(walled, np.zeros((4, 1)), 0.8, np.random.default_rng(0))
    z, divergences = zip(*islice(chain, 200), strict=True)
    assert sum(divergences) > 0 and np.max(z) <= 2
