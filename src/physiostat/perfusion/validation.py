"""How well the next minute is predicted, and what the residuals still hold.

A new operation's level of demand is unknown, so under either preset the cross-validation is of
the pooled regression. An operation is never split between folds.
"""

import numpy as np
import polars as pl

from physiostat.perfusion.design import TERM_GROUPS, Terms
from physiostat.perfusion.model import GarixModel
from physiostat.perfusion.segments import Segments
from physiostat.stats.blocked_cv import held_out_r2, permutation_importance, repeated_folds
from physiostat.stats.estimate import Estimate

BUNDLES = 100  # Operations are dealt into bundles once, and bundles into folds at each repeat.
_AUTOCORRELATION_LAGS = 20


def group_importance(
    segments: Segments, terms: Terms, folds: int, repeats: int, rng: np.random.Generator
) -> tuple[Estimate, pl.DataFrame]:
    """Out-of-sample R² and each term group's part in it, with their spread over the repeats."""
    grams = np.array([terms.gram(bundle) for bundle in segments.bundles(BUNDLES, rng)])
    scores = [
        (held_out_r2(held_out), *permutation_importance(held_out, terms.groups))
        for held_out in repeated_folds(grams, folds, repeats, rng)
    ]
    r2, losses = np.array(scores)[:, 0], np.array(scores)[:, 1:]
    low, high = np.quantile(losses, [0.025, 0.975], axis=0)
    table = {"term_group": TERM_GROUPS, "r2_lost": losses.mean(axis=0), "low": low, "high": high}
    return Estimate.from_draws(r2, r2.mean()), pl.DataFrame(table)


def compare_lags(
    common: Segments, most: int, folds: int, repeats: int, rng: np.random.Generator
) -> pl.DataFrame:
    """Out-of-sample R² of GARIX+(1) to GARIX+(most), on the same rows and the same folds."""
    longest = Terms(most)
    grams = np.array([longest.gram(bundle) for bundle in common.bundles(BUNDLES, rng)])
    columns = [
        [*map(longest.names.index, Terms(lags).names), len(longest.names)]
        for lags in range(1, most + 1)
    ]
    scores = [
        [held_out_r2(held_out.take(kept, axis=1).take(kept, axis=2)) for kept in columns]
        for held_out in repeated_folds(grams, folds, repeats, rng)
    ]
    return pl.DataFrame({"lags": range(1, most + 1), "r2": np.mean(scores, axis=0)})


def residual_autocorrelation(model: GarixModel, segments: Segments) -> pl.DataFrame:
    """Of residuals and of their absolute values, from pairs of minutes in one segment."""
    blocks = segments.split(np.arange(segments.operations[-1] + 1) // 100)
    residuals = np.concatenate([model.residuals(block)[0] for block in blocks])
    place = segments.position[segments.rows(model.terms.lags)] - model.terms.lags
    series = np.array([residuals, np.abs(residuals)])
    series = (series - series.mean(axis=1, keepdims=True)) / series.std(axis=1, keepdims=True)
    rows = []
    for lag in range(1, min(_AUTOCORRELATION_LAGS, place.max()) + 1):
        paired = place[lag:] >= lag
        means = (series[:, lag:] * series[:, :-lag]) @ paired / paired.sum()
        rows.append((lag, *means, int(paired.sum())))
    return pl.DataFrame(rows, ["lag_min", "residual", "absolute_residual", "pairs"], orient="row")
