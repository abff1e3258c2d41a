"""Penalised logistic regression, and support vector machines that keep no support vectors."""

import numpy as np

from physiostat.risk.learners.training import Settings, Training
from physiostat.risk.predictors import Kernel, Linear, kernel_matrix
from physiostat.stats.calibration import fit_calibration
from physiostat.stats.logistic import fit_logistic, with_intercept

LANDMARKS = 128


def fit_penalised(training: Training, settings: Settings, seed: int) -> Linear:
    share = {"ridge": 0.0, "lasso": 1.0}.get(
        settings["variant"], float(settings.get("l1_share", 0.5))
    )
    l1, l2 = share / settings["c"], (1 - share) / settings["c"]
    beta = fit_logistic(training.x, training.y, training.weights(settings), l1=l1, l2=l2)
    return Linear(float(beta[0] - np.log(training.event_weight(settings))), beta[1:])


def squared_hinge(x: np.ndarray, y: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Minimises ‖β‖² / 2 + Σ cᵢ max(0, 1 − sᵢ (β₀ + xᵢβ))², s = ±1, by Newton steps."""
    root = np.sqrt(2 * costs)
    design = with_intercept(x) * (root * (2 * y - 1))[:, None]
    ridge = np.r_[1e-9, np.ones(x.shape[1])]

    def objective(beta: np.ndarray) -> float:
        return float(ridge @ beta**2 + np.sum(np.maximum(root - design @ beta, 0) ** 2))

    beta, inside = np.zeros(len(ridge)), np.ones(len(y), dtype=bool)
    hessian = design.T @ design + np.diag(ridge)
    for _ in range(30):
        step, value = np.linalg.solve(hessian, (root * inside) @ design) - beta, objective(beta)
        while (lower := objective(beta + step)) > value and np.abs(step).max() > 1e-12:
            step /= 2
        beta = beta + step
        if value - lower < 1e-7 * value:
            break
        was_inside, inside = inside, design @ beta < root
        came, went = design[inside & ~was_inside], design[was_inside & ~inside]
        hessian += came.T @ came - went.T @ went
    return beta


def _margin_model(x: np.ndarray, training: Training, settings: Settings) -> Linear:
    """The SVM's margin, put on the scale of log odds by Platt's line."""
    beta = squared_hinge(x, training.y, settings["c"] * training.weights(settings))
    line = fit_calibration("platt", beta[0] + x @ beta[1:], training.y)
    return Linear(float(line(beta[0])), line.slope * beta[1:])


def fit_svm(training: Training, settings: Settings, seed: int) -> Linear | Kernel:
    """Nyström's approximation, on landmarks drawn from a normal fitted to the inputs."""
    kernel = settings["variant"]
    if kernel == "linear":
        return _margin_model(training.x, training, settings)
    centre = training.x.mean(axis=0)
    centred = training.x - centre
    covariance = centred.T @ centred / len(centred) + 1e-9 * np.eye(len(centre))
    draws = np.random.default_rng(seed).standard_normal((LANDMARKS, len(centre)))
    landmarks = draws @ np.linalg.cholesky(covariance).T
    shape = float(settings["gamma"] / np.trace(covariance)), settings.get("degree", 1)
    # The sigmoid kernel has negative eigenvalues; their sizes serve.
    values, vectors = np.linalg.eigh(kernel_matrix(kernel, landmarks, landmarks, *shape))
    kept = np.abs(values) > 1e-9 * np.abs(values).max()
    whitening = vectors[:, kept] / np.sqrt(np.abs(values[kept]))
    mapped = kernel_matrix(kernel, centred, landmarks, *shape) @ whitening
    fitted = _margin_model(mapped, training, settings)
    linear = Linear(fitted.intercept, whitening @ fitted.weights)
    return Kernel(kernel, *shape, centre, landmarks, linear)
