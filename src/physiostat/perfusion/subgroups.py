"""The model within groups of operations, and within bands of temperature."""

from collections.abc import Callable
from dataclasses import astuple, replace
from typing import Any

import numpy as np
import polars as pl

from physiostat.errors import InputError
from physiostat.io.limits import check_limit
from physiostat.perfusion.design import Terms
from physiostat.perfusion.dynamics import adaptation_time_min
from physiostat.perfusion.estimators import (
    FEWEST_OPERATIONS,
    ROWS_PER_TERM,
    enough_data,
    least_squares,
)
from physiostat.perfusion.model import UNKNOWN, GarixModel
from physiostat.perfusion.segments import Segments
from physiostat.stats.blocked_cv import held_out_r2, repeated_folds
from physiostat.stats.estimate import Estimate
from physiostat.work import tracked

Estimator = Callable[[Segments, Terms], GarixModel]
MAX_GROUPS = 20
_RANDOM_GROUPS = 100
_GROUP_BUNDLES, _POOL_BUNDLES = 50, 500
_LEAST_BAND_WIDTH_C = 2


def _spread(name: str, value: Estimate) -> dict[str, float]:
    return dict(zip([name, f"{name}_low", f"{name}_high"], astuple(value), strict=True))


def _attempt(estimator: Estimator, segments: Segments, terms: Terms) -> GarixModel | None:
    """None where the data do not support a side analysis, which must not stop the main one."""
    try:
        return estimator(segments, terms)
    except InputError:
        return None


def group_names(groups: pl.Series) -> list[str]:
    """In numerical order where they are numbers."""
    names = groups.drop_nulls().unique().to_frame("name")
    check_limit("subgroups", names.height, MAX_GROUPS, "Choose a column with fewer values.")
    return names.sort(pl.col("name").cast(pl.Float64, strict=False), "name")["name"].to_list()


def _r2_and_control(
    own: Segments, whole: Segments, terms: Terms, folds: int, repeats: int, rng: np.random.Generator
) -> tuple[float, Estimate]:
    """A group's out-of-sample R², and that of random groups with as many operations.

    Operations go in bundles of one size, so memory does not grow with the cohort.
    """
    size = -(-len(own.operations) // _GROUP_BUNDLES)
    count = round(len(own.operations) / size)
    pooled = rng.permutation(whole.operations)[: size * _POOL_BUNDLES]
    pool = whole.take(np.isin(whole.operation, pooled))
    grams, others = (
        np.array([terms.gram(bundle) for bundle in part.bundles(bundles, rng)])
        for part, bundles in [(own, count), (pool, max(len(pooled) // size, count))]
    )

    def r2(chosen: np.ndarray, repeats: int) -> float:
        return float(np.mean([*map(held_out_r2, repeated_folds(chosen, folds, repeats, rng))]))

    controls = [r2(rng.choice(others, count, replace=False), 1) for _ in range(_RANDOM_GROUPS)]
    return r2(grams, repeats), Estimate.from_draws(controls)


def compare_groups(
    segments: Segments,
    groups: pl.Series,
    overall: GarixModel,
    estimator: Estimator,
    folds: int,
    repeats: int,
    rng: np.random.Generator,
) -> pl.DataFrame:
    """A model for each value of `groups`, which has an entry an operation.

    A smaller group predicts less well by size alone, so its R² stands beside that of as many
    operations drawn at random. Adaptation is timed from the whole cohort's typical settings.
    """
    terms, rows, names = overall.terms, [], group_names(groups)
    for name in tracked(names, "Subgroups", len(names)):
        inside = (groups == name).fill_null(False).to_numpy()
        own = segments.take(inside[segments.operation])
        row: dict[str, Any] = {"group": name, "operations": len(own.operations)}
        row["status"] = "too few data"
        k = q10 = hb_response = control = UNKNOWN
        score = adaptation = np.nan
        enough = enough_data(own, terms, published=False)
        if enough and (model := _attempt(estimator, own, terms)):
            model = replace(model, hufner_ml_g=overall.hufner_ml_g)
            k, q10, hb_response = model.k, model.q10, model.coefficient("d_log_hb_0")
            adaptation = adaptation_time_min(replace(model, baseline=overall.baseline))
            score, control = _r2_and_control(own, segments, terms, folds, repeats, rng)
            row["status"] = f"no Q10: {model.q10_problem}" if model.q10_problem else "ok"
        row |= _spread("k", k) | _spread("q10", q10) | _spread("hb_response", hb_response)
        rows.append(
            row | {"adaptation_min": adaptation, "r2": score} | _spread("r2_random", control)
        )
    return pl.DataFrame(rows)


def temperature_bands(
    segments: Segments, overall: GarixModel, estimator: Estimator, split_c: float
) -> pl.DataFrame:
    """Q10 below and above `split_c`.

    The paper fits each band's minutes apart. With a level for each operation that would cut
    every record into pieces, so the default fits one model whose demand line bends there.
    """
    terms = replace(overall.terms, knots_c=())
    rows = segments.rows(terms.lags)
    cold = segments.temp_c[rows] < split_c
    coldest_c, warmest_c = overall.ranges[3]
    bands = [
        (f"below {split_c:g} °C", cold, coldest_c, min(split_c, warmest_c)),
        (f"{split_c:g} °C and above", ~cold, max(split_c, coldest_c), warmest_c),
    ]
    usable = [
        high - low >= _LEAST_BAND_WIDTH_C
        and inside.sum() >= ROWS_PER_TERM * len(terms.names)
        and (
            not overall.levels
            or len(np.unique(segments.operation[rows[inside]])) >= FEWEST_OPERATIONS
        )
        for _, inside, low, high in bands
    ]
    models: list[GarixModel | None] = [None, None]
    if overall.levels and any(usable):
        bends = coldest_c < split_c < warmest_c
        models = [
            _attempt(estimator, segments, replace(terms, bend_c=split_c)) if bends else overall
        ] * 2
    elif any(usable):
        grams = np.zeros((2, *[len(terms.names) + 1] * 2))
        for block in segments.split(np.arange(segments.operations[-1] + 1) // 100):
            matrix, warm = terms.matrix(block), block.temp_c[block.rows(terms.lags)] >= split_c
            grams += [part.T @ part for part in (matrix[~warm], matrix[warm])]
        models = [
            least_squares(segments, terms, gram) if fits else None
            for gram, fits in zip(grams, usable, strict=True)
        ]
    table = []
    for (name, inside, low, high), model, fits in zip(bands, models, usable, strict=True):
        q10, problem = model.q10_between(low, high) if model and fits else (UNKNOWN, "too few data")
        row = {"band": name, "minutes": int(inside.sum())}
        table.append(row | _spread("q10", q10) | {"status": problem or "ok"})
    return pl.DataFrame(table)
