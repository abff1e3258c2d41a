"""From a feature matrix to what an algorithm sees: one-hot coding, scaling, MICE and PCA.

Everything here is fitted to training rows and holds only aggregates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from physiostat.risk.columns import SMALLEST_GROUP

MICE_SWEEPS = 10
PCA_VARIANCE = 0.95
_MOST_CODES = 7
_IMPUTED_SDS = 4
_COUPLED_CELLS = 1_000_000


@dataclass(frozen=True, eq=False)
class Coding:
    """Column j is feature `source[j]`, or whether that equals `level[j]` (NaN: the number itself).

    known: (features, most levels) marks the levels that training saw often enough; any other
        counts as missing. A number's row is all False.
    limits: (2, columns); numbers beyond them are drawn in.
    """

    source: np.ndarray
    level: np.ndarray
    known: np.ndarray
    limits: np.ndarray
    centre: np.ndarray
    scale: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        values = x[:, self.source]
        missing = np.isnan(x)
        for j in np.flatnonzero(self.known.any(axis=1)):
            missing[:, j] = ~np.isin(x[:, j], np.flatnonzero(self.known[j]))
        coded = np.where(np.isnan(self.level), np.clip(values, *self.limits), values == self.level)
        return np.where(missing[:, self.source], np.nan, (coded - self.centre) / self.scale)

    @cached_property
    def blocks(self) -> list[slice]:
        """Each feature's columns, which are missing together."""
        starts = np.unique(self.source, return_index=True)[1]
        return [slice(*ends) for ends in pairwise([*starts, len(self.source)])]

    def usual_ranges(self) -> dict[int, tuple[float, float]]:
        """For each feature that is a number, a range that held the bulk of its training values."""
        low = np.maximum(self.limits[0], self.centre - 5 * self.scale)
        high = np.minimum(self.limits[1], self.centre + 5 * self.scale)
        # A limit is rounded outwards, often to 0, which would hide a unit with smaller numbers.
        low = np.where((self.centre > self.scale) & (low <= 0), self.centre / 4, low)
        return {
            int(self.source[j]): (low[j], high[j]) for j in np.flatnonzero(np.isnan(self.level))
        }


def _limits(values: np.ndarray) -> tuple[float, float]:
    """The central 99%, rounded outwards so that a limit is no patient's own value."""
    tail = min(0.25, max(0.005, 2 / len(values)))
    low, high = np.quantile(values, [tail, 1 - tail])
    if low == high:
        return -np.inf, np.inf
    step = 10 ** np.floor(np.log10((high - low) / 5))
    return np.floor(low / step) * step, np.ceil(high / step) * step


def _centre_and_scale(values: np.ndarray, robust: bool) -> tuple[float, float]:
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
    spread = values.std() or 1.0
    return (median, (high - low) or spread) if robust else (values.mean(), spread)


def fit_coding(
    x: np.ndarray, level_counts: np.ndarray, kept: np.ndarray, *, robust: bool, tamed: bool
) -> Coding:
    """Code the `kept` features. A category's commonest level is its reference.

    tamed: draw in extreme numbers; and since a few small whole numbers may be codes rather than
        amounts, give the inner ones indicators too.
    """
    known = np.zeros((x.shape[1], max(1, level_counts.max())), dtype=bool)
    unlimited, columns = (-np.inf, np.inf), []
    for j in kept:
        values = x[~np.isnan(x[:, j]), j]
        distinct, counts = np.unique(values, return_counts=True)
        levels = distinct[counts >= SMALLEST_GROUP]
        if level_counts[j]:
            known[j, levels.astype(int)] = True
            levels = levels[levels != distinct[counts.argmax()]] if len(levels) else levels
        elif len(values) >= SMALLEST_GROUP:
            limits = _limits(values) if tamed else unlimited
            columns.append((j, np.nan, *limits, *_centre_and_scale(values.clip(*limits), robust)))
            may_be_codes = tamed and len(distinct) <= _MOST_CODES and (distinct % 1 == 0).all()
            levels = levels[1:-1] if may_be_codes else levels[:0]
        columns += [(j, level, *unlimited, 0.0, 1.0) for level in levels]
    table = np.array(columns).reshape(-1, 6).T.copy()
    return Coding(table[0].astype(np.int64), table[1], known, table[2:4], table[4], table[5])


@dataclass(frozen=True, eq=False)
class Imputer:
    """Chained equations: a missing column j becomes mean[j] + (row − mean) · slopes[:, j].

    Every column has an equation, as any may be missing at a new site.
    """

    mean: np.ndarray
    slopes: np.ndarray
    limits: np.ndarray

    def __call__(self, coded: np.ndarray, blocks: Sequence[slice]) -> np.ndarray:
        missing = np.isnan(coded)
        centred = np.where(missing, 0.0, coded - self.mean)
        counts, absent = missing.sum(axis=1), missing[:, [block.start for block in blocks]]
        # Gap by gap, a missing category would cost the square of its levels.
        wide = counts**2 > absent.sum(axis=1) * len(self.mean)
        if wide.any():
            centred[wide] = self._sweep_features(centred[wide], absent[wide], blocks)
            counts[wide] = 0
        waiting = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        while len(waiting):
            most = counts[waiting[0]]
            rows, waiting = np.split(waiting, [max(8, _COUPLED_CELLS // most**2)])
            # Each row's missing columns first; those with fewer gaps are padded with known ones.
            columns = np.argsort(~missing[rows], axis=1, kind="stable")[:, :most].T.copy()
            from_known = (centred[rows] @ self.slopes)[np.arange(len(rows)), columns]
            centred[rows, columns] += self._sweep_gaps(columns, missing[rows, columns], from_known)
        return centred + self.mean

    def _sweep_features(
        self, centred: np.ndarray, absent: np.ndarray, blocks: Sequence[slice]
    ) -> np.ndarray:
        """`absent` is (rows, features). A row that lacks one feature is settled by one sweep."""
        low, high = self.limits - self.mean
        coupled = absent & (absent.sum(axis=1, keepdims=True) > 1)
        for gaps in [absent] + [coupled] * (MICE_SWEEPS - 1):
            for feature in np.flatnonzero(gaps.any(axis=0)).tolist():
                rows, block = np.flatnonzero(gaps[:, feature]), blocks[feature]
                guess = centred[rows] @ self.slopes[:, block]
                centred[rows, block] = guess.clip(low[block], high[block])
        return centred

    def _sweep_gaps(
        self, columns: np.ndarray, is_gap: np.ndarray, from_known: np.ndarray
    ) -> np.ndarray:
        """Arrays of (gaps, rows). Only a row's gaps change, so a sweep need visit nothing else."""
        coupling = [self.slopes.take(columns * len(self.mean) + column) for column in columns]
        low, high = (self.limits - self.mean)[:, columns] * is_gap
        filled = np.zeros(columns.shape)
        for _ in range(MICE_SWEEPS):
            before = filled.copy()
            for k, slopes in enumerate(coupling):
                guess = from_known[k] + np.einsum("gr,gr->r", slopes, filled)
                filled[k] = np.minimum(np.maximum(guess, low[k]), high[k])
            if np.array_equal(before, filled):
                break
        return filled


def fit_imputer(coded: np.ndarray, coding: Coding) -> Imputer:
    """Ridge regressions of each feature on the others, from cross-products."""
    missing = np.isnan(coded)
    count = np.maximum((~missing).sum(axis=0), 1)
    mean = np.nansum(coded, axis=0) / count
    centred = np.where(missing, 0.0, coded - mean)
    variance = (centred**2).sum(axis=0) / count
    reach = np.outer([-_IMPUTED_SDS, _IMPUTED_SDS], np.sqrt(variance))
    limits = np.where(np.isnan(coding.level), mean + reach, [[0.0], [1.0]])
    blocks = coding.blocks
    gaps = [np.flatnonzero(missing[:, block.start]) for block in blocks]
    slopes, (low, high) = np.zeros((len(mean), len(mean))), limits - mean
    products = centred.T @ centred + np.diag(SMALLEST_GROUP * variance + 1e-9)
    for _ in range(MICE_SWEEPS):
        precision = np.linalg.inv(products)
        for block, rows in zip(blocks, gaps, strict=True):
            if len(rows):
                absent = centred[rows]
                _refit(slopes[:, block], block, products, absent, precision)
                products[:, block] -= absent.T @ absent[:, block]
                guess = (absent @ slopes[:, block]).clip(low[block], high[block])
                centred[rows, block] = absent[:, block] = guess
                products[:, block] += absent.T @ guess
                products[block] = products[:, block].T
    precision = np.linalg.inv(products)
    for block, rows in zip(blocks, gaps, strict=True):
        if not len(rows):
            slopes[:, block] = _regress(precision, block)
    return Imputer(mean, slopes, limits)


def _regress(precision: np.ndarray, block: slice) -> np.ndarray:
    """Slopes of the `block` columns on all others: −P[:, b] P[b, b]⁻¹."""
    slopes = -precision[:, block] @ np.linalg.inv(precision[block, block])
    slopes[block] = 0
    return slopes


def _refit(
    slopes: np.ndarray,
    block: slice,
    products: np.ndarray,
    absent: np.ndarray,
    precision: np.ndarray,
) -> None:
    """Move `slopes` to the regression whose cross-products are `products` less `absent`'s own.

    Conjugate gradients, preconditioned by all rows' precision. A few steps from the last sweep's
    slopes replace a matrix inverse for each column, whose total cost grows as columns⁴.
    """
    of_all_rows = _regress(precision, block)
    enough = 1e-8 * np.trace(products[block, block])
    residual = products[:, block] - products @ slopes
    residual -= absent.T @ (absent[:, block] - absent @ slopes)
    direction, previous = np.zeros(slopes.shape), np.inf
    for _ in range(len(slopes)):
        residual[block] = 0
        step = precision @ residual
        step += of_all_rows @ step[block]
        step[block] = 0
        if (left := np.vdot(residual, step)) <= enough:
            break
        direction, previous = step + left / previous * direction, left
        curved = products @ direction - absent.T @ (absent @ direction)
        length = left / np.vdot(direction, curved)
        slopes += length * direction
        residual -= length * curved


def variance_inflation(complete: np.ndarray) -> np.ndarray:
    """1 / (1 − R²) of each column on the others."""
    centred = complete - complete.mean(axis=0)
    norms = np.linalg.norm(centred, axis=0)
    unit = centred / np.where(norms > 1e-9, norms, np.inf)
    correlation = unit.T @ unit
    np.fill_diagonal(correlation, 1 + 1e-9)
    return np.diag(np.linalg.inv(correlation))


def principal_axes(complete: np.ndarray) -> np.ndarray:
    """The fewest principal components that hold 95% of the variance, as columns."""
    centred = complete - complete.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    held = np.cumsum(variances[::-1])
    return axes[:, ::-1][:, : np.searchsorted(held, PCA_VARIANCE * held[-1]) + 1].copy()


@dataclass(frozen=True, eq=False)
class Preparation:
    """An algorithm's inputs are `native` (with gaps), `mice`, or `pca` (after MICE)."""

    coding: Coding
    imputer: Imputer
    axes: np.ndarray

    def __call__(self, x: np.ndarray) -> dict[str, np.ndarray]:
        coded = self.coding(x)
        complete = self.imputer(coded, self.coding.blocks)
        rotated = (complete - self.imputer.mean) @ self.axes
        return {"native": coded, "mice": complete, "pca": rotated}


def fit_preparation(x: np.ndarray, coding: Coding) -> Preparation:
    coded = coding(x)
    imputer = fit_imputer(coded, coding)
    axes = principal_axes(imputer(coded, coding.blocks)) if coded.shape[1] else np.zeros((0, 0))
    return Preparation(coding, imputer, axes)
