"""The one table reader: any supported file or frame, as declared columns in declared units."""

import os
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import polars as pl

from physiostat.errors import InputError
from physiostat.io import times
from physiostat.io.columns import Column
from physiostat.io.grids import FILLED, LINE, SHORT
from physiostat.io.headers import (
    Layout,
    Match,
    check_choices,
    find_layout,
    likeliest_layout,
    preamble_value,
)
from physiostat.io.numbers import clean_text, decimal_mark
from physiostat.io.provenance import Provenance
from physiostat.io.sources import is_path, open_grids
from physiostat.io.units import factor_and_offset
from physiostat.io.values import Values, read_values

# A path, a polars or pandas frame, or a dict of arrays.
Source = str | os.PathLike[str] | pl.DataFrame | Mapping[str, Any] | Any
SIMULATED = Column("simulated", kind="flag", required=False)
_TOTALS = r"(?i)^(grand |sub)?(totals?|sum|mean|average):?$"


@dataclass(frozen=True)
class Table:
    """`frame` has the declared columns that the source has, under their declared names.

    matches: the header and the written unit behind each column.
    origin_s: where times were dates, the earliest in seconds since 1970; it became time 0.
    other_origin_s: the same with the month first, where the file leaves the order open.
    clocks, zoned: the columns written as times of day, and as dates with a UTC offset.
    """

    frame: pl.DataFrame
    provenance: Provenance
    matches: Mapping[str, Match] = field(default_factory=dict)
    origin_s: float | None = None
    other_origin_s: float | None = None
    clocks: frozenset[str] = frozenset()
    zoned: frozenset[str] = frozenset()


def source_name(source: Source) -> str:
    return Path(source).name if is_path(source) else "the table"  # type: ignore[arg-type]


def read_table(
    source: Source,
    declared: Sequence[Column],
    columns: Mapping[str, str] | None = None,
    *,
    incomplete: Literal["drop", "keep"] = "drop",
    others: bool = False,
    clock_restarts_by: Sequence[str] = (),
) -> Table:
    """Read the `declared` columns of a CSV, gzip, xlsx or Parquet file, or of a frame.

    columns: the user's choices, `{name: "HEADER"}` or `{name: "HEADER:UNIT"}`.
    incomplete: what happens to a row with no usable value in a required column. It is dropped
        and counted, or kept with a null. Optional columns always keep their nulls.
    others: also read every undeclared column, as numbers or text, under its own header.
    clock_restarts_by: columns, such as the operation, within which clock times run on.
    """
    chosen = dict(columns or {})
    check_choices(declared, chosen)
    try:
        layout = find_layout(open_grids(source), [*declared, SIMULATED], chosen)
        matches = layout.matches + (_other_matches(layout) if others else [])
        constants = _preamble_columns(layout, declared)
        cells, provenance = _data_rows(layout, matches)
        comma_is_likely = getattr(layout.grid, "separator", "") == ";"
        del layout  # It holds the file's text.
        table = _convert(cells, matches, comma_is_likely, incomplete, clock_restarts_by)
    except InputError as error:
        raise InputError(f"{source_name(source)}: {error}") from None
    frame = table.frame.with_columns(pl.lit(v).alias(name) for name, v in constants.items())
    provenance += table.provenance + Provenance(
        inputs=(Path(source),) if is_path(source) else (),  # type: ignore[arg-type]
        simulated=SIMULATED.name in frame and bool(frame[SIMULATED.name].sum()),
    )
    return replace(table, frame=frame.drop(SIMULATED.name, strict=False), provenance=provenance)


def locate_columns(
    source: Source, declared: Sequence[Column] = ()
) -> tuple[list[str], dict[str, list[Match]]]:
    """A source's headers, and those that could be each declared column. Reads no values."""
    try:
        layout = likeliest_layout(open_grids(source), declared, {})
    except InputError as error:
        raise InputError(f"{source_name(source)}: {error}") from None
    found = {c.name: [m for m in layout.matches if m.column is c] for c in declared}
    return [header for header in layout.headers if header], found


def _other_matches(layout: Layout) -> list[Match]:
    taken = {match.position for match in layout.matches}
    names = {match.column.name for match in layout.matches}
    matches = []
    for position, header in enumerate(layout.headers):
        name = unicodedata.normalize("NFC", header)
        if header and position not in taken:
            if name in names:
                raise InputError(f"two columns would be named {header!r}. Rename one.")
            names.add(name)
            matches.append(Match(Column(name, kind="auto", required=False), position, header, ""))
    return matches


def _preamble_columns(layout: Layout, declared: Sequence[Column]) -> dict[str, float]:
    found = {match.column.name for match in layout.matches}
    constants = {}
    for column in declared:
        if column.in_preamble and column.name not in found:
            if labelled := preamble_value(layout, column):
                value = read_values(pl.Series([labelled[0]]), labelled[1], ".").series[0]
                if column.plausible[0] <= value <= column.plausible[1]:
                    constants[column.name] = value
            if column.required and column.name not in constants:
                raise InputError(f"no column or title cell gives {column.name}.")
    return constants


def _data_rows(layout: Layout, matches: Sequence[Match]) -> tuple[pl.DataFrame, Provenance]:
    """The matched cells, without empty rows, rules, repeated headers, notes and totals."""
    if not matches:
        raise InputError(f"none of its columns is known: {', '.join(layout.headers[:40])}.")
    headers = {str(match.position): match.header for match in matches}
    as_text = {m.position for m in matches if m.column.kind in ("text", "flag", "auto")}
    positions = sorted({0, *map(int, headers)})
    if "0" not in headers:
        as_text.add(0)
    cells = layout.grid.body(layout.first_row, positions, len(layout.headers), as_text)
    names = list(map(str, positions))
    text = [name for name in names if cells.schema[name] == pl.String]
    ruled = [pl.col(name).str.contains(r"^[-=_*]{4,}$").fill_null(False) for name in text]
    cells = cells.with_columns(pl.col(text).str.strip_chars()).with_columns(
        blank=pl.all_horizontal(
            pl.col(n).str.contains(r"^([-=_*]{4,})?$").fill_null(True)
            if n in text
            else pl.col(n).is_null()
            for n in names
        )
    )
    blank, provenance = pl.col("blank"), Provenance()
    rules = {}
    if not getattr(layout.grid, "named", False):
        # A patient with none of the chosen values, but others, is still a row.
        if cells.select((blank | pl.col(SHORT)).any()).item():
            empty = (pl.col(FILLED) == 0) | pl.any_horizontal(ruled or [False])
            cells = cells.filter(~((blank | pl.col(SHORT)) & empty))
        rules["a line of text, not data"] = pl.col(SHORT) | (blank & (pl.col(FILLED) == 1))
    if set(headers) <= set(text):
        units = layout.grid.head[layout.first_row - 1] + [""] * len(layout.headers)
        rules["a repeated header"] = ~blank & pl.all_horizontal(
            (pl.col(n) == header) | (pl.col(n) == units[int(n)]) for n, header in headers.items()
        )
    if "0" in text and cells["0"].tail(1000).str.contains(_TOTALS).any():
        total = pl.col("0").str.contains(_TOTALS)
        rules["a total"] = total & (pl.col(LINE) > pl.col(LINE).filter(~blank & ~total).max())
    for reason, rule in rules.items():
        marked = cells.select(rule.fill_null(False)).to_series()
        if marked.any():
            provenance = provenance.leaving_out(reason, int(marked.sum()))
            cells = cells.filter(~marked)
    if cells.is_empty():
        raise InputError("there are no rows under the header.")
    return cells, provenance


def _convert(
    cells: pl.DataFrame,
    matches: Sequence[Match],
    comma_is_likely: bool,
    incomplete: str,
    clock_restarts_by: Sequence[str],
) -> Table:
    written = [cells[str(m.position)] for m in matches if m.column.kind != "text"]
    samples = [clean_text(series.head(2000)) for series in written if series.dtype == pl.String]
    file_mark = decimal_mark(pl.concat(samples)) if samples else None
    if (
        file_mark is None
        and comma_is_likely
        and any(s.str.contains(r"\d,\d").any() for s in samples)
    ):
        file_mark = ","
    provenance = Provenance()
    origin_s = other_origin_s = None
    usable = pl.repeat(True, cells.height, eager=True)
    converted, clocks, zoned = {}, [], []
    for match in matches:
        column, raw = match.column, cells[str(match.position)]
        try:
            values = read_values(raw, match, file_mark)
            series, faults = _screened(values, match, raw, cells[LINE])
        except InputError as error:
            raise InputError(f"column {match.header!r}: {error}") from None
        drops = column.required and incomplete == "drop"
        for fault, marked in faults.items():
            if drops:
                provenance = provenance.leaving_out(
                    f"{column.name} {fault}", int((marked & usable).sum())
                )
                usable &= ~marked
            if fault != "missing" and marked.any():
                provenance = provenance.noting(
                    f"{column.name}: {marked.sum()} of {len(marked)} values were {fault} and count "
                    f"as missing; the first is on line {cells[LINE].filter(marked)[0]}."
                )
        provenance = provenance.noting(*filter(None, [values.note]))
        converted[column.name] = series
        if origin_s is None:
            origin_s, other_origin_s = values.origin_s, values.other_origin_s
        zoned += [column.name] if values.is_zoned else []
        clocks += [column] if values.is_clock else []
    frame = pl.DataFrame(converted)
    groups = [name for name in clock_restarts_by if name in frame]
    for column in clocks:
        running = times.past_midnight(pl.col(column.name))
        per_second = factor_and_offset(column.units["s"])[0]
        frame = frame.with_columns((running.over(groups) if groups else running) * per_second)
    if not usable.any():
        reasons = "; ".join(f"{reason}: {count}" for reason, count in provenance.left_out.items())
        raise InputError(f"no row is complete ({reasons}).")
    frame = frame if usable.all() else frame.filter(usable)
    return Table(
        frame,
        provenance,
        {match.column.name: match for match in matches},
        origin_s,
        other_origin_s,
        frozenset(column.name for column in clocks),
        frozenset(zoned),
    )


def _screened(
    values: Values, match: Match, raw: pl.Series, lines: pl.Series
) -> tuple[pl.Series, dict[str, pl.Series]]:
    """Values with the implausible ones made null, and each kind of fault marked."""
    column, series = match.column, values.series
    if values.unreadable.sum() > series.count():
        first = values.unreadable.arg_true()[0]
        wanted = {"flag": "yes or no, 1 or 0", "time": "a time", "datetime": "a date"}
        raise InputError(
            f"line {lines[first]} holds {str(raw[first])[:40]!r}, "
            f"which is not {wanted.get(column.kind, 'a number')}."
        )
    faults = {"unreadable": values.unreadable, "missing": series.is_null() & ~values.unreadable}
    if series.dtype.is_numeric() and not values.is_clock:
        low, high = column.plausible
        outside = ~series.is_between(low, high).fill_null(True)
        span = f"outside {low:g} to {high:g} {column.unit}".strip()
        if 2 * outside.sum() > series.count():
            first = outside.arg_true()[0]
            advice = f" If they are in another unit, give it: {match.unit_option}."
            raise InputError(
                f"most values are {span}, such as {raw[first]} on line {lines[first]}."
                + advice * bool(column.unit)
            )
        if outside.any():
            series, faults[span] = series.set(outside, None), outside
    return series, faults
