"""From tuned algorithms to one model: their weights, its calibration and its threshold.

Every choice here is made on cross-fitted predictions for the training rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from physiostat.risk.folds import Sample, stratified_folds
from physiostat.risk.model import Member, Pipeline
from physiostat.risk.plan import Plan
from physiostat.risk.predictors import Linear
from physiostat.risk.preparation import fit_coding, fit_preparation
from physiostat.risk.search import Tuned, compared_log_odds, kept_coding
from physiostat.risk.selection import Selection
from physiostat.stats import roc
from physiostat.stats.calibration import choose_calibration, log_losses, risk_from_log_odds
from physiostat.stats.logistic import fit_logistic

# The pull of the stacking weights towards equal shares, in units of log likelihood.
_PULL_TO_EQUAL = 10.0
_LEAST_WEIGHT = 0.05


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that one training set gave. `pipeline` takes the features in `selection.kept`."""

    selection: Selection
    pipeline: Pipeline
    algorithms: tuple[dict[str, Any], ...]

    def risk(self, candidates: np.ndarray) -> np.ndarray:
        return self.pipeline.risk(candidates[:, self.selection.kept])


def stacking_weights(log_odds: np.ndarray, sample: Sample, plan: Plan) -> np.ndarray:
    """Minimises Σ log loss(log_odds · w) + pull ‖w‖² / 2 over w ≥ 0 with Σ w = 1."""
    from scipy.optimize import minimize

    y, site_rows = sample.y, np.bincount(sample.site)[sample.site]

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        eta = compared_log_odds(log_odds @ weights, sample, plan)
        prior = np.sum((eta - log_odds @ weights) ** 2 / site_rows) / 2  # of the site intercepts
        value = log_losses(eta, y).sum() + prior + _PULL_TO_EQUAL * weights @ weights / 2
        gradient = (risk_from_log_odds(eta) - y) @ log_odds + _PULL_TO_EQUAL * weights
        return value / len(y), gradient / len(y)

    count = log_odds.shape[1]
    weights = minimize(
        objective,
        np.full(count, 1 / count),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * count,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like},
        options={"ftol": 1e-12},
    ).x
    weights[weights < _LEAST_WEIGHT] = 0
    return weights / weights.sum()


def choose_threshold(risk: np.ndarray, y: np.ndarray, plan: Plan) -> float:
    """Rounded down to three digits, so that it is no patient's own risk."""
    if plan.sensitivity:
        threshold = roc.threshold_for_sensitivity(risk, y, plan.sensitivity)
    elif plan.published:
        grid = np.arange(1, 100) / 100
        return float(grid[np.argmax([sum(roc.sensitivity_specificity(risk, y, t)) for t in grid])])
    else:
        threshold = max(roc.youden_threshold(risk, y), risk.min())
    digits = 2 - int(np.floor(np.log10(threshold)))
    return float(np.floor(threshold * 10**digits) / 10**digits)


def assemble(sample: Sample, selection: Selection, tuned: Sequence[Tuned], plan: Plan) -> Fitted:
    sample, y = sample.features(selection.kept), sample.y
    fold = stratified_folds(sample, plan.folds, plan.seed)
    log_odds = np.column_stack([one.log_odds for one in tuned])
    if plan.stack:
        weights, compared = stacking_weights(log_odds, sample, plan), log_odds.T
    else:
        compared = np.array([choose_calibration(own, y, fold)[1] for own in log_odds.T])
        weights = np.eye(len(tuned))[log_losses(compared, y).mean(axis=1).argmin()]
    calibration, _ = choose_calibration(log_odds @ weights, y, fold)
    members = [replace(t.member, weight=float(w)) for t, w in zip(tuned, weights, strict=True)]
    pipeline = Pipeline(
        fit_preparation(sample.x, kept_coding(sample, selection, plan)),
        tuple(member for member in members if member.weight),
        calibration,
        choose_threshold(risk_from_log_odds(calibration(log_odds @ weights)), y, plan),
    )
    rows = zip(members, compared, tuned, strict=True)
    return Fitted(selection, pipeline, tuple(_inner_scores(*row, y) for row in rows))


def _inner_scores(
    member: Member, log_odds: np.ndarray, tuned: Tuned, y: np.ndarray
) -> dict[str, Any]:
    settings = dict(member.settings)
    return {
        "algorithm": member.algorithm,
        "variant": settings.pop("variant"),
        "inputs": settings.pop("inputs"),
        "weight": member.weight,
        "inner_log_loss": float(log_losses(log_odds, y).mean()),
        "inner_auroc": roc.auc(log_odds, y),
        "inner_brier": float(np.mean((risk_from_log_odds(log_odds) - y) ** 2)),
        "fits": tuned.fits,
        "settings": "; ".join(f"{name} {value:.3g}" for name, value in settings.items()),
    }


def baseline_risk(sample: Sample, usable: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Plain logistic regression: usable features, z-scores, mean imputation, ridge with C = 1."""
    coding = fit_coding(sample.x, sample.level_counts, usable, robust=False, tamed=False)
    training, test = coding(sample.x), coding(x)
    means = np.nanmean(training, axis=0)
    beta = fit_logistic(np.nan_to_num(training - means), sample.y, l2=1.0)
    return risk_from_log_odds(Linear(beta[0], beta[1:])(np.nan_to_num(test - means)))
