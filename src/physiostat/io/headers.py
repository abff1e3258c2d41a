"""Finding the header row, and which of its cells is which declared column."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from physiostat.errors import InputError
from physiostat.io import limits
from physiostat.io.columns import CLOCK_UNITS, Column
from physiostat.io.grids import Grid
from physiostat.io.numbers import MISSING, clean_text, parse_numbers
from physiostat.io.units import factor_and_offset, text_key, unit_key

_STARTS_AS_DATA = re.compile(r"(?!1/)[-+−<>(]?\s*[.,]?\d")


@dataclass(frozen=True)
class Match:
    """A declared column's place in the file. `unit` is as written, and may be empty."""

    column: Column
    position: int
    header: str
    unit: str
    unit_chosen: bool = False

    @property
    def unit_option(self) -> str:
        return f"--column {self.column.name}={self.header}:UNIT"


@dataclass(frozen=True)
class Layout:
    grid: Grid
    header_row: int
    first_row: int
    matches: list[Match]

    @property
    def headers(self) -> list[str]:
        return self.grid.head[self.header_row]


def check_choices(declared: Sequence[Column], chosen: Mapping[str, str]) -> None:
    if unknown := sorted(set(chosen) - {column.name for column in declared}):
        names = ", ".join(column.name for column in declared)
        raise InputError(f"--column names {unknown[0]!r}; the columns here are: {names}.")


def _needed(columns: Sequence[Column], chosen: Mapping[str, str]) -> list[Column]:
    return [c for c in columns if (c.required and not c.in_preamble) or c.name in chosen]


def likeliest_layout(
    grids: Sequence[Grid], columns: Sequence[Column], chosen: Mapping[str, str]
) -> Layout:
    """The first row that holds the needed names, under the separator that finds most."""
    needed = _needed(columns, chosen)
    layouts = []
    for grid in grids:
        if layout := _best_row(grid, columns, needed, chosen):
            layouts.append(layout)
            # A separator that parts two of the names is the right one. Sheets are all looked at.
            n_needed, n_found = _merit(layout, needed)[:2]
            if n_needed == len(needed) and n_found > 1 and not grid.sheet:
                break
    if not layouts:
        raise InputError("the file is empty.")
    best = max(layouts, key=lambda layout: _merit(layout, needed))
    limits.check_limit("columns", len(best.headers), limits.MAX_COLUMNS)
    merit = _merit(best, needed)[:2]
    rivals = [x.grid.sheet for x in layouts if x.grid.sheet and _merit(x, needed)[:2] == merit]
    if len(rivals) > 1 and best.matches:
        raise InputError(
            f"the sheets {_listed(rivals)} all hold these columns. "
            "Save the one you mean as its own file."
        )
    return _with_units_row(best)


def find_layout(
    grids: Sequence[Grid], columns: Sequence[Column], chosen: Mapping[str, str]
) -> Layout:
    """The likeliest layout, with exactly one header for each column that it has."""
    layout = likeliest_layout(grids, columns, chosen)
    found = {match.column.name for match in layout.matches}
    if absent := [column for column in _needed(columns, chosen) if column.name not in found]:
        raise InputError(_absent_message(absent, layout.headers, chosen))
    return replace(layout, matches=[_single(c, layout) for c in columns if c.name in found])


def _merit(layout: Layout, needed: Sequence[Column]) -> tuple[int, int, bool, int]:
    found = {match.column.name for match in layout.matches}
    return (
        sum(column.name in found for column in needed),
        len(found),
        getattr(layout.grid, "separator", "") != " ",
        sum(bool(cell) and not _STARTS_AS_DATA.match(cell) for cell in layout.headers),
    )


def _best_row(
    grid: Grid, columns: Sequence[Column], needed: Sequence[Column], chosen: Mapping[str, str]
) -> Layout | None:
    rows = grid.head[:1] if getattr(grid, "named", False) else grid.head
    layouts: list[Layout] = []
    for index, row in enumerate(rows):
        names = [
            (position, cell)
            for position, cell in enumerate(row[: limits.MAX_COLUMNS + 1])
            if cell
            and len(cell) < 200
            and (not layouts or not cell[-1].isdigit() or not cell[0].isdigit())
        ]
        if not names:
            continue
        matches = [
            m for column in columns for m in matches_among(column, names, chosen.get(column.name))
        ]
        layouts.append(Layout(grid, index, index + 1, matches))
        # A title such as "Time: 10:30" may hold a name too, but it is narrower than the data.
        following = [sum(map(bool, row)) for row in rows[index + 1 : index + 6]]
        wide_enough = sum(map(bool, row)) >= max(following, default=0) - 1
        if matches and _merit(layouts[-1], needed)[0] == len(needed) and wide_enough:
            return layouts[-1]
    return max(layouts, key=lambda layout: _merit(layout, needed), default=None)


def matches_among(column: Column, names: list[tuple[int, str]], choice: str | None) -> list[Match]:
    if choice is None:
        units = ((position, name, column.unit_named_by(name)) for position, name in names)
        return [
            Match(column, position, name, unit)
            for position, name, unit in units
            if unit is not None
        ]
    splits = [(choice, "")] + [
        (choice[:i], choice[i + 1 :]) for i, c in enumerate(choice) if c == ":"
    ]
    for header, unit in splits:
        named = [(p, name) for p, name in names if name == header]
        named = named or [
            (p, name) for p, name in names if text_key(name) == text_key(header) != ""
        ]
        if named:
            return [
                Match(column, p, name, unit or column.unit_in_any_header(name), bool(unit))
                for p, name in named
            ]
    return []


def _cell(row: list[str], position: int) -> str:
    return row[position] if position < len(row) else ""


def _with_units_row(layout: Layout) -> Layout:
    """Take units from a row of them under the header, and start the data after it."""
    measured = [match for match in layout.matches if match.column.units]
    for index in range(layout.first_row, min(layout.first_row + 3, len(layout.grid.head))):
        cells = {m.position: _cell(layout.grid.head[index], m.position) for m in measured}
        if any(_STARTS_AS_DATA.match(cell) for cell in cells.values()):
            break
        if any(match.column.known_unit(cells[match.position]) for match in measured):
            units = {
                p: cell
                for p, cell in cells.items()
                if unit_key(cell) and cell.lower() not in MISSING
            }
            matches = [_with_unit(match, units.get(match.position, "")) for match in layout.matches]
            return replace(layout, first_row=index + 1, matches=matches)
    return layout


def _with_unit(match: Match, unit: str) -> Match:
    if not unit or match.unit_chosen:
        return match
    in_header, in_row = match.column.known_unit(match.unit), match.column.known_unit(unit)
    if in_header and in_row and match.column.units[in_header] != match.column.units[in_row]:
        raise InputError(
            f"the header {match.header!r} says {in_header} but the row under it says {in_row}. "
            f"Settle it with {match.unit_option}."
        )
    return match if in_header and not in_row else replace(match, unit=unit)


def fitting_units(column: Column, median: float) -> list[str]:
    """The units in which an unlabelled column's median would be typical."""
    low, high = column.typical or column.plausible
    scales = {
        unit: factor_and_offset(column.units.get(unit, 1.0))
        for unit in column.unlabelled or [column.unit]
    }
    return [
        unit for unit, (factor, offset) in scales.items() if low <= median * factor + offset <= high
    ]


def _single(column: Column, layout: Layout) -> Match:
    """The one header that is this column, where several could be."""

    def values_fit(match: Match) -> bool:
        rows = layout.grid.head[layout.first_row :]
        cells = clean_text(pl.Series([_cell(row, match.position) for row in rows], dtype=pl.String))
        median = parse_numbers(cells, ".").median()
        return bool(match.unit) or (
            isinstance(median, float) and bool(fitting_units(column, median))
        )

    candidates = [match for match in layout.matches if match.column is column]
    twins = len({match.header for match in candidates}) == 1
    for preferred in (
        lambda match: match.header == column.name,
        lambda match: column.is_own_name(match.header),
        lambda match: not match.unit or column.known_unit(match.unit),
        lambda match: column.known_unit(match.unit) not in CLOCK_UNITS,
        lambda match: twins and column.kind == "number" and values_fit(match),
    ):
        if len(candidates) > 1:
            candidates = [match for match in candidates if preferred(match)] or candidates
    if len(candidates) > 1:
        advice = "Rename one." if twins else f"Choose with --column {column.name}=HEADER."
        raise InputError(
            f"several columns could be {column.name}: {_listed([m.header for m in candidates])}. "
            f"{advice}"
        )
    return candidates[0]


def preamble_value(layout: Layout, column: Column) -> tuple[str, Match] | None:
    """A value such as `Weight, 71, kg` among the title cells, with its label."""
    for index, row in enumerate(layout.grid.head[: layout.header_row + 15]):
        for position, label in enumerate(row):
            if not label or (index >= layout.header_row and not label.endswith(":")):
                continue
            unit = column.unit_named_by(label.rstrip(": "))
            after = [cell for cell in row[position + 1 : position + 3] if cell] + ["", ""]
            value = re.fullmatch(r"(\d+(?:[.,]\d+)?)\s*(\D*)", after[0])
            if unit is not None and value:
                unit = unit or value[2] or column.known_unit(after[1]) or ""
                return value[1].replace(",", "."), Match(column, position, label, unit)
    return None


def _listed(names: Sequence[str], most: int = 40) -> str:
    return ", ".join(repr(name[:60]) for name in names[:most]) + (
        ", …" if len(names) > most else ""
    )


def _absent_message(absent: Sequence[Column], headers: list[str], chosen: Mapping[str, str]) -> str:
    wanted = ", ".join(
        f"{c.name} ({chosen[c.name]!r})" if c.name in chosen else c.name for c in absent
    )
    present = [header for header in headers if header and not _STARTS_AS_DATA.match(header)]
    if not present:
        return f"no header row was found. It must name {wanted}."
    return (
        f"no column was found for {wanted}. The columns are {_listed(present)}. "
        f"Name one with --column {absent[0].name}=HEADER."
    )
