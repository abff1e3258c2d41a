"""The likelihood of time series nested in groups, with every random effect integrated out.

    y = X β + u_group + b_group x + a_series + s_series(t) + ε

with s an Ornstein–Uhlenbeck process. It is the model of `marginal`, solved for many settings at
once: a Kalman pass whitens each series, then a, u and b leave the cross-products by rank-one
steps, so the cost is linear in rows, series and groups.

A setting ("scales") is the SDs of ε and s, the square root of s's rate, then the SDs of a, b
and, if there is one, u.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from physiostat.stats.kalman import whitened_products
from physiostat.stats.marginal import LOG_2PI
from physiostat.stats.tiles import ChebyshevTiles

# In log variance ratio and log rate: over these, the interpolated log likelihood is good to 1e-3.
_TILE_WIDTHS = np.array([1.6, 1.0])
_CHUNK_VALUES = 400_000


@dataclass(frozen=True)
class NestedData:
    """Rows in order of group, series and time.

    columns: (n, k): ones, x, the other columns of X that vary within a series, then y.
    constants: (series, q): the columns of X that do not. In β they follow the others.
    gaps: the time since the row before.
    starts: each series' first row, then n. group_starts: each group's first series, then the count.
    """

    columns: np.ndarray
    constants: np.ndarray
    gaps: np.ndarray
    starts: np.ndarray
    group_starts: np.ndarray

    @property
    def group_rows(self) -> np.ndarray:
        """Each group's first row, then n."""
        return self.starts[self.group_starts]

    def of_group(self, group: int) -> "NestedData":
        first, last = self.group_starts[group : group + 2]
        starts = self.starts[first : last + 1]
        rows = slice(starts[0], starts[-1])
        return NestedData(
            self.columns[rows], self.constants[first:last], self.gaps[rows],
            starts - starts[0], np.array([0, last - first]),
        )  # fmt: skip


@dataclass(frozen=True)
class Fold:
    """The data without one group, with [X y] replaced by [X y] · basis.

    The basis may shift x by a constant, and the random slope then follows it.
    """

    left_out: int
    basis: np.ndarray

    @property
    def shift(self) -> float:
        return float(self.basis[0, 1])


@dataclass(frozen=True)
class Conditionals:
    """For each of m settings, log p(y) and the Cholesky factor that gives β's posterior."""

    log_likelihood: np.ndarray
    factor: np.ndarray

    def coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        """Means (m, p), and roots R (m, p, p) of the covariances R R'."""
        roots = _inverse_transposes(self.factor[:, :-1, :-1])
        return np.einsum("mij,mj->mi", roots, self.factor[:, -1, :-1]), roots


class NestedLikelihood:
    """β has independent N(0, 1/`precision`) priors; a precision of 0 gives REML."""

    def __init__(self, data: NestedData, precision: float) -> None:
        self.data, self.precision = data, precision
        self._products_at = self._exact_products
        k, q = data.columns.shape[1], data.constants.shape[1]
        self._y_last = np.eye(k + q)[:, [*range(k - 1), *range(k, k + q), k - 1]]

    def interpolate_around(self, scales: np.ndarray) -> None:
        """From now on, spare Kalman passes by interpolating between them."""
        centre = _whitening(scales[None])[0]
        self._products_at = ChebyshevTiles(self._exact_products, centre, _TILE_WIDTHS)

    def _exact_products(self, points: np.ndarray) -> np.ndarray:
        distinct, which = np.unique(points.round(12), axis=0, return_inverse=True)
        data = self.data
        return whitened_products(data.columns, data.gaps, data.starts, *np.exp(distinct.T))[which]

    def _chunks(self, scales: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        size = max(64, _CHUNK_VALUES // (30 * len(self.data.constants)))
        for first in range(0, len(scales), size):
            rows = slice(first, first + size)
            yield rows, self._products_at(_whitening(scales[rows]))

    def solve(self, scales: np.ndarray, fold: Fold | None = None) -> Conditionals:
        """Raises `LinAlgError` where β is not identified or y is fitted exactly."""
        (grams,), (log_dets,) = self.cross_products(
            scales, [fold.shift if fold else 0.0], fold.left_out if fold else -1
        )
        return self.from_cross_products(grams, log_dets, scales[:, 0], fold)

    def cross_products(
        self, scales: np.ndarray, shifts: Sequence[float], left_out: int = -1
    ) -> tuple[np.ndarray, np.ndarray]:
        """[X y]' V⁻¹ [X y] and log|V| for each shift of x and setting, in units of ε's variance."""
        data, size, ratios = self.data, len(self._y_last), _effect_ratios(scales)
        log_dets = np.zeros((len(shifts), len(scales)))
        grams = np.zeros((*log_dets.shape, size, size))
        for rows, products in self._chunks(scales):
            for shift, gram, log_det in zip(shifts, grams, log_dets, strict=True):
                _absorb_effects(
                    products, data.constants, data.group_starts, ratios[rows], left_out, shift,
                    gram[rows], log_det[rows],
                )  # fmt: skip
        return grams, log_dets

    def from_cross_products(
        self,
        grams: np.ndarray,
        log_dets: np.ndarray | float,
        noise_sds: np.ndarray,
        fold: Fold | None,
    ) -> Conditionals:
        count, size, basis = len(self.data.columns), len(self._y_last), self._y_last
        if fold:
            count -= np.diff(self.data.group_rows)[fold.left_out]
            basis = basis @ fold.basis
        noise = noise_sds**2
        prior = np.diag([self.precision] * (size - 1) + [0.0])
        factor = np.linalg.cholesky(basis.T @ grams @ basis / noise[:, None, None] + prior)
        pivots = np.diagonal(factor, axis1=1, axis2=2)
        deviance = count * (LOG_2PI + np.log(noise)) + log_dets + pivots[:, -1] ** 2
        deviance += 2 * np.log(pivots[:, :-1]).sum(axis=1)
        deviance -= (size - 1) * (np.log(self.precision) if self.precision else LOG_2PI)
        return Conditionals(-deviance / 2, factor)

    def draw_effects(
        self, scales: np.ndarray, coefficients: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each draw of the scales and β, one of u (m, groups), b (m, groups), a (m, series)."""
        data, k = self.data, self.data.columns.shape[1]
        firsts, sizes = data.group_starts[:-1], np.diff(data.group_starts)
        draws = []
        for rows, products in self._chunks(scales):
            beta, noise_sd = coefficients[rows], scales[rows, :1]
            series_ratio, slope_ratio, group_ratio = _effect_ratios(scales[rows]).T[..., None]
            # Whitened products of the ones (1), x and the residual (r), by series.
            ones, x = products[..., :k], products[..., [1, *range(k, 2 * k - 1)]]
            contrast = np.column_stack([-beta[:, : k - 1], np.ones(len(beta))])[..., None]
            offset = beta[:, k - 1 :] @ data.constants.T
            g11, g1x, gxx = ones[..., 0], ones[..., 1], x[..., 1]
            g1r = (ones @ contrast)[..., 0] - offset * g11
            gxr = (x @ contrast)[..., 0] - offset * g1x
            shrink = series_ratio / (1 + series_ratio * g11)
            h11, h1x, hxx, h1r, hxr = (
                np.add.reduceat(g - shrink * left * right, firsts, axis=1)
                for g, left, right in [
                    (g11, g11, g11), (g1x, g11, g1x), (gxx, g1x, g1x),
                    (g1r, g11, g1r), (gxr, g1x, g1r),
                ]
            )  # fmt: skip
            level = group_ratio / (1 + group_ratio * h11)
            slope = slope_ratio / (1 + slope_ratio * (hxx - level * h1x**2))
            b = rng.normal(slope * (hxr - level * h1x * h1r), noise_sd * np.sqrt(slope))
            u = rng.normal(level * (h1r - b * h1x), noise_sd * np.sqrt(level))
            rest = g1r - np.repeat(u, sizes, axis=1) * g11 - np.repeat(b, sizes, axis=1) * g1x
            draws.append((u, b, rng.normal(shrink * rest, noise_sd * np.sqrt(shrink))))
        u, b, a = map(np.vstack, zip(*draws, strict=True))
        return u, b, a


class SharedSettings:
    """Solves every fold at one list of settings, each in a time that depends on its group alone.

    Cross-products add over groups, so a fold's are the total less its own group's. The total
    depends a little on the fold's shift of x, and is interpolated between three shifts.
    """

    LONGEST_SHIFT = 0.03

    def __init__(self, likelihood: NestedLikelihood, scales: np.ndarray) -> None:
        self._likelihood, self._scales = likelihood, scales
        shifts = [-self.LONGEST_SHIFT, 0.0, self.LONGEST_SHIFT]
        self._grams, self._log_dets = likelihood.cross_products(scales, shifts)
        self._misfit = self._mean_square(self._grams[1], None)
        self.whole = likelihood.from_cross_products(
            self._grams[1], self._log_dets[1], scales[:, 0], None
        )

    def _mean_square(self, grams: np.ndarray, fold: Fold | None) -> float:
        """Of the whitened residuals, at an average setting."""
        noise_sd, sizes = self._scales[:, 0].mean(keepdims=True), self._likelihood.data.group_rows
        solved = self._likelihood.from_cross_products(grams.mean(0)[None], 0.0, noise_sd, fold)
        count = sizes[-1] - (np.diff(sizes)[fold.left_out] if fold else 0)
        return solved.factor[0, -1, -1] ** 2 / count

    def solve(self, fold: Fold) -> tuple[np.ndarray, Conditionals]:
        """The settings, with every SD multiplied by one factor to suit the fold, and the solution.

        The SDs' common size is so well determined that one noisy group moves it far, and
        cross-products depend on their ratios alone.
        """
        own = NestedLikelihood(self._likelihood.data.of_group(fold.left_out), 0.0)
        own.interpolate_around(np.median(self._scales, axis=0))
        (own_grams,), (own_log_dets,) = own.cross_products(self._scales, [fold.shift])
        t = fold.shift / self.LONGEST_SHIFT
        lagrange = np.array([t * (t - 1) / 2, 1 - t * t, t * (t + 1) / 2])
        grams = np.tensordot(lagrange, self._grams, 1) - own_grams
        log_dets = lagrange @ self._log_dets - own_log_dets
        scales = self._scales * np.sqrt(self._mean_square(grams, fold) / self._misfit)
        scales[:, 2] = self._scales[:, 2]
        return scales, self._likelihood.from_cross_products(grams, log_dets, scales[:, 0], fold)


def _whitening(scales: np.ndarray) -> np.ndarray:
    """The log variance ratio and log rate, on which alone the Kalman pass depends."""
    return 2 * np.log(np.column_stack([scales[:, 1] / scales[:, 0], scales[:, 2]]))


def _effect_ratios(scales: np.ndarray) -> np.ndarray:
    """The variances of a, b and u over that of ε."""
    ratios = np.zeros((len(scales), 3))
    ratios[:, : scales.shape[1] - 3] = (scales[:, 3:] / scales[:, :1]) ** 2
    return ratios


def _inverse_transposes(lower: np.ndarray) -> np.ndarray:
    """(L⁻¹)' of many small lower-triangular L at once, which LAPACK would take one by one."""
    factor = np.ascontiguousarray(lower.transpose(1, 2, 0))
    inverse = np.zeros_like(factor)
    for i in range(len(factor)):
        inverse[i, i] = 1 / factor[i, i]
        inverse[i, :i] = -np.einsum("km,kjm->jm", factor[i, :i], inverse[:i, :i]) * inverse[i, i]
    return np.ascontiguousarray(inverse.transpose(2, 1, 0))


@njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
def _absorb_effects(
    products: np.ndarray,
    constants: np.ndarray,
    group_starts: np.ndarray,
    ratios: np.ndarray,
    left_out: int,
    shift: float,
    grams: np.ndarray,
    log_dets: np.ndarray,
) -> None:
    """Add up the groups' cross-products of [columns, constants], under their full covariance.

    An effect with column z and variance v turns G into G − (G z)(G z)' v / (1 + v z'G z).
    """
    size, q = grams.shape[1], constants.shape[1]
    k = size - q
    ones, slope, series_ones = np.zeros(size), np.zeros(size), np.zeros(k)
    for m in range(len(products)):
        gram = grams[m]
        for group in range(len(group_starts) - 1):
            if group == left_out:
                continue
            for i in range(size):
                ones[i] = slope[i] = 0.0
            for series in range(group_starts[group], group_starts[group + 1]):
                packed = products[m, series]
                inflation = 1 + ratios[m, 0] * packed[0]
                log_dets[m] += packed[-1] + np.log(inflation)
                shrink, cell = ratios[m, 0] / inflation, k
                for j in range(k):
                    series_ones[j] = packed[j] / inflation
                    gram[0, j] += series_ones[j]
                    ones[j] += series_ones[j]
                slope[0] += series_ones[1]
                for i in range(1, k):
                    for j in range(i, k):
                        value = packed[cell] - shrink * packed[i] * packed[j]
                        gram[i, j] += value
                        if i == 1:
                            slope[j] += value
                        cell += 1
                for j in range(q):
                    constant = constants[series, j]
                    ones[k + j] += series_ones[0] * constant
                    slope[k + j] += series_ones[1] * constant
                    for i in range(k):
                        gram[i, k + j] += series_ones[i] * constant
                    for i in range(j + 1):
                        gram[k + i, k + j] += series_ones[0] * constants[series, i] * constant
            level_inflation = 1 + ratios[m, 2] * ones[0]
            level_shrink = ratios[m, 2] / level_inflation
            carried = shift - level_shrink * (ones[1] + shift * ones[0])
            for i in range(size):
                slope[i] += carried * ones[i]
            slope_inflation = 1 + ratios[m, 1] * (slope[1] + shift * slope[0])
            slope_shrink = ratios[m, 1] / slope_inflation
            log_dets[m] += np.log(level_inflation * slope_inflation)
            for i in range(size):
                by_level, by_slope = level_shrink * ones[i], slope_shrink * slope[i]
                for j in range(size):
                    gram[i, j] -= by_level * ones[j] + by_slope * slope[j]
        for i in range(size):
            for j in range(i):
                gram[i, j] = gram[j, i]
