"""The bootstrap over independent units: BCa and studentised intervals."""

import math
from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np

from physiostat.stats.estimate import Z95, Estimate

Scale = Literal["linear", "log", "logit"]
_CELLS_AT_ONCE = 1_000_000


def bootstrap_counts(
    units: int, resamples: int, rng: np.random.Generator, width: int = 0
) -> Iterator[np.ndarray]:
    """How often each unit is drawn, in blocks of resamples × units that bound the memory.

    width: the length to which the caller expands each resample, if more than `units`.
    """
    block = max(1, _CELLS_AT_ONCE // max(units, width))
    for start in range(0, resamples, block):
        rows = min(block, resamples - start)
        drawn = rng.integers(units, size=(rows, units)) + units * np.arange(rows)[:, None]
        yield np.bincount(drawn.ravel(), minlength=rows * units).reshape(rows, units).astype(float)


def widened_z(units: int, terms: int = 0) -> float:
    """√(n/df) t(df) in place of 1.96, with df = n − 1 − `terms`."""
    from scipy.special import stdtrit

    freedom = units - 1 - terms
    return math.sqrt(units / freedom) * float(stdtrit(freedom, 0.975))


def bca_intervals(
    statistics: Callable[[np.ndarray], np.ndarray],
    terms: np.ndarray,
    resamples: int,
    rng: np.random.Generator,
    *,
    widen: bool = False,
) -> list[Estimate]:
    """95% BCa intervals (Efron 1987) for statistics that depend on sums over units.

    statistics: maps sums (… × terms) to values (… × statistics).
    terms: units × terms. Working from sums makes the jackknife linear in the units.
    widen: take `widened_z`, as the bootstrap is too narrow in small samples (Hesterberg 2015).
    """
    from scipy.special import ndtr, ndtri

    units, sums = len(terms), terms.sum(0)
    draws = np.concatenate(
        [statistics(counts @ terms) for counts in bootstrap_counts(units, resamples, rng)]
    )
    z = widened_z(units) if widen else Z95
    intervals = []
    for value, drawn, left_one_out in zip(
        statistics(sums), draws.T, statistics(sums - terms).T, strict=True
    ):
        influence = left_one_out.mean() - left_one_out
        if not (np.isfinite(drawn).all() and np.isfinite(influence).all()):
            intervals.append(Estimate(float(value), math.nan, math.nan))
            continue
        tied = np.isclose(drawn, value, rtol=1e-10, atol=0)
        below = ((drawn < value) & ~tied).mean() + tied.mean() / 2
        bias = ndtri(np.clip(below, 1 / resamples, 1 - 1 / resamples))
        spread = (influence**2).sum() ** 1.5
        acceleration = (influence**3).sum() / (6 * spread) if spread else 0.0
        shifted = bias + np.array([-z, z])
        levels = ndtr(bias + shifted / np.maximum(1 - acceleration * shifted, 1e-9))
        intervals.append(Estimate(float(value), *np.quantile(drawn, levels).tolist()))
    return intervals


def ratio_interval(
    totals: np.ndarray,
    counts: np.ndarray,
    scale: Scale,
    resamples: int,
    rng: np.random.Generator,
    stretch: float = 1.0,
) -> Estimate:
    """Σ totals / Σ counts over units, with a 95% bootstrap-t interval on `scale`.

    Neither side is shorter than Student's, and both are multiplied by `stretch`. A ratio at the
    edge of its scale, such as a share of 1, has no interval.
    """
    from scipy.special import expit, logit

    scales: dict[Scale, tuple[Callable[[np.ndarray], np.ndarray], ...]] = {
        "linear": (np.positive, np.positive, np.ones_like),
        "log": (np.log, np.exp, np.reciprocal),
        "logit": (logit, expit, lambda share: 1 / (share * (1 - share))),
    }
    forward, back, slope = scales[scale]

    def value_and_se(drawn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ratio = drawn @ totals / (drawn @ counts)
        squares = (drawn * (totals - ratio[..., None] * counts) ** 2).sum(axis=-1)
        return forward(ratio), slope(ratio) * np.sqrt(squares) / (drawn @ counts)

    units, ratio = len(totals), float(totals.sum() / counts.sum())
    with np.errstate(divide="ignore", invalid="ignore"):
        value, se = value_and_se(np.ones(units))
        values, errors = np.hstack([*map(value_and_se, bootstrap_counts(units, resamples, rng))])
        # A resample of one unit alone has no spread, but for rounding.
        pivots = ((values - value) / errors)[errors > 1e-9 * se]
    if not len(pivots) or not se > 0:
        return Estimate(ratio, math.nan, math.nan)
    signs = np.array([-1, 1])
    reach = np.maximum(-signs * np.quantile(pivots, [0.975, 0.025]), widened_z(units))
    return Estimate(ratio, *back(value + signs * stretch * reach * se).tolist())
