"""Agreement between two methods of measurement: Bland–Altman limits and trending."""

from dataclasses import dataclass

import numpy as np

from physiostat.stats.estimate import Estimate
from physiostat.stats.proportion import proportion
from physiostat.stats.resampling import bca_intervals

LIMIT_SDS = 1.96


@dataclass(frozen=True)
class BlandAltman:
    """Of test minus reference. Percentage error is 1.96 SD over the mean of both methods."""

    bias: Estimate
    lower_limit: Estimate
    upper_limit: Estimate
    sd: Estimate
    percentage_error: Estimate


@dataclass(frozen=True)
class Trending:
    """Paired changes; those outside the central square `count`, and agree if in one direction."""

    test_change: np.ndarray
    reference_change: np.ndarray
    counts: np.ndarray
    concordance: Estimate


def bland_altman(
    test: np.ndarray,
    reference: np.ndarray,
    subject: np.ndarray,
    rng: np.random.Generator,
    *,
    resamples: int = 4000,
    widen: bool = False,
) -> BlandAltman:
    """Bias ± 1.96 SD, with BCa intervals from resampling subjects.

    With repeated pairs whose true value varies (Bland and Altman 2007), from one-way ANOVA:
    SD² = MS_within + max(0, MS_between - MS_within) / m,  m = (N² - Σ nᵢ²) / ((k - 1) N).
    With one pair a subject, this is the plain variance of the differences.
    """
    difference = test - reference
    centre = difference.mean()
    index = np.unique(subject, return_inverse=True)[1]
    pairs, total = np.bincount(index), np.bincount(index, difference - centre)
    within = np.bincount(index, (difference - centre - (total / pairs)[index]) ** 2)
    level = np.bincount(index, (test + reference) / 2)
    terms = np.column_stack(
        [np.ones(pairs.size), pairs, pairs**2, total, total**2 / pairs, within, level]
    )
    has_ratio_scale = min(test.min(), reference.min()) >= 0

    def statistics(sums: np.ndarray) -> np.ndarray:
        k, n, n_squared, total, between, within, level = np.moveaxis(sums, -1, 0)
        ms_within = np.maximum(within, 0) / np.maximum(n - k, 1)
        ms_between = (between - total**2 / n) / (k - 1)
        per_subject = (n**2 - n_squared) / ((k - 1) * n)
        sd = np.sqrt(ms_within + np.maximum(ms_between - ms_within, 0) / per_subject)
        bias, reach = centre + total / n, LIMIT_SDS * sd
        error = 100 * reach / np.where(has_ratio_scale & (level > 0), level / n, np.nan)
        return np.stack([bias, bias - reach, bias + reach, sd, error], axis=-1)

    return BlandAltman(*bca_intervals(statistics, terms, resamples, rng, widen=widen))


def trending(
    test: np.ndarray, reference: np.ndarray, subject: np.ndarray, zone: float, *, relative: bool
) -> Trending:
    """Four-quadrant concordance of successive changes, from rows ordered by subject and time.

    A change is left out when both methods move by less than `zone`: percent if `relative`.
    """
    follows = subject[1:] == subject[:-1]
    changes = []
    for values in (test, reference):
        change = np.diff(values)[follows]
        # Rounded, so that a change of exactly the zone's size is outside it.
        changes.append((100 * change / values[:-1][follows] if relative else change).round(9))
    largest = np.abs(changes).max(0)
    counts = (largest >= zone) & (largest > 0)
    agrees = (changes[0] * changes[1] > 0)[counts]
    return Trending(
        changes[0], changes[1], counts, proportion(agrees, subject[1:][follows][counts])
    )
