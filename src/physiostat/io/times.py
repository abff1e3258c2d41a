"""Clock times and dates as people and devices write them."""

import polars as pl

from physiostat.errors import InputError

DAY_S = 86_400
_CLOCK = (
    r"(?i)^(?:1899-12-3[01] |1900-01-01 )?(\d{1,4}):([0-5]\d)(?::([0-5]\d))?([.,]\d+)?\s*([ap]m)?$"
)
_DOTTED_CLOCK = r"^([01]?\d|2[0-3])\.([0-5]\d)\.([0-5]\d)([.,]\d+)?$"
_DAY, _MONTH = r"(?:0?[1-9]|[12]\d|3[01])", r"(?:0?[1-9]|1[0-2])"
_DOTTED_DATE = rf"^(?:{_DAY}\.{_MONTH}|{_MONTH}\.{_DAY})\.\d\d$"
# Dates without marks between their parts, as HL7 and SAS write them, and their usual spellings.
_RUN_TOGETHER = {
    r"^((?:19|2[0-2])\d\d)(0[1-9]|1[0-2])([0-3]\d)[T ]?(\d\d):?(\d\d):?(\d\d)": "$1-$2-$3 $4:$5:$6",
    r"^((?:19|2[0-2])\d\d)(0[1-9]|1[0-2])([0-3]\d)[T ]?(\d\d):?(\d\d)\b": "$1-$2-$3 $4:$5",
    r"^(\d\d?)([A-Za-z]{3})(\d{4}|\d\d)(?::|\b)": "$1 $2 $3 ",
}
_BARE_DATE = r"^((?:19|2[0-2])\d\d)(0[1-9]|1[0-2])([0-3]\d)$"
_STAMP = (
    r"(?i)^(\d{1,4}|[a-z]{3,9})[-/. ]+(\d{1,2}|[a-z]{3,9})[-/., ]+(\d{1,4})"
    r"(?:[T ,]+(\d{1,2})[:.]([0-5]\d)(?:[:.]([0-5]\d))?([.,]\d+)?\s*([ap]m)?)?"
    r"\s*(?:z|utc|gmt)?(?:([-+])(\d\d):?(\d\d)?)?$"
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]


def spelling(text: pl.Series, only_dates: bool = False) -> str:
    """How most of a column's first cells are written: `clock`, `date` or `number`."""
    sample = text.drop_nulls().head(200)

    def mostly(marked: pl.Series) -> bool:
        return 2 * marked.sum() > len(marked)

    if mostly(sample.str.contains(_CLOCK)):
        return "clock"
    if len(sample) and sample.str.contains(_DOTTED_CLOCK).all():
        # 09.03.24 is a time if a neighbour is no date, or if mostly the last part moves.
        distinct = sample.unique(maintain_order=True)
        minutes = distinct.str.extract(r"^(\d+\.\d+)")
        if not distinct.str.contains(_DOTTED_DATE).all() or mostly(minutes == minutes.shift()):
            return "clock"
    if not only_dates and mostly(sample.str.contains(_BARE_DATE)):
        return "number"
    return "date" if mostly(_parted(sample).str.contains(_STAMP)) else "number"


def _parted(text: pl.Series) -> pl.Series:
    for pattern, usual in {**_RUN_TOGETHER, _BARE_DATE: "$1-$2-$3"}.items():
        if text.str.contains(pattern).any():
            text = text.str.replace(pattern, usual)
    return text


def has_offsets(dates: pl.Series) -> bool:
    """Whether the dates name their time zone."""
    return dates.str.contains(r"(?i)(z|utc|gmt|(:\d\d|\d{12}|m)[\d.,]*\s*[-+]\d\d(:?\d\d)?)$").any()


def _whole(group: int) -> pl.Expr:
    return pl.col(str(group)).cast(pl.Int64, strict=False)


def _fraction(group: int) -> pl.Expr:
    digits = pl.col(str(group)).str.replace(",", ".", literal=True)
    return ("0" + digits).cast(pl.Float64, strict=False).fill_null(0.0)


def _hour(group: int, half_day_group: int) -> pl.Expr:
    half = pl.col(str(half_day_group)).str.to_lowercase()
    twelve_hour = _whole(group) % 12 + 12 * (half == "pm").cast(pl.Int64)
    return pl.when(half.is_null()).then(_whole(group)).otherwise(twelve_hour)


def parse_clock(text: pl.Series, named_unit: str, in_minutes: bool) -> pl.Series:
    """Seconds from `hh:mm:ss`, `hh:mm` or `mm:ss`.

    Two fields are `mm:ss`, unless the unit or am/pm says otherwise, or the analysis counts
    in minutes and every first field could be an hour.
    """
    parts = text.str.replace(_DOTTED_CLOCK, "$1:$2:$3$4").str.extract_groups(_CLOCK).struct.unnest()
    two_fields = parts.filter(pl.col("3").is_null())
    could_be_hours = two_fields.select((_whole(1) < 24) & pl.col("4").is_null()).to_series().all()
    hours_first = named_unit != "mm:ss" and (
        named_unit in ("hh:mm", "clock") or (in_minutes and could_be_hours)
    )
    full = _hour(1, 5) * 3600 + _whole(2) * 60 + _whole(3).fill_null(0)
    has_hours = pl.col("3").is_not_null() | pl.col("5").is_not_null() | hours_first
    seconds = pl.when(has_hours).then(full).otherwise(_whole(1) * 60 + _whole(2))
    return parts.select(seconds + _fraction(4)).to_series()


def past_midnight(seconds: pl.Expr) -> pl.Expr:
    """Times of day, made to run on across midnight."""
    jump = seconds.forward_fill().diff().fill_null(0)
    days = (jump < -DAY_S / 2).cast(pl.Int64) - (jump > 0.9 * DAY_S).cast(pl.Int64)
    # Rows out of order cross midnight both ways. Their day begins after the longest pause.
    pause = seconds.sort().diff()
    shuffled = (jump.min() < -DAY_S / 2) & (jump.max() > DAY_S / 2) & (pause.max() > 3 * 3600)
    crosses = pause.max() > DAY_S - (seconds.max() - seconds.min())
    next_day = crosses & (seconds < seconds.sort().filter(pause == pause.max()).first())
    turns = pl.when(shuffled).then(next_day.cast(pl.Int64)).otherwise(days.cum_sum())
    turns = pl.when(seconds.max() < DAY_S).then(turns).otherwise(0)
    # A spreadsheet's mm:ss drops the hour: time only ever falls from about 59:59 to about 0:00.
    drops_hours = (seconds.max() < 3600) & ((jump >= 0) | (jump < -3540)).all()
    hours = pl.when(drops_hours).then((jump < 0).cum_sum()).otherwise(0)
    return seconds + DAY_S * (turns - turns.min()) + 3600 * hours


def parse_dates(text: pl.Series, order: str, only_differences_matter: bool) -> list[pl.Series]:
    """Datetimes, in UTC where an offset is given. `order` is `dmy`, `mdy` or empty.

    Gives one reading; or day first and month first, where only the starting date tells them apart.
    """
    parts = _parted(text).str.extract_groups(_STAMP).struct.unnest()
    year_first = pl.col("1").str.contains(r"^\d{4}$")
    first_named, second_named = _whole(1).is_null(), _whole(2).is_null()

    def month_in(group: int) -> pl.Expr:
        name = pl.col(str(group)).str.to_lowercase().str.head(3)
        return _whole(group).fill_null(name.replace_strict(_MONTHS, range(1, 13), default=None))

    def read(month_first: bool) -> pl.Series:
        swapped = ~year_first & (first_named | (~second_named & month_first))
        year = pl.when(year_first).then(_whole(1)).otherwise(_whole(3))
        year = pl.when(year < 100).then(year + 1900 + 100 * (year < 69).cast(int)).otherwise(year)
        month = pl.when(swapped).then(month_in(1)).otherwise(month_in(2))
        day = pl.when(year_first).then(_whole(3)).when(swapped).then(_whole(2)).otherwise(_whole(1))
        date = pl.format("{}-{}-{}", year, month, day).str.to_datetime(
            "%Y-%m-%d", strict=False, time_unit="us"
        )
        sign = pl.when(pl.col("9") == "-").then(-60).otherwise(60)
        offset = sign * (_whole(10).fill_null(0) * 60 + _whole(11).fill_null(0))
        clock = _hour(4, 8).fill_null(0) * 3600 + _whole(5).fill_null(0) * 60
        seconds = clock + _whole(6).fill_null(0) + _fraction(7) - offset
        return parts.select(date + pl.duration(microseconds=(seconds * 1e6).round())).to_series()

    if order or parts.select(year_first.all()).item():
        return [read(order == "mdy")]
    day_first, month_first = read(False), read(True)
    if day_first.null_count() != month_first.null_count():
        return [min(day_first, month_first, key=pl.Series.null_count)]
    shift = (day_first - month_first).drop_nulls()
    if (shift.to_physical() == 0).all():
        return [day_first]
    if only_differences_matter and shift.n_unique() == 1:
        return [day_first, month_first]
    example = text.filter(day_first != month_first)[0]
    raise InputError(
        f"in {example!r} the day or the month may come first. Give the unit dmy or mdy"
    )
