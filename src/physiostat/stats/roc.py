"""ROC analysis. A higher score speaks for the outcome; the direction is never guessed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from physiostat.errors import InputError
from physiostat.stats.estimate import Z95, Estimate


@dataclass(frozen=True)
class RocCurve:
    """A score at or above a threshold is called positive.

    thresholds: from +inf down to -inf, midway between neighbouring distinct scores.
    """

    thresholds: np.ndarray
    sensitivity: np.ndarray
    specificity: np.ndarray


@dataclass(frozen=True)
class AucComparison:
    """The first AUC minus the second, with a two-sided p value."""

    difference: Estimate
    p_value: float


def split_by_outcome(scores: ArrayLike, outcome: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The scores of the cases and those of the controls."""
    values, is_case = np.asarray(scores, dtype=float), np.asarray(outcome, dtype=bool)
    if np.isnan(values).any():
        raise InputError("ROC analysis needs a score for every row; some are missing.")
    if is_case.all() or not is_case.any():
        raise InputError(
            f"ROC analysis needs both outcomes; {is_case.sum()} of {is_case.size} are positive."
        )
    return values[is_case], values[~is_case]


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each value, the share of `others` below it, ties counting half."""
    ordered = np.sort(others)
    below = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return below / (2 * ordered.size)


def _placements(scores: ArrayLike, outcome: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    cases, controls = split_by_outcome(scores, outcome)
    return _share_below(cases, controls), 1 - _share_below(controls, cases)


def _variance(
    of_cases: np.ndarray, of_controls: np.ndarray, outcome: ArrayLike, clusters: ArrayLike | None
) -> float:
    if min(of_cases.size, of_controls.size) < 2:
        return math.nan
    if clusters is None:
        return float(sum(part.var(ddof=1) / part.size for part in (of_cases, of_controls)))
    is_case = np.asarray(outcome, dtype=bool)
    names, cluster = np.unique(np.asarray(clusters), return_inverse=True)
    variance, sums = 0.0, []
    for part, member in ((of_cases, cluster[is_case]), (of_controls, cluster[~is_case])):
        count = np.unique(member).size
        if count < 2:
            return math.nan
        sums.append(np.bincount(member, part - part.mean(), names.size) / part.size)
        variance += count / (count - 1) * float(sums[-1] @ sums[-1])
    return max(0.0, float(variance + 2 * names.size / (names.size - 1) * (sums[0] @ sums[1])))


def auc(scores: ArrayLike, outcome: ArrayLike) -> float:
    """P(a case scores above a control) + P(they tie) / 2."""
    cases, controls = split_by_outcome(scores, outcome)
    return float(_share_below(np.sort(cases), controls).mean())


def delong(
    scores: ArrayLike, outcome: ArrayLike, clusters: ArrayLike | None = None
) -> tuple[float, float]:
    """The AUC and its variance (DeLong et al. 1988), which is NaN with one case or control.

    var = var(case placements) / cases + var(control placements) / controls

    Rows with the same value in `clusters` may be correlated (Obuchowski 1997).
    """
    of_cases, of_controls = _placements(scores, outcome)
    return float(of_cases.mean()), _variance(of_cases, of_controls, outcome, clusters)


def auc_interval(
    scores: ArrayLike, outcome: ArrayLike, clusters: ArrayLike | None = None
) -> Estimate:
    """AUC ± 1.96 DeLong standard errors, kept within 0 to 1, as in pROC.

    Perfect separation would give an interval of no width; it gets Newcombe's score interval.
    """
    area, variance = delong(scores, outcome, clusters)
    if variance == 0 and area in (0, 1):
        is_case = np.asarray(outcome, dtype=bool)
        unit = np.arange(is_case.size) if clusters is None else np.asarray(clusters)
        bound = _separation_bound(np.unique(unit[is_case]).size, np.unique(unit[~is_case]).size)
        return Estimate(1.0, bound, 1.0) if area else Estimate(0.0, 0.0, 1 - bound)
    low, high = np.clip(area + np.array([-Z95, Z95]) * math.sqrt(variance), 0, 1)
    return Estimate(area, float(low), float(high))


def _separation_bound(cases: int, controls: int) -> float:
    """The lowest AUC that is within 1.96 of its own standard errors of 1 (Newcombe 2006)."""
    area = np.linspace(0, 1, 10_001)
    shared = ((cases + controls) / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
    variance = area * (1 - area) * (1 + shared) / (cases * controls)
    return float(area[(1 - area) ** 2 <= Z95**2 * variance][0])


def compare_aucs(
    first: ArrayLike, second: ArrayLike, outcome: ArrayLike, clusters: ArrayLike | None = None
) -> AucComparison:
    """DeLong's test for two scores of the same subjects."""
    pairs = zip(_placements(first, outcome), _placements(second, outcome), strict=True)
    of_cases, of_controls = (one - other for one, other in pairs)
    difference = float(of_cases.mean())
    se = math.sqrt(_variance(of_cases, of_controls, outcome, clusters))
    if se == 0:
        p_value = 1.0 if difference == 0 else math.nan
    else:
        p_value = math.erfc(abs(difference) / se / math.sqrt(2))
    return AucComparison(Estimate.from_se(difference, se), p_value)


def roc_curve(scores: ArrayLike, outcome: ArrayLike) -> RocCurve:
    cases, controls = map(np.sort, split_by_outcome(scores, outcome))
    distinct = np.unique(np.concatenate([cases, controls]))[::-1]
    missed = np.r_[cases.size, np.searchsorted(cases, distinct)]
    cleared = np.r_[controls.size, np.searchsorted(controls, distinct)]
    # Between adjacent floats the midpoint may round down onto the lower score.
    middles = np.maximum((distinct[:-1] + distinct[1:]) / 2, np.nextafter(distinct[1:], np.inf))
    return RocCurve(
        np.r_[np.inf, middles, -np.inf],
        (cases.size - missed) / cases.size,
        cleared / controls.size,
    )


def sensitivity_specificity(
    scores: ArrayLike, outcome: ArrayLike, threshold: float
) -> tuple[float, float]:
    cases, controls = split_by_outcome(scores, outcome)
    return float((cases >= threshold).mean()), float((controls < threshold).mean())


def youden_threshold(scores: ArrayLike, outcome: ArrayLike) -> float:
    """The threshold with the greatest sensitivity + specificity; of equals, the lowest."""
    curve = roc_curve(scores, outcome)
    youden = curve.sensitivity + curve.specificity
    return float(curve.thresholds[youden >= youden.max() - 1e-12][-1])


def resampled_youden_thresholds(
    scores: np.ndarray, outcome: np.ndarray, unit: np.ndarray, blocks: Iterable[np.ndarray]
) -> np.ndarray:
    """`youden_threshold` in each resample that has both outcomes. The scores must vary.

    unit: each row's patient, numbered from 0.
    blocks: resamples × units; how often each unit is drawn.
    """
    order = np.argsort(scores)
    ordered, is_case, unit = scores[order], outcome[order].astype(float), unit[order]
    tied_with_next = np.flatnonzero(np.diff(ordered, append=ordered[-1]) == 0)
    found = []
    for counts in blocks:
        weights = counts.take(unit, axis=1)
        cases, total = (weights @ is_case)[:, None], weights.sum(1, keepdims=True)
        # Youden's index of a cut after each row, times cases × controls: whole, so ties are exact.
        youden = (weights * (cases - total * is_case)).cumsum(1)
        youden[:, tied_with_next] = -np.inf
        below = youden.argmax(1)
        # The cut lies midway to the next score that the resample holds.
        beyond = (weights > 0) & (np.arange(unit.size) > below[:, None])
        above = np.where(beyond.any(1), beyond.argmax(1), -1)
        has_both = ((cases > 0) & (cases < total))[:, 0]
        found.append((ordered[below] + ordered[above])[has_both] / 2)
    return np.concatenate(found)


def grey_zone(scores: ArrayLike, outcome: ArrayLike, level: float = 0.9) -> tuple[float, float]:
    """The scores from `low` to `high` that settle nothing; NaN if there are none.

    Ruling out below `low` keeps sensitivity at `level`; ruling in above `high`, specificity.
    """
    low = threshold_for_sensitivity(scores, outcome, level)
    mirrored = -np.asarray(scores, dtype=float), ~np.asarray(outcome, dtype=bool)
    high = -threshold_for_sensitivity(*mirrored, level)
    return (low, high) if low <= high else (math.nan, math.nan)


def threshold_for_sensitivity(scores: ArrayLike, outcome: ArrayLike, sensitivity: float) -> float:
    """The highest score such that `scores >= it` has at least this sensitivity."""
    cases = np.sort(split_by_outcome(scores, outcome)[0])
    return float(cases[-max(1, math.ceil(sensitivity * cases.size - 1e-9))])


def cases_for_auc(area: float, power: float, alpha: float, controls_per_case: float = 1) -> float:
    """The cases needed to tell `area` from 0.5, two-sided (Obuchowski et al. 2004).

    n = (z_α √(0.0792 (1 + 1/κ)) + z_β √V)² / (area - 0.5)², where κ is controls per case,
    V = 0.0099 exp(-A²/2) (5A² + 8 + (A² + 8)/κ) and A = 1.414 Φ⁻¹(area)
    """
    z = NormalDist().inv_cdf
    a2 = (1.414 * z(area)) ** 2
    variance = 0.0099 * math.exp(-a2 / 2) * (5 * a2 + 8 + (a2 + 8) / controls_per_case)
    null_variance = 0.0792 * (1 + 1 / controls_per_case)
    spread = z(1 - alpha / 2) * math.sqrt(null_variance) + z(power) * math.sqrt(variance)
    return (spread / (area - 0.5)) ** 2
