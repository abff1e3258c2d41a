"""Times that can be read, but cannot be the minutes of one operation."""

import polars as pl

from physiostat.errors import InputError
from physiostat.io.tables import Table
from physiostat.io.units import text_key
from physiostat.perfusion.columns import MINUTE_HEADERS

_SHORTEST_LIKELY_MIN, _LONGEST_LIKELY_MIN = 10, 720
_LONGEST_BREAK_MIN = 1440
_TIME = pl.col("time_min")


def _counts_to_sixty(hhmm: pl.Expr) -> pl.Expr:
    """Whether numbers run on from 959 to 1000, as a clock without its colon does."""
    whole, steps = hhmm.round(), hhmm.sort().diff()
    on_clock = ((hhmm - whole).abs() < 1e-6) & (whole % 100 < 60) & (whole < 2400)
    return on_clock.all() & (steps.max() > 40) & (steps.median() <= 20)


def check_time_unit(table: Table, frame: pl.DataFrame, label: str) -> None:
    """Numbers with no unit are minutes only if they look like an operation's."""
    match = table.matches["time_min"]
    written_as_time = table.origin_s is not None or "time_min" in table.clocks
    if match.unit or written_as_time or text_key(match.header) in MINUTE_HEADERS:
        return
    span, fractional, clock = (
        frame.group_by("operation")
        .agg(
            span=_TIME.max() - _TIME.min(),
            fractional=(_TIME % 1 != 0).any(),
            clock=_counts_to_sixty(_TIME) | _counts_to_sixty(_TIME * 100),
        )
        .select(pl.col("span").median(), pl.col("fractional").any(), pl.col("clock").mean())
        .row(0)
    )
    start = f"{label}: column {match.header!r} names no unit, and"
    if clock and clock > 0.5:
        raise InputError(
            f"{start} looks like times of day with no colon. Write them as 09:30, or give the "
            f"unit with {match.unit_option}."
        )
    if span > _LONGEST_LIKELY_MIN or (fractional and span < _SHORTEST_LIKELY_MIN):
        length = f"{span / 60:,.0f} hours" if span > _LONGEST_LIKELY_MIN else f"{span:.2g} minutes"
        raise InputError(
            f"{start} as minutes it makes an operation last {length}. "
            f"Give the unit with {match.unit_option}."
        )


def check_unbroken(frame: pl.DataFrame, label: str) -> None:
    """Where a patient or a file stands for the operation, it must not hold several."""
    breaks = frame.group_by("operation", maintain_order=True).agg(_TIME.sort().diff().max())
    if (broken := breaks.filter(_TIME > _LONGEST_BREAK_MIN)).height:
        name, minutes = broken.row(0)
        raise InputError(
            f"{label}: {name!r} has no record for {minutes / 60:,.0f} hours, so it seems to be "
            "several operations. Name the column that tells them apart, or that makes them one, "
            "with --column operation=HEADER."
        )
