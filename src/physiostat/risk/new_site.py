"""Where one more site's true value would lie, when the spread between sites is itself uncertain."""

from dataclasses import replace

import numpy as np

from physiostat.stats.estimate import Estimate
from physiostat.stats.meta import Pooled, pool


def pool_over_sites(values: np.ndarray, variances: np.ndarray, *, common: bool) -> Pooled:
    pooled = pool(values, variances, common=common)
    known = np.isfinite(values) & np.isfinite(variances) & (variances > 0)
    if common or known.sum() < 3:
        return pooled
    interval = new_site_interval(values[known], variances[known], pooled.mean.estimate)
    return replace(pooled, new_study=interval)


def new_site_interval(values: np.ndarray, variances: np.ndarray, centre: float) -> Estimate:
    """The 95% posterior predictive interval under yᵢ ~ N(μ, vᵢ + τ²).

    The usual interval plugs in one estimate of τ, which is often 0 when sites do differ. This
    averages over τ, with μ flat and Jeffreys' prior for τ ∝ τ √Σ (vᵢ + τ²)⁻². The prior has no
    scale to choose, and as the vᵢ vanish the interval becomes the exact one of Student's t.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtr, softmax

    widest = 1e3 * (np.ptp(values) + np.sqrt(variances.max()))
    tau_squared = np.geomspace(1e-3 * np.sqrt(variances.min()), widest, 1000)[:, None] ** 2
    weights = 1 / (variances + tau_squared)
    total = weights.sum(axis=1)
    mean = weights @ values / total
    misfit = (weights * (values - mean[:, None]) ** 2).sum(axis=1)
    # The grid is even in log τ, which gives the prior one more factor of τ.
    prior = np.log(((tau_squared * weights) ** 2).sum(axis=1))
    share = softmax((np.log(weights).sum(axis=1) - np.log(total) - misfit + prior) / 2)
    sd = np.sqrt(tau_squared[:, 0] + 1 / total)

    def quantile(level: float) -> float:
        bracket = centre - widest, centre + widest
        return brentq(lambda value: share @ ndtr((value - mean) / sd) - level, *bracket)

    return Estimate(centre, quantile(0.025), quantile(0.975))
