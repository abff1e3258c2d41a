"""Whether predicted risks match observed rates, and how to make them match."""

import math
from dataclasses import dataclass

import numpy as np

from physiostat.stats.estimate import Estimate
from physiostat.stats.proportion import proportion

METHODS = ("none", "platt", "isotonic")
# An isotonic knot is a mean of at least this many rows, so that it is no one row's score.
ROWS_PER_KNOT = 20


def risk_from_log_odds(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(log_odds, -30, 30)))


def log_odds_from_risk(risk: np.ndarray) -> np.ndarray:
    risk = np.clip(risk, 1e-12, 1 - 1e-12)
    return np.log(risk / (1 - risk))


def log_losses(log_odds: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """Each row's cross-entropy."""
    return np.logaddexp(0, log_odds) - outcome * log_odds


@dataclass(frozen=True, eq=False)
class Calibration:
    """Maps log odds to calibrated log odds: a line, or for `isotonic` a line between knots."""

    method: str = "none"
    intercept: float = 0.0
    slope: float = 1.0
    knots: np.ndarray | None = None  # (2, knots): log odds in, log odds out

    def __call__(self, log_odds: np.ndarray) -> np.ndarray:
        if self.knots is not None:
            return np.interp(log_odds, self.knots[0], self.knots[1])
        return self.intercept + self.slope * log_odds


def _equal_groups(values: np.ndarray, count: int) -> np.ndarray:
    """A group number for each value, rising with it. Ties stay together."""
    edges = np.quantile(values, np.arange(1, count) / count)
    return np.unique(np.searchsorted(edges, values), return_inverse=True)[1]


def fit_calibration(method: str, log_odds: np.ndarray, outcome: np.ndarray) -> Calibration:
    """Platt's line (with his smoothed targets), or isotonic regression on grouped rows.

    Neither reverses the order of the risks.
    """
    from scipy.optimize import isotonic_regression

    from physiostat.stats.logistic import fit_logistic

    if method == "none":
        return Calibration()
    events = outcome.sum()
    target = np.where(outcome == 1, (events + 1) / (events + 2), 1 / (len(outcome) - events + 2))
    if method == "platt":
        intercept, slope = fit_logistic(log_odds[:, None], target, l2=1e-6)
        if slope <= 0:
            intercept, slope = log_odds_from_risk(target.mean()), 0.0
        return Calibration(method, float(intercept), float(slope))
    group = _equal_groups(log_odds, max(1, min(200, len(outcome) // ROWS_PER_KNOT)))
    sizes = np.bincount(group)
    steps = isotonic_regression(np.bincount(group, target) / sizes, weights=sizes)
    # One knot at the centre of each flat step, so that different risks stay different.
    step = np.searchsorted(steps.blocks, group, side="right") - 1
    centres = np.bincount(step, log_odds) / steps.weights
    rates = steps.x[steps.blocks[:-1]]
    return Calibration(method, knots=np.stack([centres, log_odds_from_risk(rates)]))


def choose_calibration(
    log_odds: np.ndarray, outcome: np.ndarray, fold: np.ndarray
) -> tuple[Calibration, np.ndarray]:
    """The method with the least cross-validated log loss, and its cross-validated log odds."""
    crossed = {method: np.empty(len(outcome)) for method in METHODS}
    for held in (fold == number for number in np.unique(fold)):
        for method, values in crossed.items():
            values[held] = fit_calibration(method, log_odds[~held], outcome[~held])(log_odds[held])
    best = min(METHODS, key=lambda method: log_losses(crossed[method], outcome).mean())
    return fit_calibration(best, log_odds, outcome), crossed[best]


def calibration_slope(risk: np.ndarray, outcome: np.ndarray) -> tuple[float, float]:
    """The b of logit P(y) = a + b logit(risk), and its variance; NaN if the classes separate."""
    from physiostat.stats.logistic import fit_logistic, information, with_intercept

    x = log_odds_from_risk(risk)
    events, others = x[outcome == 1], x[outcome == 0]
    if not (len(events) and len(others)):
        return math.nan, math.nan
    if events.min() >= others.max() or events.max() <= others.min():
        return math.nan, math.nan
    x = (x - x.mean())[:, None]
    beta = fit_logistic(x, outcome)
    return float(beta[1]), float(np.linalg.inv(information(with_intercept(x), beta, 1.0))[1, 1])


def calibration_curve(
    risk: np.ndarray, outcome: np.ndarray, groups: int = 10
) -> list[tuple[int, float, Estimate]]:
    """For equal groups by risk: the rows, their mean risk and their observed rate."""
    group = _equal_groups(risk, max(1, min(groups, len(risk) // ROWS_PER_KNOT)))
    masks = (group == number for number in range(group.max() + 1))
    return [(int(m.sum()), float(risk[m].mean()), proportion(outcome[m] == 1)) for m in masks]


def net_benefit(risk: np.ndarray, outcome: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """(true positives − false positives × t / (1 − t)) / n, acting where risk ≥ t."""
    true, false = (
        len(group) - np.searchsorted(group, thresholds)
        for group in (np.sort(risk[outcome == 1]), np.sort(risk[outcome == 0]))
    )
    return (true - false * thresholds / (1 - thresholds)) / len(risk)
