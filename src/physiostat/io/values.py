"""One column's cells as values in the declared unit."""

from dataclasses import dataclass, replace

import polars as pl

from physiostat.errors import InputError
from physiostat.io import times
from physiostat.io.columns import CLOCK_UNITS, DATE_ORDERS
from physiostat.io.headers import Match, fitting_units
from physiostat.io.numbers import clean_text, finite, parse_flags, parse_numbers
from physiostat.io.units import factor_and_offset

_UNIT_IN_CELL = r"^([^a-zA-Z%°µ]*\d)\s*([a-zA-Z%°µ/][^\s]*)$"
_SPREADSHEET_EPOCH_DAYS = 25_569


@dataclass(frozen=True)
class Values:
    """`unreadable` marks cells that held something, but no value."""

    series: pl.Series
    unreadable: pl.Series
    note: str = ""
    is_clock: bool = False
    is_zoned: bool = False
    origin_s: float | None = None
    other_origin_s: float | None = None


def read_values(cells: pl.Series, match: Match, file_mark: str | None) -> Values:
    column = match.column
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        raise InputError("its cells are neither numbers nor text.")
    if match.unit_chosen and not (column.units or column.any_unit):
        raise InputError(f"{column.name} has no set unit, so {match.unit} cannot be converted.")
    if column.kind == "text":
        text = clean_text(cells)
        return Values(text, text.is_null() & False)
    if cells.dtype == pl.Boolean:
        cells = cells.cast(pl.Float64)
    if column.kind == "flag":
        text = clean_text(cells)
        flags = parse_flags(text)
        if column.flag_words:
            worded = text.str.to_lowercase().replace_strict(column.flag_words, default=None)
            flags = flags.fill_null(worded)
        return _compared(flags, text)
    if column.kind in ("time", "datetime") and (timed := _read_times(cells, match)):
        return timed
    if cells.dtype.is_numeric():
        written = cells.cast(pl.Float64).fill_nan(None)
        numbers, unit = finite(written), match.unit
    else:
        written = clean_text(cells)
        if column.kind == "auto":
            return _read_any(written, file_mark)
        bare, unit = _split_unit(written, match)
        numbers = parse_numbers(bare, file_mark, column.takes_bounds)
        if column.above_bound:
            numbers += column.above_bound * written.str.contains(r"^>[^=]")
    if column.kind == "datetime":
        return _compared(_dates_from_numbers(numbers), written)
    numbers, note = _in_declared_unit(numbers, match, unit)
    return _compared(numbers, written, note)


def _compared(values: pl.Series, written: pl.Series, note: str = "") -> Values:
    return Values(values, values.is_null() & written.is_not_null(), note)


def _read_any(text: pl.Series, file_mark: str | None) -> Values:
    """Numbers if nearly every cell is one and none looks like an identifier, else text."""
    if not text.str.contains(r"^0\d+$").any():
        numbers = parse_numbers(text, file_mark, bounds=True)
        if numbers.count() >= 0.9 * text.count():
            return _compared(numbers, text)
    return _compared(text, text)


def _split_unit(text: pl.Series, match: Match) -> tuple[pl.Series, str]:
    """Cells such as `71 kg` without their unit, and the column's unit."""
    column = match.column
    if not column.units:
        return text, match.unit
    suffix = text.str.extract(_UNIT_IN_CELL, 2)
    known = {s: unit for s in suffix.drop_nulls().unique() if (unit := column.known_unit(s))}
    if not known:
        return text, match.unit
    units = sorted({*known.values(), *filter(None, [column.known_unit(match.unit)])})
    if len({column.units[unit] for unit in units}) > 1:
        raise InputError(f"it mixes the units {' and '.join(units)}. Use one unit in a column.")
    bare = text.str.extract(_UNIT_IN_CELL, 1)
    return bare.zip_with(suffix.is_in(list(known)).fill_null(False), text), units[0]


def _in_declared_unit(numbers: pl.Series, match: Match, written_unit: str) -> tuple[pl.Series, str]:
    column = match.column
    option = match.unit_option
    if not column.unit or not numbers.count():
        return numbers, ""
    unit, note = column.known_unit(written_unit), ""
    if written_unit and unit is None:
        accepted = ", ".join(u for u in column.units if u not in CLOCK_UNITS + DATE_ORDERS)
        raise InputError(
            f"its unit {written_unit!r} is not one of {accepted}. Give one with {option}."
        )
    if unit is None and column.unlabelled:
        median = float(numbers.median())  # type: ignore[arg-type]
        fitting = fitting_units(column, median)
        if len(fitting) != 1:
            verdict = f"could be in {' or '.join(fitting)}" if fitting else "fits no usual unit"
            raise InputError(
                f"it names no unit, and its median {median:g} {verdict}. "
                f"Give the unit with {option}."
            )
        unit = fitting[0]
        note = f"{match.header!r} names no unit; from its values it was read as {unit}."
    factor, offset = factor_and_offset(column.units[unit or column.unit])
    return (numbers if (factor, offset) == (1, 0) else numbers * factor + offset), note


def _dates_from_numbers(numbers: pl.Series) -> pl.Series:
    """Spreadsheet day numbers, or seconds or milliseconds since 1970."""
    median = numbers.median()
    size = median if isinstance(median, float) else 1e9
    if 1e4 < size < 2e5:
        seconds = ((numbers - _SPREADSHEET_EPOCH_DAYS) * times.DAY_S).round()
    elif 1e8 < size < 2e13:
        seconds = numbers / (1e3 if size > 1e11 else 1)
    else:
        raise InputError(f"it holds numbers such as {size:g}, not dates.")
    return (seconds * 1e6).round().cast(pl.Int64, strict=False).cast(pl.Datetime("us"))


def _read_times(cells: pl.Series, match: Match) -> Values | None:
    """Clock times or dates; None if the cells are plain numbers."""
    column = match.column
    only_dates = column.kind == "datetime"
    numeric = cells.dtype.is_numeric()
    if numeric and times.spelling(clean_text(cells.head(2000)), only_dates) == "number":
        return None
    unit = column.known_unit(match.unit) or ""
    per_second = factor_and_offset(column.units.get("s", 1.0))[0]
    if cells.dtype == pl.Duration:
        return _compared(cells.dt.total_microseconds() / 1e6 * per_second, cells)
    if cells.dtype in (pl.Datetime, pl.Date):
        written = cells
        dates, others = cells.cast(pl.Datetime("us")), []
        is_zoned = getattr(cells.dtype, "time_zone", None) is not None
    else:
        written = clean_text(cells)
        spelling = times.spelling(written, only_dates)
        if spelling == "number":
            return None
        if spelling == "clock":
            if column.kind == "datetime":
                raise InputError("it holds times of day with no date.")
            seconds = times.parse_clock(written, unit, in_minutes=column.unit != "s")
            return Values(seconds, seconds.is_null() & written.is_not_null(), is_clock=True)
        is_zoned = times.has_offsets(written)
        try:
            dates, *others = times.parse_dates(
                written, unit if unit in DATE_ORDERS else "", column.kind == "time"
            )
        except InputError as error:
            raise InputError(f"{error}: --column {column.name}={match.header}:dmy.") from None
    if column.kind == "datetime" or not dates.count():
        values = _compared(dates if only_dates else dates.cast(pl.Float64), written)
        return replace(values, is_zoned=is_zoned)
    microseconds = dates.to_physical()
    origin = int(microseconds.min())  # type: ignore[arg-type]
    elapsed = (microseconds - origin) / 1e6 * per_second
    return Values(
        elapsed,
        elapsed.is_null() & written.is_not_null(),
        is_zoned=is_zoned,
        origin_s=origin / 1e6,
        other_origin_s=others[0].dt.epoch("us").sort(nulls_last=True)[0] / 1e6 if others else None,
    )
