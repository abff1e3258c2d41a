"""The static model, log VO2i = α0 + α1 T + ε, which takes consumption to equal demand."""

from dataclasses import dataclass

import numpy as np

from physiostat.perfusion.model import LEAST_TEMP_SPREAD_C, UNKNOWN
from physiostat.perfusion.segments import Segments
from physiostat.stats.estimate import Estimate


@dataclass(frozen=True)
class StaticModel:
    alpha0: float
    alpha1: float
    q10: Estimate

    def vo2i(self, temp_c: np.ndarray) -> np.ndarray:
        return np.exp(self.alpha0 + self.alpha1 * temp_c)


def fit_static(segments: Segments, clustered: bool) -> StaticModel:
    """Least squares, with errors that are independent or clustered by operation."""
    from scipy.special import stdtrit

    temp_c, log_vo2i = segments.temp_c, np.log(segments.vo2i)
    if temp_c.std() < LEAST_TEMP_SPREAD_C:
        return StaticModel(np.nan, np.nan, UNKNOWN)
    centred = temp_c - temp_c.mean()
    slope = centred @ log_vo2i / (centred @ centred)
    residuals = log_vo2i - log_vo2i.mean() - slope * centred
    if clustered:
        df, scores = (
            len(segments.operations) - 1,
            np.bincount(segments.operation, centred * residuals),
        )
        variance = scores @ scores / (centred @ centred) ** 2 * (df + 1) / df
    else:
        df = len(centred) - 2
        variance = residuals @ residuals / df / (centred @ centred)
    reach = stdtrit(df, 0.975) * np.sqrt(variance)
    q10 = Estimate(*np.exp(10 * (slope + np.array([0, -reach, reach]))).tolist())
    return StaticModel(float(log_vo2i.mean() - slope * temp_c.mean()), float(slope), q10)
