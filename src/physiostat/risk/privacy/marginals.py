"""Each feature's distribution, from histograms with Gaussian noise.

A patient falls in one cell of each histogram, so each has sensitivity 1. Cells are chosen from
a fixed grid, from what the study file declares, and from counts that are already noised.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from physiostat.risk.columns import SMALLEST_GROUP, Feature
from physiostat.risk.privacy.budget import Secret

_OCTAVES = 2.0 ** np.arange(-30, 51)
_GRID = np.concatenate([-_OCTAVES[::-1], _OCTAVES])
_REFINEMENTS = 3
_MOST_PARTS = 4
_MOST_CELLS = 24
# Parts of the budget μ², for one histogram of each sort.
_TOTAL_SHARE = _LEVELS_SHARE = _KINDS_SHARE = _REFINEMENT_SHARE = 1.0
_OCTAVES_SHARE = 2.0
_NUMBER_SHARE = _KINDS_SHARE + _OCTAVES_SHARE + _REFINEMENTS * _REFINEMENT_SHARE
# More levels than a model can have, so more than one patient can add to its lists.
_MOST_LEVELS = 2_000


@dataclass(frozen=True, eq=False)
class Marginal:
    """Cell i runs from `low[i]` up to `high[i]`. One more cell, the last, is "missing".

    shares: of each cell, the last one too.
    whole: the values are whole numbers, or positions of levels.
    """

    low: np.ndarray
    high: np.ndarray
    shares: np.ndarray
    whole: bool
    is_category: bool = False

    def cells(self, values: np.ndarray) -> np.ndarray:
        # A level that was held back must look the same as one that was never listed.
        missing = ~np.isin(values, self.low) if self.is_category else np.isnan(values)
        return np.where(missing, len(self.low), _nearest(values, self.low, self.high))

    def values(self, cells: np.ndarray, within: np.ndarray) -> np.ndarray:
        """The point that is the fraction `within` of the way through each cell."""
        low, high = np.append(self.low, np.nan)[cells], np.append(self.high, np.nan)[cells]
        values = low + within.clip(0, 1 - 1e-6) * (high - low)
        return np.floor(values) if self.whole else values * (np.abs(values) > _OCTAVES[0])

    def quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        ends = np.cumsum(self.shares)
        cells = np.searchsorted(ends[:-1], probabilities * ends[-1], side="right")
        return self.values(cells, 1 - (ends[cells] - probabilities) / self.shares[cells])


_UNSEEN = Marginal(np.empty(0), np.empty(0), np.ones(1), whole=False)


@dataclass(frozen=True)
class _Counter:
    """Every look at the data goes through here. `sd` is the noise of a share of 1."""

    sd: float
    secret: Secret

    def __call__(self, cells: np.ndarray, size: int, share: float) -> tuple[np.ndarray, float]:
        sd = self.sd / math.sqrt(share)
        counts = np.bincount(cells.astype(np.int64), minlength=size)
        return np.round(counts + sd * self.secret.normal(size)), sd


def _nearest(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.searchsorted((high[:-1] + low[1:]) / 2, values, side="right")


def _adding_up(counts: np.ndarray, total: float) -> np.ndarray:
    """The nearest counts that are not negative and add up to `total`."""
    shifts = (np.cumsum(np.sort(counts)[::-1]) - total) / np.arange(1, len(counts) + 1)
    return np.maximum(counts - shifts.max(), 0)


def _category(
    values: np.ndarray, levels: int, count: _Counter, patients: float, least_sds: float | None
) -> Marginal:
    """`least_sds` is for levels found in the data, whose being listed is itself private.

    One patient can lift a level onto the list only if at most SMALLEST_GROUP have it, so a level
    must clear that by far. Those who have it would also leave the missing, which therefore
    are not counted but are what remains.
    """
    if least_sds is None:
        counts, _ = count(np.nan_to_num(values, nan=levels), levels + 1, _LEVELS_SHARE)
        kept = np.arange(levels)
    else:
        counts, sd = count(values[~np.isnan(values)], levels, _LEVELS_SHARE)
        kept = np.flatnonzero(counts > SMALLEST_GROUP + 0.5 + least_sds * sd)
        counts = np.append(counts[kept], patients - counts[kept].sum())
    shares = _adding_up(counts, patients) / patients
    return Marginal(kept + 0.0, kept + 1.0, shares, whole=True, is_category=True)


def _occupied(counts: np.ndarray, sd: float) -> np.ndarray:
    """Cells that noise alone would hardly fill, and the likely ones that adjoin them."""
    sure = -ndtri(1e-4 / len(counts)) * sd
    pairs = counts[:-1] + counts[1:] > math.sqrt(2) * sure
    kept = (counts > sure) | np.append(pairs, False) | np.append(False, pairs)
    likely = counts > sd
    runs = np.cumsum(~likely)
    return likely & np.isin(runs, runs[kept & likely])


def _split(low: float, high: float, parts: int, whole: bool) -> np.ndarray:
    edges = np.linspace(low, high, parts + 1)
    return np.unique(np.ceil(edges)) if whole else edges


def _number(
    values: np.ndarray, bounds: tuple[float, float] | None, count: _Counter, patients: float
) -> Marginal:
    """Find the octaves that hold the values, then split the fuller cells and count again."""
    kinds, sd = count(np.where(np.isnan(values), 2, values % 1 == 0), 3, _KINDS_SHARE)
    fractional, integral, missing = _adding_up(kinds, patients)
    whole = bool(fractional < min(3 * sd, integral / 2))
    values = values[~np.isnan(values)]
    lowest, highest = bounds or (_GRID[0], _GRID[-1])
    if whole and math.ceil(lowest) <= highest:
        edges = np.unique(np.ceil(_GRID.clip(lowest, math.floor(highest) + 1)))
    else:
        whole, edges = False, np.unique(_GRID.clip(lowest, highest))
    if len(edges) < 2:
        return _UNSEEN
    low, high = edges[:-1], edges[1:]
    counts, sd = count(_nearest(values, low, high), len(low), _OCTAVES_SHARE)
    kept = _occupied(counts, sd)
    if not kept.any():
        return _UNSEEN
    low, high, counts = low[kept], high[kept], counts[kept]
    variances = np.full(len(low), sd**2)
    for _ in range(_REFINEMENTS):
        enough = max(counts.sum() / _MOST_CELLS, 3 * count.sd)
        parts = (counts // enough).clip(1, _MOST_PARTS).astype(int)
        splits = [_split(*cell, whole) for cell in zip(low, high, parts, strict=True)]
        low = np.concatenate([edges[:-1] for edges in splits])
        high = np.concatenate([edges[1:] for edges in splits])
        parent = np.repeat(np.arange(len(splits)), [len(edges) - 1 for edges in splits])
        finer, sd = count(_nearest(values, low, high), len(low), _REFINEMENT_SHARE)
        counts, variances = _reconciled(counts, variances, finer, sd, parent)
        kept = (counts > np.sqrt(variances)) | (counts == counts.max())
        low, high, counts, variances = low[kept], high[kept], counts[kept], variances[kept]
    present = (1 - missing / patients) * counts / counts.sum()
    return Marginal(low, high, np.append(present, missing / patients), whole)


def _reconciled(
    counts: np.ndarray, variances: np.ndarray, finer: np.ndarray, sd: float, parent: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The finer counts and their variances, given also the earlier counts of their parents."""
    parts = np.bincount(parent)
    gain = sd**2 / (variances + parts * sd**2)
    totals = counts + variances * gain / sd**2 * (np.bincount(parent, finer) - counts)
    children = [_adding_up(finer[parent == i], max(total, 1)) for i, total in enumerate(totals)]
    return np.concatenate(children), sd**2 * (1 - gain[parent])


def noised_marginals(
    x: np.ndarray,
    features: Sequence[Feature],
    found_levels: Collection[str],
    mu: float,
    level_delta: float,
    secret: Secret,
) -> tuple[list[Marginal], float]:
    """Each feature's marginal and the noised number of patients, for a budget of `mu`.

    x: one row a patient.
    found_levels: the features whose levels came from the data.
    level_delta: the chance allowed that a level shows which is listed because of one patient.
    """
    shares = sum(_LEVELS_SHARE if feature.levels else _NUMBER_SHARE for feature in features)
    count = _Counter(math.sqrt(_TOTAL_SHARE + shares) / mu, secret)
    patients = max(1.0, float(count(np.zeros(len(x)), 1, _TOTAL_SHARE)[0][0]))
    least_sds = -ndtri(level_delta / _MOST_LEVELS)
    marginals = [
        _category(
            values,
            len(feature.levels),
            count,
            patients,
            least_sds if feature.name in found_levels else None,
        )
        if feature.levels
        else _number(values, feature.range, count, patients)
        for values, feature in zip(x.T, features, strict=True)
    ]
    return marginals, patients


def independent_rows(
    marginals: Sequence[Marginal], rows: int, rng: np.random.Generator
) -> np.ndarray:
    """A Latin hypercube, so that few rows follow every marginal closely."""
    evenly = (np.arange(rows) + 0.5) / rows
    return np.column_stack([rng.permutation(marginal.quantiles(evenly)) for marginal in marginals])
