"""Regression on many short series, each with a random intercept, when columns carry noise.

    y = X b + u[series] + e,    e ~ N(0, scale),    u ~ N(0, ratio · scale)

Noise of variance τ² in a raw measurement adds τ² C to the cross-products, with C known from the
columns' derivatives. Subtracting it gives the estimate that noise-free data would give. τ² is the
value at which an instrument, a column that is not a regressor, is orthogonal to the residuals.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from physiostat.stats.marginal import CrossProducts, PenalisedFit, solve_penalised

_RIDGE = 1e-11  # Keeps a subsample solvable when it lacks a rare column.
_MOST_NOISE = 0.85  # Of the variance of any combination of columns.
_MOST_SHRINKAGE = 0.995


def independent_columns(xx: np.ndarray, tolerance: float = 1e-10) -> np.ndarray:
    """The columns that are not combinations of those before them, from X'X."""
    remainder, kept = xx.copy(), []
    for column in range(len(xx)):
        pivot = remainder[column, column]
        if pivot > tolerance * xx[column, column]:
            kept.append(column)
            remainder -= np.outer(remainder[column], remainder[column] / pivot)
    return np.array(kept, dtype=np.intp)


@dataclass(frozen=True)
class Panel:
    """Sums over the columns Z = [X, instrument, y], of which the m in `noisy` carry noise.

    gram: Z'Z. noise: (m, m), what a unit of τ² adds to it.
    sizes, sums: each series' rows, and its (series, columns) totals.
    sum_noise: (series, m, m), the covariance of those totals for a unit of τ².
    """

    gram: np.ndarray
    noise: np.ndarray
    sizes: np.ndarray
    sums: np.ndarray
    sum_noise: np.ndarray
    noisy: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Panel"]) -> "Panel":
        return cls(
            np.sum([part.gram for part in parts], axis=0),
            np.sum([part.noise for part in parts], axis=0),
            np.concatenate([part.sizes for part in parts]),
            np.concatenate([part.sums for part in parts]),
            np.concatenate([part.sum_noise for part in parts]),
            parts[0].noisy,
        )

    def with_regressors(self, kept: np.ndarray) -> "Panel":
        columns = np.r_[kept, len(self.gram) - 2, len(self.gram) - 1]
        still = np.flatnonzero(np.isin(self.noisy, columns))
        return Panel(
            self.gram[np.ix_(columns, columns)],
            self.noise[np.ix_(still, still)],
            self.sizes,
            self.sums[:, columns],
            self.sum_noise[:, still][:, :, still],
            np.searchsorted(columns, self.noisy[still]),
        )

    def whitened(self, ratio: float) -> tuple[np.ndarray, np.ndarray]:
        """Z'V⁻¹Z and its C, where V⁻¹ = I − 11' · ratio / (1 + rows · ratio) in each series."""
        weights = ratio / (1 + self.sizes * ratio)
        scaled = self.sums * np.sqrt(weights)[:, None]
        noise = np.zeros_like(self.gram)
        noise[np.ix_(self.noisy, self.noisy)] = self.noise - np.tensordot(
            weights, self.sum_noise, 1
        )
        return self.gram - scaled.T @ scaled + _RIDGE * np.diag(np.diag(self.gram)), noise


@dataclass(frozen=True)
class PanelFit:
    """`capped` says that the noise variance asked for or found is more than the data can hold."""

    coef: np.ndarray
    scale: float
    ratio: float
    noise_variance: float
    capped: bool


def _solve(gram: np.ndarray, rows: int) -> PenalisedFit:
    return solve_penalised(CrossProducts(gram[:-2, :-2], gram[:-2, -1], gram[-1, -1], rows))


def _noise_variance(panel: Panel, ratio: float, known: float | None) -> tuple[float, bool]:
    from scipy.linalg import eigvalsh
    from scipy.optimize import brentq

    gram, noise = panel.whitened(ratio)
    own = np.ix_(*[np.r_[: len(gram) - 2, len(gram) - 1]] * 2)
    most = _MOST_NOISE / eigvalsh(noise[own], gram[own])[-1]
    if known is not None:
        return min(known, most), known > most

    def moment(variance: float) -> float:
        corrected = gram - variance * noise
        return corrected[-2, -1] - corrected[-2, :-2] @ _solve(corrected, 0).coef

    if moment(0) >= 0:
        return 0.0, False
    return (most, True) if moment(most) <= 0 else (brentq(moment, 0, most, rtol=1e-7), False)


def fit_panel(
    panel: Panel, noise_variance: float | None = None, near: PanelFit | None = None
) -> PanelFit:
    """Maximum likelihood on the corrected cross-products. `near` is a fit to similar data.

    The instrument must be signed so that uncorrected noise makes its moment negative.
    """
    from scipy.optimize import minimize_scalar

    rows, typical = int(panel.sizes.sum()), float(panel.sizes.mean())

    def as_ratio(shrinkage: float) -> float:
        return shrinkage / (1 - shrinkage) / typical

    def solved(ratio: float, variance: float) -> PenalisedFit:
        gram, noise = panel.whitened(ratio)
        return _solve(gram - variance * noise, rows)

    def deviance(shrinkage: float, variance: float) -> float:
        ratio = as_ratio(shrinkage)
        rss = solved(ratio, variance).penalised_rss
        return rows * np.log(rss) + np.log1p(panel.sizes * ratio).sum()

    ratio = near.ratio if near else 1 / typical
    for _ in range(1 if near else 2):
        variance, capped = _noise_variance(panel, ratio, noise_variance)
        # A dynamic panel's likelihood can have two modes, so the first search is on a grid.
        grid = np.linspace(0, 0.95, 11)
        centre = (
            ratio * typical / (1 + ratio * typical)
            if near
            else grid[np.argmin([deviance(point, variance) for point in grid])]
        )
        bounds = max(centre - 0.35, 0), min(centre + 0.35, _MOST_SHRINKAGE)
        best = minimize_scalar(deviance, bounds=bounds, args=(variance,), options={"xatol": 3e-4})
        ratio = as_ratio(best.x)
    fit = solved(ratio, variance)
    return PanelFit(fit.coef, fit.reml_scale(len(fit.coef)), ratio, variance, capped)
