"""Kalman filters for an Ornstein–Uhlenbeck process seen through white noise.

cov(s(t), s(t + Δ)) = variance · exp(−rate · Δ)
"""

import numpy as np
from numba import njit

# A product of this many innovation variances cannot overflow, and saves their logarithms.
_LOG_EVERY = 8


def whitened_products(
    columns: np.ndarray, gaps: np.ndarray, starts: np.ndarray, ratios: np.ndarray, rates: np.ndarray
) -> np.ndarray:
    """C' V⁻¹ C and log|V| of each series, with V = I + ratio · exp(−rate |t − t'|).

    columns: C, (n, k). gaps: the time since the row before, (n,).
    starts: the first row of each series, then n.
    Returns (settings, series, k(k+1)/2 + 1): the upper triangle by rows, then log|V|.
    """
    distinct, which = np.unique(rates, return_inverse=True)
    k = columns.shape[1]
    products = np.zeros((len(starts) - 1, k * (k + 1) // 2 + 1, len(ratios)))
    _whiten(columns, gaps, starts, np.ascontiguousarray(ratios), distinct, which, products)
    return np.ascontiguousarray(products.transpose(2, 0, 1))


@njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
def _whiten(
    columns: np.ndarray,
    gaps: np.ndarray,
    starts: np.ndarray,
    ratios: np.ndarray,
    rates: np.ndarray,
    which: np.ndarray,
    products: np.ndarray,
) -> None:
    # The innermost loops run over the settings, which the processor does several at a time.
    k, settings = columns.shape[1], len(ratios)
    state, surprise = np.zeros((k, settings)), np.zeros((k, settings))
    decays, decay = np.zeros(len(rates)), np.zeros(settings)
    gain, precision, pending = np.zeros(settings), np.zeros(settings), np.ones(settings)
    for series in range(len(starts) - 1):
        total = products[series]
        for row in range(starts[series], starts[series + 1]):
            for r in range(len(rates)):
                decays[r] = np.exp(-rates[r] * gaps[row]) if row > starts[series] else 0.0
            for m in range(settings):
                decay[m] = decays[which[m]]
            for m in range(settings):
                kept = decay[m] * decay[m]
                variance = kept * gain[m] + (1 - kept) * ratios[m]
                precision[m] = 1 / (1 + variance)
                gain[m] = variance * precision[m]
                pending[m] *= 1 + variance
            for i in range(k):
                value = columns[row, i]
                for m in range(settings):
                    expected = decay[m] * state[i, m]
                    surprise[i, m] = value - expected
                    state[i, m] = expected + gain[m] * (value - expected)
            cell = 0
            for i in range(k):
                for j in range(i, k):
                    for m in range(settings):
                        total[cell, m] += surprise[i, m] * surprise[j, m] * precision[m]
                    cell += 1
            if row % _LOG_EVERY == 0 or row == starts[series + 1] - 1:
                for m in range(settings):
                    total[cell, m] += np.log(pending[m])
                    pending[m] = 1.0


@njit(cache=True, error_model="numpy", nogil=True)
def forecast(
    mean: np.ndarray,
    covariance: np.ndarray,
    design: np.ndarray,
    observed: np.ndarray,
    decays: np.ndarray,
    process_variance: float,
    noise_variance: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each y = design · state + noise, given the rows before it.

    The state is constant but for its last element, the process, which shrinks by `decays`
    before each row. `observed` is NaN where y is unknown. `mean` and `covariance` are updated.
    """
    size = len(mean)
    last = size - 1
    centres, variances, shared = np.zeros(len(design)), np.zeros(len(design)), np.zeros(size)
    for row in range(len(design)):
        decay = decays[row]
        mean[last] *= decay
        for i in range(size):
            covariance[i, last] *= decay
            covariance[last, i] *= decay
        covariance[last, last] += (1 - decay * decay) * process_variance
        shared[:] = 0.0
        for j in range(size):
            value = design[row, j]
            for i in range(size):
                shared[i] += covariance[j, i] * value
        centre, variance = 0.0, noise_variance
        for i in range(size):
            centre += design[row, i] * mean[i]
            variance += design[row, i] * shared[i]
        centres[row], variances[row] = centre, variance
        if not np.isnan(observed[row]):
            precision = 1 / variance
            for i in range(size):
                part = shared[i]
                mean[i] += part * (observed[row] - centre) * precision
                for j in range(size):
                    covariance[i, j] -= part * shared[j] * precision
    return centres, variances
