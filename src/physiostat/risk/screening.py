"""Features that cannot serve: too often missing, constant, or giving the outcome away."""

import numpy as np

from physiostat.risk.columns import SMALLEST_GROUP
from physiostat.risk.folds import Sample
from physiostat.stats.roc import auc

MISSING, CONSTANT, GIVEAWAY = "too often missing", "no variation", "gives the outcome away"
_GIVEAWAY_AUROC = 0.95


def _groups(values: np.ndarray, is_category: bool) -> np.ndarray:
    """Levels, or up to 20 bands of a number. Missing is a group too: being recorded can tell."""
    present = values[~np.isnan(values)]
    if not is_category and len(np.unique(present)) > 20:
        edges = np.quantile(present, np.arange(1, 20) / 20)
        values = np.where(np.isnan(values), np.nan, np.searchsorted(edges, values))
    return np.unique(values, return_inverse=True)[1]


def gives_outcome_away(values: np.ndarray, y: np.ndarray, is_category: bool) -> bool:
    """Whether it alone has an AUROC over 0.95, or has values that all but fix the rarer outcome.

    The second needs 90% of their rows to have that outcome, at 50 times its usual odds, and
    those to be a third of all who have it.
    """
    rare = y if y.mean() <= 0.5 else 1 - y
    odds = 50 * rare.mean() / (1 - rare.mean())
    pure = max(0.9, odds / (1 + odds))
    group = _groups(values, is_category)
    sizes, events = np.bincount(group), np.bincount(group, rare)
    large = sizes >= SMALLEST_GROUP
    rates = np.where(large, events / sizes, rare.mean())
    certain = events[large & (rates >= pure)].sum()
    # A strong measurement also has pure bands at its extreme, so this is for few values only.
    if len(sizes) > 10 and not is_category:
        certain = rare[np.isnan(values)].sum() * (rates[-1] >= pure)
    present = ~np.isnan(values)
    if present.sum() >= SMALLEST_GROUP and rare[present].mean() >= pure:
        certain = rare[present].sum()
    if certain >= rare.sum() / 3:
        return True
    # Each row is scored by the others in its group, or chance alone would fit small tables.
    others = np.where(large[group], (events[group] - rare) / np.maximum(sizes[group] - 1, 1), 0.5)
    ranked = auc(values[present], y[present]) if present.all() and not is_category else 0.5
    return max(auc(others, rare), ranked, 1 - ranked) >= _GIVEAWAY_AUROC


def screen(sample: Sample, max_missing: float) -> list[str]:
    """Each feature's fault, or an empty string."""
    faults = []
    for values, levels in zip(sample.x.T, sample.level_counts, strict=True):
        counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
        common = counts[counts >= SMALLEST_GROUP] if levels else counts
        if counts.sum() < SMALLEST_GROUP or np.isnan(values).mean() > max_missing:
            faults.append(MISSING)
        elif common.sum() - common.max(initial=0) < SMALLEST_GROUP:
            faults.append(CONSTANT)
        else:
            faults.append(GIVEAWAY * gives_outcome_away(values, sample.y, bool(levels)))
    return faults
