"""Whether Markov chains have mixed: rank-normalised split R-hat and ESS (Vehtari et al. 2021)."""

from statistics import NormalDist

import numpy as np

_PARAMETERS_AT_ONCE = 16


def mixing(draws: np.ndarray) -> tuple[float, float]:
    """The largest R-hat and the smallest bulk or tail ESS of chains × draws × parameters."""
    half = draws.shape[1] // 2
    count = 2 * len(draws) * half
    levels = (np.arange(count) + 0.625) / (count + 0.25)
    scores = np.array(list(map(NormalDist().inv_cdf, levels.tolist())), np.float32)
    rhats, sizes = [], []
    for first in range(0, draws.shape[2], _PARAMETERS_AT_ONCE):
        block = np.moveaxis(draws[..., first : first + _PARAMETERS_AT_ONCE], 2, 0)
        split = np.concatenate([block[..., :half], block[..., -half:]], axis=1)
        pooled = np.ascontiguousarray(split.reshape(-1, count))
        order = pooled.argsort()
        ranks = (count * np.array([0.05, 0.5, 0.95])).astype(int)
        low, median, high = np.take_along_axis(pooled, order[:, ranks], 1).T[..., None]
        bulk, folded = np.empty((2, *pooled.shape), np.float32)
        np.put_along_axis(bulk, order, scores, 1)
        np.put_along_axis(folded, np.abs(pooled - median).argsort(), scores, 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            for series in (bulk, folded):
                within, total = _variances(series.reshape(split.shape))
                rhats.append(np.sqrt(total / within))
            for series in (bulk, pooled <= low, pooled >= high):
                sizes.append(_effective_size(series.reshape(split.shape).astype(np.float32)))
    return float(np.max(np.concatenate(rhats))), float(np.min(np.concatenate(sizes)))


def _variances(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of parameters × chains × draws: the variance within chains, and with that between them."""
    within = series.var(2, ddof=1).mean(1)
    return within, within * (1 - 1 / series.shape[2]) + series.mean(2).var(1, ddof=1)


def _effective_size(series: np.ndarray) -> np.ndarray:
    """ESS = N / (2 Σ (ρ₂ₖ + ρ₂ₖ₊₁) − 1), over Geyer's initial monotone sequence."""
    chains, length = series.shape[1:]
    size = 1 << (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(series - series.mean(2, keepdims=True), size)
    power = (spectrum.real**2 + spectrum.imag**2).mean(1)
    covariance = np.fft.irfft(power, size)[:, : length // 2 * 2] / length
    within, total = _variances(series)
    correlation = 1 - (within[:, None] - covariance) / total[:, None]
    correlation[:, 0] = 1
    pairs = np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], axis=1).clip(0)
    # Strongly antithetic draws would otherwise drive the estimate through infinity.
    return chains * length / np.maximum(2 * pairs.sum(1) - 1, 1 / np.log10(chains * length))
