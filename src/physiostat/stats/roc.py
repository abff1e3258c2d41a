"""ROC analysis. A higher score speaks for the outcome; the direction is never guessed."""

import math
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


def _variance(of_cases: np.ndarray, of_controls: np.ndarray) -> float:
    if min(of_cases.size, of_controls.size) < 2:
        return math.nan
    return float(sum(part.var(ddof=1) / part.size for part in (of_cases, of_controls)))


def auc(scores: ArrayLike, outcome: ArrayLike) -> float:
    """P(a case scores above a control) + P(they tie) / 2."""
    cases, controls = split_by_outcome(scores, outcome)
    return float(_share_below(np.sort(cases), controls).mean())


def delong(scores: ArrayLike, outcome: ArrayLike) -> tuple[float, float]:
    """The AUC and its variance (DeLong et al. 1988), which is NaN with one case or control.

    var = var(case placements) / cases + var(control placements) / controls
    """
    of_cases, of_controls = _placements(scores, outcome)
    return float(of_cases.mean()), _variance(of_cases, of_controls)


def auc_interval(scores: ArrayLike, outcome: ArrayLike) -> Estimate:
    """AUC ± 1.96 DeLong standard errors, kept within 0 to 1, as in pROC."""
    area, variance = delong(scores, outcome)
    low, high = np.clip(area + np.array([-Z95, Z95]) * math.sqrt(variance), 0, 1)
    return Estimate(area, float(low), float(high))


def compare_aucs(first: ArrayLike, second: ArrayLike, outcome: ArrayLike) -> AucComparison:
    """DeLong's test for two scores of the same subjects."""
    pairs = zip(_placements(first, outcome), _placements(second, outcome), strict=True)
    of_cases, of_controls = (one - other for one, other in pairs)
    difference, se = float(of_cases.mean()), math.sqrt(_variance(of_cases, of_controls))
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
