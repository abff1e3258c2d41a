"""A cycle and a trend in each of many short series, with the smoothness integrated out.

    y = Z a + trend(t) + cycle(position) + e,     e ~ N(0, σ²)

Z holds a constant, a line in t and any covariates, with a flat prior. The trend is a cosine
series whose k-th coefficient has SD σ τ₁ k⁻²; the cycle is a Fourier series whose h-th pair
has SD σ τ₂ h⁻ᵈ. This is the model of `stats.marginal`, compiled, on a grid of τ₁, τ₂ and d.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit

from physiostat.work import in_threads

HARMONICS = 5
CURVE_POINTS = 48
DRAWS = 800
TREND_SDS = np.array([0.1, 0.6, 2.5, 10.0, 50.0])
CYCLE_SDS = 0.06 * 2.0 ** np.arange(11)
DECAYS = np.array([1.5, 2.5])
# On the grid of log τ₂: nearly flat in τ₂ while it is small, then flat in its logarithm.
CYCLE_LOG_PRIOR = np.log(CYCLE_SDS / (CYCLE_SDS + 0.3))
_FLAT = 1e-9
_compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@dataclass(frozen=True)
class Series:
    """`time_s`, `position` (0 to 1) and `y` are (n,); `covariates` is (n, q), centred."""

    time_s: np.ndarray
    position: np.ndarray
    y: np.ndarray
    covariates: np.ndarray


@dataclass(frozen=True)
class CycleFit:
    """Posterior summaries. `span` is the cycle's maximum less its minimum: estimate, low, high.

    level: the mean of y without the cycle. cycle, trend, adjustment: (n,), at the data.
    """

    span: np.ndarray
    level: float
    cycle: np.ndarray
    trend: np.ndarray
    adjustment: np.ndarray
    residuals: np.ndarray


@cache
def _standard_draws(seed: int) -> np.ndarray:
    """Normal deviates, (coefficients + 1, draws), in mirrored pairs to halve the noise."""
    half = np.random.default_rng(seed).standard_normal((2 * HARMONICS + 1, DRAWS // 2))
    return np.stack([half, -half], axis=2).reshape(len(half), DRAWS)


@_compiled
def fourier(position: np.ndarray, harmonics: int) -> np.ndarray:
    """(2 · harmonics, n): cosine and sine of each harmonic."""
    basis = np.empty((2 * harmonics, len(position)))
    for i in range(len(position)):
        cos1, sin1 = np.cos(2 * np.pi * position[i]), np.sin(2 * np.pi * position[i])
        cos, sin = cos1, sin1
        for h in range(harmonics):
            basis[2 * h, i], basis[2 * h + 1, i] = cos, sin
            cos, sin = cos * cos1 - sin * sin1, sin * cos1 + cos * sin1
    return basis


@_compiled
def slow_terms(time_s: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """(terms, n): the constant, the covariates, the line, then the trend's cosines."""
    n, fixed = len(time_s), 2 + covariates.shape[1]
    duration = time_s[-1] - time_s[0]
    cosines = max(2, min(int(duration / 4) + 1, n // 4, 60))
    terms = np.empty((fixed + cosines, n))
    for i in range(n):
        share = (time_s[i] - time_s[0]) / duration
        terms[0, i], terms[fixed - 1, i] = 1.0, share - 0.5
        for j in range(fixed - 2):
            terms[1 + j, i] = covariates[i, j]
        first = np.cos(np.pi * share)
        previous, current = 1.0, first
        for k in range(cosines):
            terms[fixed + k, i] = current
            previous, current = current, 2 * first * current - previous
    return terms


@_compiled
def _gram(slow: np.ndarray, cycle: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The lower triangle of the cross-products of [slow, cycle, y]."""
    m, size = len(slow), len(slow) + len(cycle) + 1
    gram = np.zeros((size, size))
    for a in range(size):
        left = slow[a] if a < m else (cycle[a - m] if a < size - 1 else y)
        for b in range(a + 1):
            right = slow[b] if b < m else (cycle[b - m] if b < size - 1 else y)
            total = 0.0
            for i in range(len(y)):
                total += left[i] * right[i]
            gram[a, b] = total
    return gram


@_compiled
def _eliminate(matrix: np.ndarray, first: int, last: int) -> float:
    """Cholesky steps `first` to `last` in place; the rest becomes the Schur complement.

    Returns the log determinant of the part eliminated.
    """
    log_det, product = 0.0, 1.0
    for j in range(first, last):
        pivot = np.sqrt(max(matrix[j, j], 1e-12))
        product *= pivot
        if j % 8 == 7:
            log_det, product = log_det + np.log(product), 1.0
        matrix[j, j] = pivot
        for i in range(j + 1, len(matrix)):
            matrix[i, j] /= pivot
        for i in range(j + 1, len(matrix)):
            for k in range(j + 1, i + 1):
                matrix[i, k] -= matrix[i, j] * matrix[k, j]
    return 2 * (log_det + np.log(product))


@_compiled
def _without_slow(
    gram: np.ndarray, fixed: int, slow: int, trend_sd: float
) -> tuple[np.ndarray, float]:
    """The slow terms integrated out, and their part of log|X'X + S| − log|S|."""
    matrix, log_penalty = gram.copy(), 0.0
    for j in range(slow):
        precision = _FLAT if j < fixed else ((j - fixed + 1) ** 2 / trend_sd) ** 2
        matrix[j, j] += precision
        log_penalty += 0.0 if j < fixed else np.log(precision)
    return matrix, _eliminate(matrix, 0, slow) - log_penalty


@_compiled
def grid_posterior(
    slow: np.ndarray, cycle: np.ndarray, y: np.ndarray, fixed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each (τ₁, d, τ₂): the log marginal likelihood up to a constant, and Cholesky factors.

    A cycle factor's last row holds the whitened right-hand side, then the penalised RSS.
    """
    gram, m, c = _gram(slow, cycle, y), len(slow), len(cycle)
    points = len(TREND_SDS) * len(DECAYS) * len(CYCLE_SDS)
    log_marginal, factors = np.empty(points), np.empty((points, c + 1, c + 1))
    slow_factors = np.empty((len(TREND_SDS), m + c + 1, m + c + 1))
    shapes, log_shapes = np.empty((len(DECAYS), c)), np.zeros(len(DECAYS))
    for d in range(len(DECAYS)):
        for j in range(c):
            shapes[d, j] = (j // 2 + 1.0) ** (2 * DECAYS[d])
            log_shapes[d] += np.log(shapes[d, j])
    g = 0
    for t in range(len(TREND_SDS)):
        matrix, slow_part = _without_slow(gram, fixed, m, TREND_SDS[t])
        for i in range(m + c + 1):
            for j in range(m + c + 1):
                slow_factors[t, i, j] = matrix[i, j]
        for d in range(len(DECAYS)):
            for sd in CYCLE_SDS:
                factor = factors[g]
                for i in range(c + 1):
                    for j in range(i + 1):
                        factor[i, j] = matrix[m + i, m + j]
                for j in range(c):
                    factor[j, j] += shapes[d, j] / sd**2
                log_det = slow_part + _eliminate(factor, 0, c) - log_shapes[d] + 2 * c * np.log(sd)
                factor[c, c] = max(factor[c, c], 1e-12)
                log_marginal[g] = -0.5 * (log_det + (len(y) - fixed) * np.log(factor[c, c]))
                g += 1
    return log_marginal, factors, slow_factors


@_compiled
def _posterior(
    slow: np.ndarray, cycle: np.ndarray, y: np.ndarray, fixed: int, normal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean of every coefficient, and draws of the cycle's, (coefficients, draws)."""
    weights, factors, slow_factors = grid_posterior(slow, cycle, y, fixed)
    m, c, count, dof = len(slow), len(cycle), normal.shape[1], len(y) - fixed
    best, total = weights.max(), 0.0
    for g in range(len(weights)):
        weights[g] = np.exp(weights[g] - best + CYCLE_LOG_PRIOR[g % len(CYCLE_SDS)])
        total += weights[g]
    mean, coef, draws = np.zeros(m + c), np.empty(m + c), np.empty((c, count), np.float32)
    spread, work = 2 / (9 * dof), np.empty(c)
    done, reached = 0, 0.0
    for g in range(len(weights)):
        reached += weights[g] / total
        upto = count if g == len(weights) - 1 else min(count, int(reached * count + 0.5))
        if upto == done:
            continue
        factor, outer = factors[g], slow_factors[g * len(TREND_SDS) // len(weights)]
        for j in range(m + c - 1, -1, -1):
            value = outer[m + c, j] if j < m else factor[c, j - m]
            for k in range(j + 1, m + c):
                value -= coef[k] * (outer[k, j] if j < m else factor[k - m, j - m])
            coef[j] = value / (outer[j, j] if j < m else factor[j - m, j - m])
            mean[j] += coef[j] * (upto - done) / count
        for i in range(done, upto):
            # σ² is RSS over a χ² variable, drawn by Wilson and Hilferty's cube.
            chi_square = dof * max(1 - spread + normal[c, i] * np.sqrt(spread), 0.05) ** 3
            sigma = np.sqrt(factor[c, c] / chi_square)
            for j in range(c - 1, -1, -1):
                value = factor[c, j] + sigma * normal[j, i]
                for k in range(j + 1, c):
                    value -= work[k] * factor[k, j]
                work[j] = value / factor[j, j]
                draws[j, i] = work[j]
        done = upto
    return mean, draws


@_compiled
def _spans(draws: np.ndarray, circle: np.ndarray) -> np.ndarray:
    count = draws.shape[1]
    low, high = np.zeros(count, np.float32), np.zeros(count, np.float32)
    curve = np.empty(count, np.float32)
    for point in range(circle.shape[1]):
        curve[:] = 0
        for j in range(len(draws)):
            weight = circle[j, point]
            for i in range(count):
                curve[i] += weight * draws[j, i]
        for i in range(count):
            low[i], high[i] = min(low[i], curve[i]), max(high[i], curve[i])
    for i in range(count):
        high[i] -= low[i]
    return high


@_compiled
def _fit_all(
    edges: np.ndarray,
    data: np.ndarray,
    covariates: np.ndarray,
    widths: np.ndarray,
    normal: np.ndarray,
    circle: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Draws of each series' span, and its cycle, trend and adjustment at the data."""
    spans, parts = np.empty((len(widths), normal.shape[1]), np.float32), np.zeros((3, edges[-1]))
    for w in range(len(widths)):
        first, last, q = edges[w], edges[w + 1], widths[w]
        slow = slow_terms(data[0, first:last], covariates[first:last, :q].copy())
        cycle = fourier(data[1, first:last], HARMONICS)
        mean, draws = _posterior(slow, cycle, data[2, first:last], 2 + q, normal)
        span = _spans(draws, circle)
        for i in range(len(span)):
            spans[w, i] = span[i]
        for j in range(len(mean)):
            part = 0 if j >= len(slow) else (2 if 1 <= j <= q else 1)
            term = cycle[j - len(slow)] if part == 0 else slow[j]
            for i in range(last - first):
                parts[part, first + i] += mean[j] * term[i]
    return spans, parts


@cache
def _circle() -> np.ndarray:
    return fourier(np.arange(CURVE_POINTS) / CURVE_POINTS, HARMONICS).astype(np.float32)


def fit_cycles(series: Sequence[Series], seed: int = 0, jobs: int | None = None) -> list[CycleFit]:
    """Fit every series. Each needs rising times, and a few more points than covariates."""

    def fit_batch(batch: Sequence[Series]) -> list[CycleFit]:
        edges = np.cumsum([0] + [len(one.y) for one in batch])
        widths = np.array([one.covariates.shape[1] for one in batch])
        data, covariates = np.empty((3, edges[-1])), np.zeros((edges[-1], widths.max()))
        for one, first, last, width in zip(batch, edges, edges[1:], widths, strict=False):
            data[:, first:last] = one.time_s, one.position, one.y
            covariates[first:last, :width] = one.covariates
        sizes = np.diff(edges)

        def means(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values, edges[:-1]) / sizes

        centres = means(data[2])
        data[2] -= np.repeat(centres, sizes)
        spans, parts = _fit_all(edges, data, covariates, widths, _standard_draws(seed), _circle())
        spans.sort(axis=1)
        summaries = spans[:, [DRAWS // 2, round(0.025 * DRAWS) - 1, round(0.975 * DRAWS)]].astype(
            float
        )
        residuals, shifts = data[2] - parts.sum(axis=0), means(parts[1])
        parts[1] -= np.repeat(shifts, sizes)
        return [
            CycleFit(
                span, float(level), parts[0, rows], parts[1, rows], parts[2, rows], residuals[rows]
            )
            for span, level, rows in zip(
                summaries, centres + shifts, map(slice, edges, edges[1:]), strict=True
            )
        ]

    return in_threads(fit_batch, series, jobs)


def cycle_draws(series: Series, position: np.ndarray, seed: int = 0) -> np.ndarray:
    """Posterior draws of the cycle at `position`, (draws, positions)."""
    slow = slow_terms(series.time_s.copy(), series.covariates.copy())
    cycle = fourier(series.position.copy(), HARMONICS)
    fixed = 2 + series.covariates.shape[1]
    _, draws = _posterior(slow, cycle, series.y - series.y.mean(), fixed, _standard_draws(seed))
    return draws.T @ fourier(position, HARMONICS)


@_compiled
def frequency_evidence(
    time_s: np.ndarray,
    y: np.ndarray,
    covariates: np.ndarray,
    frequencies_hz: np.ndarray,
    harmonics: int,
) -> np.ndarray:
    """The log Bayes factor for a cycle at each frequency against none, at a fixed smoothness."""
    slow, fixed, n, c = (
        slow_terms(time_s, covariates),
        2 + covariates.shape[1],
        len(y),
        2 * harmonics,
    )
    m, centred = len(slow), y - y.mean()
    base, _ = _without_slow(_gram(slow, np.empty((0, n)), centred), fixed, m, 5.0)
    # Whitened slow terms: a column's products with them are what the trend takes from it.
    for j in range(m):
        for i in range(n):
            for k in range(j):
                slow[j, i] -= base[j, k] * slow[k, i]
            slow[j, i] /= base[j, j]
    null_rss = max(base[m, m], 1e-9)
    evidence, position, taken = np.empty(len(frequencies_hz)), np.empty(n), np.empty((c + 1, m))
    for j in range(m):
        taken[c, j] = base[m, j]
    for f in range(len(frequencies_hz)):
        for i in range(n):
            position[i] = (time_s[i] - time_s[0]) * frequencies_hz[f]
        cycle = fourier(position, harmonics)
        matrix, log_penalty = _gram(cycle, cycle[:0], centred), 0.0
        for a in range(c + 1):
            for j in range(m if a < c else 0):
                total = 0.0
                for i in range(n):
                    total += cycle[a, i] * slow[j, i]
                taken[a, j] = total
            for b in range(a + 1):
                for j in range(m):
                    matrix[a, b] -= taken[a, j] * taken[b, j]
            if a < c:
                precision = (a // 2 + 1.0) ** 5 / 9
                matrix[a, a] += precision
                log_penalty += np.log(precision)
        log_det = _eliminate(matrix, 0, c) - log_penalty
        evidence[f] = -0.5 * (log_det + (n - fixed) * np.log(max(matrix[c, c], 1e-9) / null_rss))
    return evidence
