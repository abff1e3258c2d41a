"""Fitting an additive model to a table."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from physiostat.errors import InputError
from physiostat.gam.result import GamResult
from physiostat.gam.variables import as_arrays, read_terms
from physiostat.io.tables import Source
from physiostat.stats.gam.fit import fit_gam, with_level_means
from physiostat.stats.gam.terms import (
    Term,
)

if TYPE_CHECKING:
    pass


def fit(
    source: Source,
    response: str,
    terms: Sequence[Term],
    *,
    gamma: float = 1.0,
    ar1: float | Literal["estimate"] = 0.0,
    order: str | None = None,
    series: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> GamResult:
    """Fit `response` = α + Σ terms + ε, with smoothness chosen by REML.

    gamma: above 1, smooth more.
    ar1: the correlation of each residual with the one before it, or "estimate".
    order: the column, such as time, by which rows follow each other; by default, as given.
    series: the column that tells independent series apart, such as the patient.
    """
    terms = with_level_means(terms)
    if any(response in term.numbers + term.factors for term in terms):
        raise InputError(f"{response} is the response, so it cannot also be in a term.")
    groups, times = [series] if series else [], [order] if order else []
    table = read_terms(source, terms, columns, [response, *times], groups)
    frame = table.frame
    if keys := groups + times:
        frame = frame.sort(keys, maintain_order=True)
    complete = pl.all_horizontal(pl.all().is_not_null())
    starts = ~complete.shift(fill_value=False)
    if series:
        starts |= pl.col(series) != pl.col(series).shift()
    if order:
        step = pl.col(order).diff()
        starts |= step > 1.75 * step.filter(step > 0).median()
        if ar1 and frame.select(keys).drop_nulls().is_duplicated().any():
            raise InputError(f"{order} repeats, so rows have no one order. Is series missing?")
    rows = frame.filter(complete)
    if rows.height < 3:
        raise InputError(f"Only {rows.height} rows have every variable; a model needs at least 3.")
    first = frame.select(starts.fill_null(True).filter(complete)).to_series().to_numpy()
    y = rows[response].to_numpy()
    if np.ptp(y) == 0:
        raise InputError(f"{response} has the same value in every row.")
    model = fit_gam(as_arrays(rows), y, terms, gamma=gamma, ar1=ar1, starts=first)
    return GamResult(
        model=model,
        response=response,
        data=rows,
        residuals=y - model.predict(as_arrays(rows)),
        starts=first,
        provenance=table.provenance.leaving_out("a missing value", frame.height - rows.height),
    )
