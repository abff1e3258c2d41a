"""The training rows of one fold, with what every trial on them can share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from physiostat.risk.columns import SMALLEST_GROUP

Settings = Mapping[str, Any]
BINS = 64


def _edges(values: np.ndarray) -> np.ndarray:
    """Cuts near the quantiles, each midway between two values, with many rows on either side."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    below = np.cumsum(counts)[:-1]
    cuts = np.flatnonzero((below >= SMALLEST_GROUP) & (counts.sum() - below >= SMALLEST_GROUP))
    if len(cuts) >= BINS:
        wanted = np.searchsorted(below[cuts], counts.sum() * np.arange(1, BINS) / BINS)
        cuts = cuts[np.unique(wanted.clip(max=len(cuts) - 1))]
    edges = np.full(BINS, np.inf)
    edges[: len(cuts)] = (distinct[cuts] + distinct[cuts + 1]) / 2
    return edges


@dataclass(frozen=True, eq=False)
class Training:
    """`shared` keeps what a library builds from these rows."""

    x: np.ndarray
    y: np.ndarray
    shared: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def edges(self) -> np.ndarray:
        """(columns, BINS): bin b holds the values up to edges[b]."""
        return np.array([_edges(values) for values in self.x.T])

    @cached_property
    def codes(self) -> np.ndarray:
        """(columns, rows) of bin numbers."""
        pairs = zip(self.edges, self.x.T, strict=True)
        return np.array([np.searchsorted(edges, values) for edges, values in pairs], dtype=np.uint8)

    @property
    def binned(self) -> np.ndarray:
        """(rows, columns) of bin numbers, NaN where missing."""
        return np.where(np.isnan(self.x), np.nan, self.codes.T.astype(np.float32))

    @property
    def log_odds(self) -> float:
        return float(np.log(self.y.mean() / (1 - self.y.mean())))

    def event_weight(self, settings: Settings) -> float:
        """From 1 at `balance` 0 to the weight that balances the classes at 1.

        A weight w adds log w to the fitted log odds. Every learner takes that off again.
        """
        return float(np.exp(-self.log_odds * settings["balance"]))

    def weights(self, settings: Settings) -> np.ndarray:
        return np.where(self.y == 1, self.event_weight(settings), 1.0)
