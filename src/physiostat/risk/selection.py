"""Which features a model takes: the screen, then the union of Boruta and the LASSO."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, bdtrc

from physiostat.errors import InputError
from physiostat.risk.folds import Sample, stratified_folds
from physiostat.risk.learners.forest import grow_forest
from physiostat.risk.learners.training import Training
from physiostat.risk.plan import Plan
from physiostat.risk.preparation import fit_coding, fit_imputer, variance_inflation
from physiostat.risk.screening import GIVEAWAY, screen
from physiostat.stats.calibration import log_losses
from physiostat.stats.logistic import lasso_path

MAX_VIF = 5
_BORUTA_DEPTH = 5
_ALPHA = 0.05
_SHAPIRO_ROWS = 5_000


@dataclass(frozen=True, eq=False)
class Selection:
    """`faults` has an entry for each candidate; the arrays hold candidates' positions.

    usable: passed the screen. kept: the union, or all usable ones if it is empty.
    robust: some number is not normal, so all are scaled by median and interquartile range.
    """

    faults: tuple[str, ...]
    usable: np.ndarray
    boruta: np.ndarray
    lasso: np.ndarray
    kept: np.ndarray
    robust: bool
    largest_vif: float
    columns: int


def boruta(x: np.ndarray, y: np.ndarray, rounds: int, seed: int) -> np.ndarray:
    """Marks columns that beat the best shuffled copy in a forest (Kursa and Rudnicki 2010).

    Wins are tested against a fair coin, with Bonferroni's correction over columns. A column
    still undecided at the end is kept if it won most rounds.
    """
    rng, codes = np.random.default_rng(seed), Training(x, y).codes
    wins, verdict = np.zeros(len(codes), dtype=int), np.zeros(len(codes), dtype=int)
    for done in range(1, rounds + 1):
        active = np.flatnonzero(verdict >= 0)
        copied = np.resize(active, max(len(active), 5))
        both = np.vstack([codes[active], rng.permuted(codes[copied], axis=1)])
        # Enough trees to try each column about a hundred times along a path, as in BorutaPy.
        trees, tries = int(100 * np.sqrt(len(both)) / _BORUTA_DEPTH), int(np.sqrt(len(both)))
        _, importance = grow_forest(
            both, y, np.ones(len(y)), rng, trees=trees, tries=tries, depth=_BORUTA_DEPTH
        )
        wins[active] += importance[: len(active)] > importance[len(active) :].max()
        level, undecided = _ALPHA / len(codes), verdict == 0
        verdict[undecided & (bdtrc(wins - 1, done, 0.5) < level)] = 1
        verdict[undecided & (bdtr(wins, done, 0.5) < level)] = -1
        if verdict.all():
            break
    return (verdict > 0) | ((verdict == 0) & (2 * wins > rounds))


def lasso(x: np.ndarray, y: np.ndarray, fold: np.ndarray, values: int) -> np.ndarray:
    """Marks columns that the LASSO keeps at the penalty with the least cross-validated log loss.

    All folds walk down the path together, and stop once the loss is clearly past its minimum.
    """
    x = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-9)
    penalties = (np.abs(x.T @ (y - y.mean())).max() + 1e-9) * np.geomspace(1, 1e-3, values)
    masks = [fold == number for number in np.unique(fold)]
    tests = [(x[held], y[held]) for held in masks]
    paths = [lasso_path(x[~held], y[~held], penalties * np.mean(~held)) for held in masks]
    losses: list[float] = []
    for betas in zip(*paths, strict=True):
        pairs = zip(betas, tests, strict=True)
        losses.append(sum(log_losses(b[0] + rows @ b[1:], seen).sum() for b, (rows, seen) in pairs))
        if losses[-1] > min(losses) + 5:
            break
    *_, beta = lasso_path(x, y, penalties[: np.argmin(losses) + 1])
    return np.abs(beta[1:]) > 1e-8


def _is_normal(values: np.ndarray) -> bool:
    from scipy.stats import shapiro

    present = values[~np.isnan(values)]
    thinned = present[:: len(present) // _SHAPIRO_ROWS + 1]
    return bool(np.ptp(thinned) and shapiro(thinned).pvalue > _ALPHA)


def select_features(sample: Sample, plan: Plan, keep_giveaways: bool) -> Selection:
    faults = screen(sample, plan.max_missing)
    allowed = ("", GIVEAWAY) if keep_giveaways else ("",)
    usable = np.flatnonzero(np.isin(faults, allowed))
    if not len(usable):
        reasons = ", ".join(f"{fault}: {faults.count(fault)}" for fault in sorted(set(faults)))
        raise InputError(f"No feature can be used ({reasons}).")
    coding = fit_coding(
        sample.x, sample.level_counts, usable, robust=False, tamed=not plan.published
    )
    coded = coding(sample.x)
    complete = fit_imputer(coded, coding)(coded, coding.blocks)
    by_boruta = boruta(complete, sample.y, plan.boruta_rounds, plan.seed)
    fold = stratified_folds(sample, plan.folds, plan.seed)
    by_lasso = lasso(complete, sample.y, fold, plan.lasso_values)
    chosen = [np.unique(coding.source[marked]) for marked in (by_boruta, by_lasso)]
    kept = np.union1d(*chosen) if (by_boruta | by_lasso).any() else usable
    taken = np.isin(coding.source, kept)
    return Selection(
        tuple(faults),
        usable,
        chosen[0],
        chosen[1],
        kept,
        robust=not all(_is_normal(sample.x[:, j]) for j in kept if not sample.level_counts[j]),
        largest_vif=float(variance_inflation(complete[:, taken]).max()),
        columns=int(taken.sum()),
    )
