"""Tuning one algorithm: Bayesian optimisation (Optuna's TPE) of log loss over the inner folds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from physiostat.risk.folds import Sample, stratified_folds
from physiostat.risk.learners.spaces import LEARNERS, Learner
from physiostat.risk.learners.training import Settings, Training
from physiostat.risk.model import Member
from physiostat.risk.plan import Plan
from physiostat.risk.preparation import Coding, fit_coding, fit_preparation
from physiostat.risk.selection import MAX_VIF, Selection
from physiostat.stats.calibration import log_losses, risk_from_log_odds

# A trial stops once it trails the best by this many standard errors of their paired losses.
_TRAILING_Z = 1.28


@dataclass(frozen=True, eq=False)
class Tuned:
    """The best trial, refitted to all training rows, with its cross-fitted log odds."""

    member: Member
    log_odds: np.ndarray
    fits: int


def kept_coding(sample: Sample, selection: Selection, plan: Plan) -> Coding:
    """For a sample of the kept features."""
    every = np.arange(sample.x.shape[1])
    return fit_coding(
        sample.x, sample.level_counts, every, robust=selection.robust, tamed=not plan.published
    )


def compared_log_odds(log_odds: np.ndarray, sample: Sample, plan: Plan) -> np.ndarray:
    """Log odds as models are compared: by default, plus each site's best intercept.

    A flexible model can recognise a training site, by its gaps for one, and so learn that
    site's event rate. That wins in cross-validation but is no use at a new site.
    The intercepts have a standard normal prior.
    """
    if not plan.within_sites or not np.ptp(sample.site):
        return log_odds
    shift = np.zeros(sample.site.max() + 1)
    for _ in range(10):
        risk = risk_from_log_odds(log_odds + shift[sample.site])
        slope = np.bincount(sample.site, sample.y - risk) - shift
        shift += (slope / (np.bincount(sample.site, risk * (1 - risk)) + 1)).clip(-1, 1)
    return log_odds + shift[sample.site]


class _InnerFold:
    """Imputed and rotated once; binned at most once."""

    def __init__(self, sample: Sample, coding: Coding, held: np.ndarray, kinds: list[str]) -> None:
        inputs = fit_preparation(sample.x[~held], coding)(sample.x)
        self.held = held
        self.training = {kind: Training(inputs[kind][~held], sample.y[~held]) for kind in kinds}
        self.tests = {kind: inputs[kind][held] for kind in kinds}

    def log_odds(self, learner: Learner, settings: Settings, seed: int) -> np.ndarray:
        kind = settings["inputs"]
        return learner.fit(self.training[kind], settings, seed)(self.tests[kind])


def _suggest(trial: Any, learner: Learner, kinds: list[str]) -> dict[str, Any]:
    variant = trial.suggest_categorical("variant", learner.variants)
    settings = {"variant": variant, "inputs": trial.suggest_categorical("inputs", kinds)}
    for name, span in learner.spans.items():
        if not span.only or variant in span.only:
            suggest = trial.suggest_int if isinstance(span.low, int) else trial.suggest_float
            settings[name] = suggest(name, span.low, span.high, log=span.log)
    return settings


def _new_study(learner: Learner, kinds: list[str], plan: Plan) -> Any:
    """The first trials take each variant, then each kind of input, at usual settings."""
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=plan.seed, n_startup_trials=8 + plan.trials // 20)
    study = optuna.create_study(sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    usual = {name: span.first for name, span in learner.spans.items()}
    for variant in learner.variants:
        study.enqueue_trial(usual | {"variant": variant, "inputs": kinds[0]})
    for kind in kinds[1:]:
        study.enqueue_trial(usual | {"variant": learner.variants[0], "inputs": kind})
    return study


def tune(sample: Sample, selection: Selection, algorithm: str, plan: Plan) -> Tuned:
    sample, learner = sample.features(selection.kept), LEARNERS[algorithm]
    kinds = ["mice"]
    kinds += ["native"] * bool(learner.takes_gaps and np.isnan(sample.x).any())
    kinds += ["pca"] * (selection.largest_vif > MAX_VIF)
    coding = kept_coding(sample, selection, plan)
    fold = stratified_folds(sample, plan.folds, plan.seed)
    inner = [_InnerFold(sample, coding, fold == number, kinds) for number in np.unique(fold)]
    study = _new_study(learner, kinds, plan)

    def losses(log_odds: np.ndarray, rows: np.ndarray) -> np.ndarray:
        part = sample.features(np.arange(0)).rows(rows)
        return log_losses(compared_log_odds(log_odds[rows], part, plan), part.y)

    # The first trial is measured from even odds, and is never stopped.
    best: Settings = {}
    best_log_odds, best_loss, fits = np.zeros(len(fold)), 0.0, 0
    for _ in range(plan.trials):
        trial = study.ask()
        settings = _suggest(trial, learner, kinds)
        log_odds, seen = np.zeros(len(fold)), np.zeros(len(fold), dtype=bool)
        for part in inner:
            log_odds[part.held] = part.log_odds(learner, settings, plan.seed)
            seen, fits = seen | part.held, fits + 1
            excess = losses(log_odds, seen) - losses(best_log_odds, seen)
            if best and excess.mean() >= _TRAILING_Z * excess.std() / np.sqrt(len(excess)):
                break
        # A stopped trial is scored as the best plus its deficit on the rows that it saw.
        study.tell(trial, best_loss + excess.mean())
        if not best or excess.mean() < 0:
            best, best_log_odds, best_loss = settings, log_odds, best_loss + excess.mean()
    inputs = fit_preparation(sample.x, coding)(sample.x)[best["inputs"]]
    predictor = learner.fit(Training(inputs, sample.y), best, plan.seed)
    return Tuned(Member(algorithm, best, predictor), best_log_odds, fits)
