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


def pool(values: np.ndarray, variances: np.ndarray, *, common: bool = False) -> Pooled:
    """τ² by REML; Hartung and Knapp's interval, never narrower than the model's own.

    A new study lies within μ ± t(k − 1) √(τ² + se²), given from three studies up.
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
    half, wide = (
        float(stdtrit(k - 1, 0.975)) * math.sqrt(v) for v in (variance, variance + tau_squared)
    )
    new_study = Estimate(mean, mean - wide, mean + wide) if k >= 3 else UNKNOWN
    return Pooled(Estimate(mean, mean - half, mean + half), new_study, math.sqrt(tau_squared))
