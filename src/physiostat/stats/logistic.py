"""Logistic regression with an elastic-net penalty, by proximal Newton steps.

Minimises  Σ wᵢ [log(1 + exp ηᵢ) − yᵢ ηᵢ] + l1 ‖β‖₁ + l2 ‖β‖² / 2,  η = β₀ + xβ.
Coefficients come with the unpenalised intercept first.
"""

from collections.abc import Iterator

import numba
import numpy as np
from scipy.special import expit

_JITTER = 1e-9


@numba.njit(cache=True)
def _descend(hessian: np.ndarray, gradient: np.ndarray, start: np.ndarray, l1: float) -> np.ndarray:
    """Coordinate descent on the quadratic model around `start`."""
    beta, slope = start.copy(), gradient.copy()
    for _ in range(2000):
        largest = 0.0
        for j in range(len(beta)):
            pull = hessian[j, j] * beta[j] - slope[j]
            shrunk = pull if j == 0 else np.sign(pull) * max(abs(pull) - l1, 0.0)
            change = shrunk / hessian[j, j] - beta[j]
            if change != 0.0:
                beta[j] = shrunk / hessian[j, j]
                for k in range(len(beta)):
                    slope[k] += hessian[j, k] * change
                largest = max(largest, hessian[j, j] * change**2)
        if largest < 1e-10:
            break
    return beta


def with_intercept(x: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(x)), x])


def information(design: np.ndarray, beta: np.ndarray, weights: np.ndarray | float) -> np.ndarray:
    risk = expit(design @ beta)
    scaled = design * np.sqrt(weights * risk * (1 - risk))[:, None]
    return scaled.T @ scaled + _JITTER * np.eye(len(beta))


def fit_logistic(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray | float = 1.0,
    *,
    l1: float = 0.0,
    l2: float = 0.0,
) -> np.ndarray:
    design = with_intercept(x)
    ridge = np.r_[0.0, np.full(x.shape[1], l2)]

    def objective(beta: np.ndarray) -> float:
        eta = design @ beta
        penalty = l1 * np.abs(beta[1:]).sum() + ridge @ beta**2 / 2
        return float(np.sum(weights * (np.logaddexp(0, eta) - y * eta)) + penalty)

    beta = np.zeros(design.shape[1])
    value = objective(beta)
    for _ in range(60):
        gradient = design.T @ (weights * (expit(design @ beta) - y)) + ridge * beta
        hessian = information(design, beta, weights) + np.diag(ridge)
        if l1:
            step = _descend(hessian, gradient, beta, l1) - beta
        else:
            step = -np.linalg.lstsq(hessian, gradient)[0]
        while (lower := objective(beta + step)) > value and np.abs(step).max() > 1e-12:
            step /= 2
        beta, gain, value = beta + step, value - lower, lower
        if gain < 1e-5:
            break
    return beta


def lasso_path(x: np.ndarray, y: np.ndarray, penalties: np.ndarray) -> Iterator[np.ndarray]:
    """Coefficients for each of the falling `penalties`, each started from the last.

    The gradient is always exact, so a stale Hessian changes only the number of steps.
    """
    design = with_intercept(x)
    beta = np.r_[np.log(y.mean() / (1 - y.mean())), np.zeros(x.shape[1])]
    hessian, fresh_at = information(design, beta, 1.0), beta
    for l1 in penalties:
        for _ in range(50):
            if (beta - fresh_at) @ hessian @ (beta - fresh_at) > 1e-3 * hessian[0, 0]:
                hessian, fresh_at = information(design, beta, 1.0), beta
            step = _descend(hessian, design.T @ (expit(design @ beta) - y), beta, l1) - beta
            # Full steps can overshoot where a column nearly separates the classes.
            beta = beta + step / max(1.0, np.abs(step).max())
            if step @ hessian @ step < 1e-4 * hessian[0, 0] / 10:
                break
        yield beta
