"""The columns that a model's terms read."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from physiostat.errors import InputError
from physiostat.io.columns import Column
from physiostat.io.tables import Source, Table, read_table
from physiostat.stats.gam.terms import (
    Term,
)

if TYPE_CHECKING:
    pass


def read_terms(
    source: Source,
    terms: Sequence[Term],
    columns: Mapping[str, str] | None,
    numbers: Sequence[str] = (),
    factors: Sequence[str] = (),
) -> Table:
    declared = {
        n: Column(n, kind="text") for n in [*factors, *(n for t in terms for n in t.factors)]
    }
    for name in [*numbers, *(name for term in terms for name in term.numbers)]:
        if declared.setdefault(name, Column(name)).kind == "text":
            raise InputError(f"{name} is used both as a number and as a grouping. Copy the column.")
    return read_table(source, list(declared.values()), columns, incomplete="keep")


def as_arrays(frame: pl.DataFrame) -> dict[str, np.ndarray]:
    return {
        c.name: c.to_numpy().astype(str) if c.dtype == pl.String else c.to_numpy() for c in frame
    }
