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

_RIDGE = 1e-11  # Gives a rare column that a subsample lacks a coefficient of zero.
_MOST_NOISE = 0.85  # Of the variance of any combination of columns.
_SHRINKAGES = np.linspace(0, 0.99, 34)  # ratio · rows / (1 + ratio · rows), for the mean series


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
            self.sums.take(columns, axis=1),
            self.sum_noise.take(still, axis=1).take(still, axis=2),
            np.searchsorted(columns, self.noisy[still]),
        )

    def whitened(self, ratio: float) -> np.ndarray:
        """Z'V⁻¹Z and its C, where V⁻¹ = I − 11' · ratio / (1 + rows · ratio) in each series."""
        weights = ratio / (1 + self.sizes * ratio)
        scaled = self.sums * np.sqrt(weights)[:, None]
        noise = np.zeros_like(self.gram)
        noise[np.ix_(self.noisy, self.noisy)] = self.noise - np.tensordot(
            weights, self.sum_noise, 1
        )
        return np.array([self.gram - scaled.T @ scaled, noise])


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


def _noise_variance(gram: np.ndarray, noise: np.ndarray, known: float | None) -> tuple[float, bool]:
    from scipy.linalg import eigvalsh
    from scipy.optimize import brentq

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


def _ridged(panel: Panel, ratio: float) -> np.ndarray:
    products = panel.whitened(ratio)
    products[0] += _RIDGE * np.diag(np.diag(panel.gram))
    return products


def _fit(products: np.ndarray, rows: int, ratio: float, known: float | None) -> PanelFit:
    gram, noise = products
    variance, capped = _noise_variance(gram, noise, known)
    fit = _solve(gram - variance * noise, rows)
    return PanelFit(fit.coef, fit.reml_scale(len(fit.coef)), ratio, variance, capped)


def _as_ratio(panel: Panel, shrinkage: float) -> float:
    return shrinkage / (1 - shrinkage) / float(panel.sizes.mean())


def _deviance(shrinkage: float, panel: Panel, variance: float) -> float:
    ratio = _as_ratio(panel, shrinkage)
    gram, noise = _ridged(panel, ratio)
    rss = _solve(gram - variance * noise, 0).penalised_rss
    return panel.sizes.sum() * np.log(rss) + np.log1p(panel.sizes * ratio).sum()


def fit_at_ratio(panel: Panel, ratio: float, noise_variance: float | None = None) -> PanelFit:
    """Generalised least squares on the corrected cross-products. τ² is estimated unless given.

    The instrument must be signed so that uncorrected noise makes its moment negative.
    """
    return _fit(_ridged(panel, ratio), panel.sizes.sum(), ratio, noise_variance)


def fits_leaving_out(
    whole: Panel, parts: Sequence[Panel], ratio: float, noise_variance: float | None = None
) -> list[PanelFit]:
    """`fit_at_ratio` without each of the `parts` that make up `whole`, by subtraction."""
    products, rows = _ridged(whole, ratio), whole.sizes.sum()
    return [
        _fit(products - part.whitened(ratio), rows - part.sizes.sum(), ratio, noise_variance)
        for part in parts
    ]


def fit_panel(panel: Panel, noise_variance: float | None = None) -> PanelFit:
    """`fit_at_ratio`, at the ratio of greatest likelihood."""
    from scipy.optimize import minimize_scalar

    fit = fit_at_ratio(panel, _as_ratio(panel, 0.5), noise_variance)
    coarse = _SHRINKAGES[::3]
    for _ in range(2):
        # A dynamic panel's likelihood can have two modes, so the search starts on a grid.
        given = (panel, fit.noise_variance)
        centre = coarse[np.argmin([_deviance(point, *given) for point in coarse])]
        bounds = max(centre - 0.1, 0), min(centre + 0.1, _SHRINKAGES[-1])
        best = minimize_scalar(_deviance, bounds=bounds, args=given, options={"xatol": 1e-4})
        fit = fit_at_ratio(panel, _as_ratio(panel, best.x), noise_variance)
    return fit


def ratio_quantiles(panel: Panel, fit: PanelFit, scores: np.ndarray) -> np.ndarray:
    """The ratios at which the signed root of the profile deviance equals normal `scores`.

    The ratio is often near its bound of zero, where a standard error would mislead. Series of
    unequal variance inflate the deviance by the kurtosis of their sums, which is divided out.
    """
    sums = panel.sums[:, -1] - panel.sums[:, :-2] @ fit.coef
    squares = sums**2 / (panel.sizes * (1 + panel.sizes * fit.ratio))
    inflation = max(np.mean(squares**2) / (3 * np.mean(squares) ** 2), 1)
    best = 1 - 1 / (1 + fit.ratio * panel.sizes.mean())
    grid = np.union1d(_SHRINKAGES, best)
    deviance = np.array([_deviance(point, panel, fit.noise_variance) for point in grid])
    excess = (deviance - deviance[grid == best]).clip(0) / inflation
    # Past a second mode, the widest reading: every ratio whose deviance is low enough is inside.
    below = -np.sqrt(np.minimum.accumulate(excess[grid < best]))
    above = np.sqrt(np.minimum.accumulate(excess[grid >= best][::-1])[::-1])
    shrinkages = np.interp(scores, np.r_[below, above], grid)
    return np.array([_as_ratio(panel, point) for point in shrinkages])
