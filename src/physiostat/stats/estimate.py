"""A number with its 95% interval."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

Z95 = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    """In JSON, `{"estimate", "low", "high"}`. Formats as `0.73 [0.57, 0.90]` with `:.2f`."""

    estimate: float
    low: float
    high: float

    @classmethod
    def from_se(cls, estimate: float, se: float) -> "Estimate":
        return cls(float(estimate), float(estimate - Z95 * se), float(estimate + Z95 * se))

    @classmethod
    def from_draws(cls, draws: ArrayLike, estimate: float | None = None) -> "Estimate":
        """The central 95% of `draws`, around their median unless `estimate` is given."""
        low, median, high = np.quantile(np.asarray(draws, dtype=float), [0.025, 0.5, 0.975])
        return cls(float(median if estimate is None else estimate), float(low), float(high))

    def covers(self, value: float) -> bool:
        return self.low <= value <= self.high

    def __format__(self, spec: str) -> str:
        spec = spec or ".3g"
        if math.isnan(self.estimate):
            return "not estimated"
        if math.isnan(self.low):
            return f"{self.estimate:{spec}}"
        return f"{self.estimate:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"

    def __str__(self) -> str:
        return format(self)
