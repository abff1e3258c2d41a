"""Paired measurements by two methods, in one unit and in order of time."""

import numpy as np
import polars as pl

from physiostat.errors import InputError
from physiostat.fluids.columns import MAX_PPV_PCT, ppv_headers
from physiostat.io.columns import Column
from physiostat.io.headers import Match
from physiostat.io.provenance import Provenance
from physiostat.io.tables import Table
from physiostat.io.units import factor_and_offset, unit_key

# One unit of each quantity whose methods are compared; it brings the others of its kind.
_QUANTITIES = [
    Column("quantity", unit)
    for unit in (
        *("L/min/m2", "L/min", "mL/m2", "mL", "mmHg", "%"),
        *("degC", "cm", "g/dL", "mg/dL", "mmol/L"),
    )
]
# Two methods in one unit do not differ this many times over; kPa and mmHg differ 7.5 times.
_ANOTHER_UNIT_RATIO = 5
_NUMBERED = r"^([^\d-]*)(-?\d+(?:\.\d+)?)(\D*)$"


def in_one_unit(table: Table) -> tuple[pl.DataFrame, Provenance, str]:
    """`test` in the unit of `reference`, and that unit if it is known."""
    frame, provenance = table.frame, table.provenance
    test, reference = table.matches["test"], table.matches["reference"]
    if test.position == reference.position:
        raise InputError("test and reference are the same column; they must differ.")
    (test_kind, test_unit), (kind, unit) = _named_unit(test), _named_unit(reference)
    if not (test_unit and unit):
        _check_sizes(frame, test.header, reference.header)
        if unit := unit or test_unit:
            provenance = provenance.noting(
                f"One method names no unit, and was taken as {unit} too."
            )
    elif unit_key(test_unit) != unit_key(unit):
        if kind is None or kind is not test_kind:
            raise InputError(
                f"{test.header!r} is in {test_unit} and {reference.header!r} in {unit}, and the "
                "one cannot be converted to the other. Compare two columns of the same quantity."
            )
        test_factor, test_offset = factor_and_offset(kind.units[test_unit])
        factor, offset = factor_and_offset(kind.units[unit])
        frame = frame.with_columns((pl.col("test") * test_factor + test_offset - offset) / factor)
        provenance = provenance.noting(f"{test.header} was converted from {test_unit} to {unit}.")
    if ppv_headers([test.header, reference.header]):
        kept = frame.filter(pl.all_horizontal(pl.col("test", "reference").abs() <= MAX_PPV_PCT))
        reason = f"a PPV beyond {MAX_PPV_PCT}%"
        frame, provenance = kept, provenance.leaving_out(reason, frame.height - kept.height)
    return frame, provenance, unit


def _named_unit(match: Match) -> tuple[Column | None, str]:
    """Brackets may hold a device's name, so a header counts only where it spells a known unit."""
    for kind in _QUANTITIES:
        in_header = "" if match.unit_chosen else kind.unit_in_any_header(match.header)
        if unit := kind.known_unit(match.unit) or kind.known_unit(in_header):
            return kind, unit
    return None, match.unit if match.unit_chosen else ""


def _check_sizes(frame: pl.DataFrame, test: str, reference: str) -> None:
    sizes = np.median(np.abs(frame.select("test", "reference").to_numpy()), axis=0)
    if 0 < _ANOTHER_UNIT_RATIO * sizes.min() < sizes.max():
        raise InputError(
            f"{test!r} is typically {sizes[0]:.4g} and {reference!r} {sizes[1]:.4g}, so their "
            f"units seem to differ. Give both: --test '{test}:UNIT' --reference '{reference}:UNIT'."
        )


def in_time_order(frame: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """Each patient's rows in turn, marked `timed` where their place is known, and how."""
    places = {}
    if "time_s" in frame:
        places["the time column"] = frame["time_s"]
    if "order" in frame:
        before, text, after = frame["order"].str.extract_groups(_NUMBERED).struct.unnest()
        # Numbers order the labels only if their words are alike: not "30 min" and "1 h".
        if (before + after).str.to_lowercase().str.replace_all(
            r"\W", ""
        ).drop_nulls().n_unique() == 1:
            number = text.cast(float)
            # In "visit-1" and "visit-2" the dash is no minus.
            dashed = (number < 0).all() and (before != "").all()
            places["the numbers in the order column"] = -number if dashed else number
    for basis, place in places.items():
        if 2 * place.count() > place.len():
            without = f", without {place.null_count()} rows that have none" * place.has_nulls()
            ordered = frame.with_columns(place=place, timed=place.is_not_null())
            return (
                ordered.sort("patient", "place", maintain_order=True),
                f"Trending follows {basis}{without}.",
            )
    ordered = frame.sort("patient", maintain_order=True).with_columns(timed=True)
    return ordered, "No column gives times or numbers, so trending follows the order of the rows."
