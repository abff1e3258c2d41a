"""Random-effects meta-analysis: yᵢ ~ N(μ, vᵢ + τ²)."""

import math
from collections.abc import Callable
from dataclasses import astuple, dataclass

import numpy as np

from physiostat.stats.estimate import Estimate

UNKNOWN = Estimate(math.nan, math.nan, math.nan)


@dataclass(frozen=True)
class Pooled:
    """`mean` is μ. `new_study` is where one more study's true value would lie."""

    mean: Estimate
    new_study: Estimate
    tau: float

    def transformed(self, rising: Callable[[float], float]) -> "Pooled":
        """On another scale; τ stays on the old one."""
        mean, new = (
            Estimate(*(float(rising(value)) for value in astuple(estimate)))
            for estimate in (self.mean, self.new_study)
        )
        return Pooled(mean, new, self.tau)


def reml_tau_squared(values: np.ndarray, variances: np.ndarray) -> float:
    from scipy.optimize import minimize_scalar

    def deviance(tau: float) -> float:
        weights = 1 / (variances + tau**2)
        residuals = values - np.average(values, weights=weights)
        return float(np.log(weights.sum()) - np.log(weights).sum() + weights @ residuals**2)

    # The deviance can have two minima, so a grid brackets the lower.
    grid = np.r_[0, np.geomspace(1e-4, 2, 60)] * (np.ptp(values) + 1e-12)
    best = int(np.argmin([deviance(tau) for tau in grid]))
    if best == 0:
        return 0.0
    bounds = grid[best - 1], grid[min(best + 1, len(grid) - 1)]
    return float(minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-10}).x ** 2)


def _new_study(values: np.ndarray, variances: np.ndarray, centre: float) -> Estimate:
    """The 95% posterior predictive interval under yᵢ ~ N(μ, vᵢ + τ²).

    The usual interval plugs in one estimate of τ, which is often 0 when studies do differ. This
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


def pool(values: np.ndarray, variances: np.ndarray, *, common: bool = False) -> Pooled:
    """τ² by REML; Hartung and Knapp's interval, never narrower than the model's own.

    The interval for a new study is given from three studies up.
    With `common`, or one study, τ is 0. Studies with no value or variance are skipped.
    """
    from scipy.special import stdtrit

    usable = np.isfinite(values) & np.isfinite(variances) & (variances > 0)
    values, variances, k = values[usable], variances[usable], int(usable.sum())
    if not k:
        return Pooled(UNKNOWN, UNKNOWN, math.nan)
    common = common or k == 1
    tau_squared = 0.0 if common else reml_tau_squared(values, variances)
    weights = 1 / (variances + tau_squared)
    mean = float(np.average(values, weights=weights))
    if common:
        return Pooled(Estimate.from_se(mean, weights.sum() ** -0.5), UNKNOWN, math.nan)
    variance = max(1.0, weights @ (values - mean) ** 2 / (k - 1)) / weights.sum()
    half = float(stdtrit(k - 1, 0.975)) * math.sqrt(variance)
    new_study = _new_study(values, variances, mean) if k >= 3 else UNKNOWN
    return Pooled(Estimate(mean, mean - half, mean + half), new_study, math.sqrt(tau_squared))
