"""From a forecast of log VO2 to intensity categories and the stop rule."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_range
from physiostat.stats.estimate import Z95

CATEGORIES = ("rest", "low", "medium", "high")
PROBABILITIES = tuple(f"p_{category}" for category in CATEGORIES)
CUTS = (5.0, 7.5, 10.0)
STOP_AT = 0.2


@dataclass(frozen=True)
class IntensityRule:
    """cuts: where low, medium and high begin, in mL/kg/min. stop_at: the P(high) that says stop."""

    cuts: Sequence[float] = CUTS
    stop_at: float = STOP_AT

    def __post_init__(self) -> None:
        if len(self.cuts) != 3 or not 0 < self.cuts[0] < self.cuts[1] < self.cuts[2] < np.inf:
            raise InputError(
                f"cuts is {', '.join(map(str, self.cuts))}; it must be three rising, positive "
                "values in mL/kg/min, such as 5,7.5,10."
            )
        check_range("stop_at", self.stop_at, 0.001, 1)

    def category(self, vo2_ml_kg_min: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.cuts, vo2_ml_kg_min, side="right")

    def probabilities(self, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """Of each category, (4, n), for log VO2 ~ N(mean, sd²)."""
        from scipy.special import ndtr

        below = ndtr((np.log(self.cuts)[:, None] - mean) / sd)
        return np.diff(below, axis=0, prepend=0.0, append=1.0)

    def stops(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities[-1] >= self.stop_at

    def describe(self, mean: np.ndarray, sd: np.ndarray) -> dict[str, np.ndarray]:
        """The output columns. `intensity` numbers the likeliest category."""
        probabilities = self.probabilities(mean, sd)
        return {
            "vo2_ml_kg_min": np.exp(mean),
            "vo2_low": np.exp(mean - Z95 * sd),
            "vo2_high": np.exp(mean + Z95 * sd),
            **dict(zip(PROBABILITIES, probabilities, strict=True)),
            "intensity": probabilities.argmax(axis=0),
            "stop": self.stops(probabilities),
        }

    def table(self, mean: np.ndarray, sd: np.ndarray) -> pl.DataFrame:
        columns = self.describe(mean, sd)
        return pl.DataFrame(columns | {"intensity": category_names(columns["intensity"])})


def category_names(numbers: np.ndarray) -> pl.Series:
    return pl.Series(CATEGORIES).gather(numbers)
