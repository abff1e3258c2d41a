"""The source of privacy noise, and what that noise buys in (ε, δ).

Neighbouring data sets differ by adding or removing one patient.
"""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri


@dataclass(frozen=True)
class Secret:
    """Random numbers from the operating system, which no seed repeats or reveals."""

    read_bytes: Callable[[int], bytes] = os.urandom

    def uniform(self, count: int) -> np.ndarray:
        return ((np.frombuffer(self.read_bytes(8 * count), np.uint64) >> 12) + 0.5) / 2**52

    def normal(self, count: int) -> np.ndarray:
        return ndtri(self.uniform(count))

    def public_generator(self) -> np.random.Generator:
        """For steps that see no patient, and whose draws may show in the output."""
        return np.random.default_rng(int.from_bytes(self.read_bytes(16)))


def gaussian_delta(epsilon: float, mu: float) -> float:
    """δ = Φ(μ/2 − ε/μ) − e^ε Φ(−μ/2 − ε/μ), exactly.

    Counts of sensitivity 1 with Gaussian noises σᵢ, even if each is chosen after seeing the
    others, compose to μ² = Σ 1/σᵢ².
    """
    return float(ndtr(mu / 2 - epsilon / mu) - math.exp(epsilon) * ndtr(-mu / 2 - epsilon / mu))


def affordable_mu(epsilon: float, delta: float) -> float:
    return brentq(lambda mu: gaussian_delta(epsilon, mu) - delta, 1e-4, 100) * (1 - 1e-6)


def training_epsilon(
    rate: float, noise: float, steps: int, delta: float, mu: float = 0.0, error: float = 0.01
) -> float:
    """ε, to within `error`, of DP-SGD on Poisson batches after Gaussian counts that spent `mu`."""
    from prv_accountant import GaussianMechanism, PoissonSubsampledGaussianMechanism, PRVAccountant

    mechanisms, repeats = [PoissonSubsampledGaussianMechanism(rate, noise)], [steps]
    if mu:
        mechanisms, repeats = [*mechanisms, GaussianMechanism(1 / mu)], [steps, 1]
    accountant = PRVAccountant(mechanisms, error, delta / 1000, repeats)
    return accountant.compute_epsilon(delta, repeats)[1]


@cache
def affordable_noise(rate: float, steps: int, epsilon: float, delta: float, mu: float) -> float:
    """A noise multiplier at which the accountant's upper bound on ε is at most `epsilon`."""
    # The central limit, μ² = rate² steps (e^(1/noise²) − 1), is a slightly hopeful start.
    left = affordable_mu(epsilon, delta) ** 2 - mu**2
    noise, error = math.log1p(left / (rate**2 * steps)) ** -0.5, epsilon / 50
    while training_epsilon(rate, noise, steps, 0.999 * delta, mu, error) + error > epsilon:
        noise *= 1.03
    return noise
