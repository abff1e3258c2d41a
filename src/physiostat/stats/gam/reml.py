"""Smoothing parameters, and the AR(1) coefficient, by Newton's method on the REML criterion.

With the scale profiled out, and up to a constant, −2 log p(y) is

    F = (n/γ − m) log D + log|X'X + S| − log|S|₊ + log|V|/γ

D is the penalised residual sum of squares, and m counts the unpenalised coefficients.
S = Σ (floor_j + exp θ_j) diag(P_j). An estimated AR(1) coefficient is tanh of one more θ.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from physiostat.stats.marginal import CrossProducts, PenalisedFit, solve_penalised

MAX_AR1 = 0.9995
_MAX_STEP = 5.0
_REACH = 25.0
_MAX_ITERATIONS = 200


@dataclass(frozen=True, eq=False)
class Criterion:
    """F as a function of θ.

    grams: [X y]'[X y] after whitening, (1, p + 1, p + 1); or, where the AR(1) coefficient is
        to be estimated, the three matrices that `ar1_weights` combine.
    linked: how many rows follow on from the row before.
    penalties: (smoothing parameters, p), the diagonals P.
    """

    grams: np.ndarray
    n: int
    linked: int
    penalties: np.ndarray
    floors: np.ndarray
    gamma: float

    @property
    def estimates_ar1(self) -> bool:
        return len(self.grams) > 1

    @cached_property
    def penalised(self) -> np.ndarray:
        return np.flatnonzero(self.penalties.any(axis=0))

    @property
    def residual_df(self) -> float:
        return self.n / self.gamma - (self.penalties.shape[1] - len(self.penalised))

    def sp(self, theta: np.ndarray) -> np.ndarray:
        return self.floors + np.exp(theta[: len(self.floors)])

    def gram(self, theta: np.ndarray, derivative: int = 0) -> np.ndarray:
        if not self.estimates_ar1:
            return self.grams[0]
        return np.tensordot(ar1_weights(theta[-1])[derivative], self.grams, 1)

    def evaluate(self, theta: np.ndarray) -> tuple[float, PenalisedFit]:
        diagonal = self.sp(theta) @ self.penalties
        fit = solve_penalised(CrossProducts.from_gram(self.gram(theta), self.n), np.diag(diagonal))
        value = self.residual_df * np.log(fit.penalised_rss) + fit.log_det
        value -= np.log(diagonal[self.penalised]).sum()
        if self.estimates_ar1:
            value -= 2 * self.linked / self.gamma * np.log(np.cosh(theta[-1]))
        return float(value), fit

    def derivatives(self, theta: np.ndarray, fit: PenalisedFit) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and Hessian of F."""
        count, inverse, coef = len(self.floors), fit.inverse, fit.coef
        moves = np.exp(theta[:count, None]) * self.penalties
        shares = moves[:, self.penalised] / (self.sp(theta) @ self.penalties)[self.penalised]
        # `pulls` are −(X'X + S) d coef/dθ. The rest are first and second derivatives of D and
        # of the determinants; `own` is the part of a second derivative that is diagonal in θ.
        pulls = moves * coef
        rss_slope = rss_own = pulls @ coef
        det_slope = det_own = moves @ inverse.diagonal() - shares.sum(axis=1)
        det_cross = shares @ shares.T - moves @ np.square(inverse) @ moves.T
        if self.estimates_ar1:
            first, second = self.gram(theta, 1), self.gram(theta, 2)
            residual = np.append(-coef, 1)
            product = inverse @ first[:-1, :-1]
            rho, weight = np.tanh(theta[-1]), 2 * self.linked / self.gamma
            pulls = np.vstack([pulls, -first[:-1] @ residual])
            rss_slope = np.append(rss_slope, residual @ first @ residual)
            rss_own = np.append(rss_own, residual @ second @ residual)
            det_slope = np.append(det_slope, product.trace() - weight * rho)
            curvature = np.einsum("ij,ij", inverse, second[:-1, :-1])
            det_own = np.append(det_own, curvature - weight * (1 - rho**2))
            edge = moves @ np.einsum("ij,ij->i", product, inverse)
            det_cross = np.pad(det_cross, (0, 1))
            det_cross[-1] = det_cross[:, -1] = -np.append(
                edge, np.einsum("ij,ji", product, product)
            )
        rss, ratio = fit.penalised_rss, self.residual_df / fit.penalised_rss
        rss_cross = 2 * pulls @ inverse @ pulls.T + rss_slope[:, None] * rss_slope / rss
        hessian = np.diag(ratio * rss_own + det_own) + det_cross - ratio * rss_cross
        return ratio * rss_slope + det_slope, hessian


def ar1_weights(tau: float) -> np.ndarray:
    """Weights on the lagged cross-products for ρ = tanh τ, with two derivatives in τ, (3, 3).

    The whitened cross-product is (G₀ − ρ G₁ + ρ² G₂) / (1 − ρ²).
    """
    sinh, cosh = np.sinh(2 * tau), np.cosh(2 * tau)
    weights = [(cosh + 1) / 2, -sinh / 2, (cosh - 1) / 2]
    return np.array([weights, [sinh, -cosh, sinh], [2 * cosh, -2 * sinh, 2 * cosh]])


@dataclass(frozen=True, eq=False)
class Optimum:
    theta: np.ndarray
    value: float
    fit: PenalisedFit
    converged: bool


def minimise(criterion: Criterion, start: np.ndarray, tolerance: float) -> Optimum:
    """Newton steps, halved until they descend, until one would gain less than `tolerance`."""
    low, high = start - _REACH, start + _REACH
    if criterion.estimates_ar1:
        low[-1], high[-1] = -np.arctanh(MAX_AR1), np.arctanh(MAX_AR1)
    theta = start
    value, fit = criterion.evaluate(theta)
    for _ in range(_MAX_ITERATIONS):
        gradient, hessian = criterion.derivatives(theta, fit)
        free = np.where(gradient > 0, theta > low, theta < high)
        free &= np.abs(gradient) > tolerance / 10
        if not free.any():
            return Optimum(theta, value, fit, True)
        curvatures, axes = np.linalg.eigh(hessian[free][:, free])
        along = (gradient[free] @ axes) / np.maximum(np.abs(curvatures), 1e-12)
        step = np.zeros_like(theta)
        step[free] = -axes @ along.clip(-_MAX_STEP, _MAX_STEP)
        if -gradient @ step < tolerance:
            return Optimum(theta, value, fit, True)
        while -gradient @ step >= tolerance:
            trial = (theta + step).clip(low, high)
            try:
                trial_value, trial_fit = criterion.evaluate(trial)
            except np.linalg.LinAlgError:
                trial_value = np.inf
            if trial_value < value:
                theta, value, fit = trial, trial_value, trial_fit
                break
            step /= 2
        else:
            # No descent is left above rounding error.
            return Optimum(theta, value, fit, True)
    return Optimum(theta, value, fit, False)
