"""Sampled signals from a table or a monitor's own format, found by their usual names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from physiostat.errors import InputError
from physiostat.io.columns import Column
from physiostat.io.headers import Match, check_choices, matches_among
from physiostat.io.monitors import Channel, is_monitor_file, open_monitor_file
from physiostat.io.provenance import Provenance
from physiostat.io.sources import is_path
from physiostat.io.tables import Source, locate_columns, read_table, source_name
from physiostat.io.values import read_values

TIME = Column(
    "time_s", "s", ("t", "timestamp", "datetime", "elapsed", "elapsed time", "tid"), kind="time"
)


@dataclass(frozen=True)
class Signal:
    """Samples at rising times. A gap is a jump in `time_s`, or NaN in `values`."""

    time_s: np.ndarray
    values: np.ndarray

    @cached_property
    def rate_hz(self) -> float:
        """The usual sampling rate, from the first samples, whose times may be rounded."""
        steps = np.diff(self.time_s[:2000])
        return float(1 / steps[steps < 2.5 * np.median(steps)].mean())

    def between(self, start_s: float | None, end_s: float | None) -> "Signal":
        first = 0 if start_s is None else np.searchsorted(self.time_s, start_s)
        last = None if end_s is None else np.searchsorted(self.time_s, end_s, "right")
        return Signal(self.time_s[first:last], self.values[first:last])

    def shifted(self, seconds: float) -> "Signal":
        return Signal(self.time_s + seconds, self.values) if seconds else self


@dataclass(frozen=True)
class Recording:
    """The declared channels that a source has.

    table: a tabular source's rows in order of time; with no channel, it is a list of events.
    origin_s: the date of time 0 in seconds since 1970, where the source has dates.
    other_origin_s: the same with the month first, where the source leaves the order open.
    """

    signals: Mapping[str, Signal]
    provenance: Provenance = field(default_factory=Provenance)
    table: pl.DataFrame | None = None
    origin_s: float | None = None
    other_origin_s: float | None = None

    def offset_from(self, other: "Recording") -> float:
        """What to add to these times to put them on the clock of `other`."""
        if self.origin_s is None:
            return 0.0
        if other.origin_s is None:
            raise InputError(
                "One file's times are dates and the main recording's are not, so they cannot be "
                "lined up. Give both as dates, or both as seconds."
            )
        # Two files of one recording settle each other's day and month: a swap is weeks away.
        ours = self.origin_s, self.other_origin_s or self.origin_s
        theirs = other.origin_s, other.other_origin_s or other.origin_s
        return min((own_s - their_s for own_s in ours for their_s in theirs), key=abs)

    @property
    def span_s(self) -> tuple[float, float]:
        """The first and the last time."""
        times = [signal.time_s for signal in self.signals.values() if len(signal.time_s)]
        if self.table is not None:
            times = [self.table[TIME.name].to_numpy()]
        return min((t.min() for t in times), default=0), max((t.max() for t in times), default=0)


def read_channels(
    source: Source,
    channels: Sequence[Column],
    columns: Mapping[str, str] | None = None,
    *,
    by: Sequence[Column] = (),
) -> Recording:
    """Read `channels` from a table with `time_s`, or from WFDB, EDF or VitalDB files.

    With `by`, time may restart in each group, and only `table` is filled.
    """
    if is_path(source) and is_monitor_file(path := Path(str(source))):
        try:
            if by:
                raise InputError("--by needs a table; this is a monitor's file.")
            return _read_monitor_file(path, channels, dict(columns or {}))
        except InputError as error:
            raise InputError(f"{path.name}: {error}") from None
    groups = [column.name for column in by]
    read = read_table(
        source, [TIME, *channels, *by], columns, incomplete="keep", clock_restarts_by=groups
    )
    frame, provenance = _in_time_order(read.frame, groups, read.provenance, source_name(source))
    signals = {c.name: signal_of(frame, c.name) for c in channels if c.name in frame and not by}
    return Recording(signals, provenance, frame, read.origin_s, read.other_origin_s)


def read_beside(
    main: Recording, source: Source, channels: Sequence[Column], columns: Mapping[str, str]
) -> Recording:
    """A second file of the recording `main`, or an array of times, on the clock of `main`.

    A time column chosen in `columns` applies only if this file has that header too.
    """
    if isinstance(source, np.ndarray | list | tuple):
        source = {TIME.name: source}
    chosen = {c.name: columns[c.name] for c in channels if c.name in columns}
    if TIME.name in columns and not (is_path(source) and is_monitor_file(Path(str(source)))):
        headers = list(enumerate(locate_columns(source, [TIME])[0]))
        if matches_among(TIME, headers, columns[TIME.name]):
            chosen[TIME.name] = columns[TIME.name]
    read = read_channels(source, channels, chosen)
    offset_s = read.offset_from(main)
    signals = {name: signal.shifted(offset_s) for name, signal in read.signals.items()}
    table = None if read.table is None else read.table.with_columns(pl.col(TIME.name) + offset_s)
    beside = Recording(signals, read.provenance, table)
    (first_s, last_s), (main_first_s, main_last_s) = beside.span_s, main.span_s
    if first_s > main_last_s or last_s < main_first_s:
        raise InputError(
            f"{source_name(source)} runs from {first_s:,.0f} to {last_s:,.0f} s and the main "
            f"recording from {main_first_s:,.0f} to {main_last_s:,.0f} s, so they do not overlap. "
            "Both must be on one clock."
        )
    return beside


def signal_of(frame: pl.DataFrame, name: str) -> Signal:
    """A column as a signal. Empty cells are passed over: slower channels leave many."""
    if frame[name].null_count():
        frame = frame.select(TIME.name, name).drop_nulls()
    return Signal(frame[TIME.name].to_numpy(), frame[name].to_numpy())


def _in_time_order(
    frame: pl.DataFrame, groups: list[str], provenance: Provenance, name: str
) -> tuple[pl.DataFrame, Provenance]:
    keys = [*groups, TIME.name]
    if any(frame[key].null_count() for key in keys):
        timed = frame.drop_nulls(keys)
        provenance = provenance.leaving_out(f"no {' or '.join(keys)}", frame.height - timed.height)
        frame = timed
    if frame.is_empty():
        raise InputError(f"{name}: no row has a time.")
    time_s = frame[TIME.name].to_numpy()
    if not groups and (time_s[1:] > time_s[:-1]).all():
        return frame, provenance
    distinct = frame.unique(maintain_order=True)
    if (clashes := distinct.select(keys).is_duplicated()).any():
        raise InputError(
            f"{name}: time {distinct[TIME.name].filter(clashes)[0]:g} s has rows with different "
            "values. Are the times rounded too coarsely, or does the file hold several "
            "recordings (see --by)?"
        )
    provenance = provenance.leaving_out("a repeated row", frame.height - distinct.height)
    _refuse_stacked(distinct, groups, name)
    first_seen = [pl.int_range(pl.len()).alias("__row")]
    order = pl.col("__row").min().over(groups) if groups else pl.lit(0)
    ordered = distinct.with_columns(first_seen).with_columns(order.alias("__row"))
    return ordered.sort("__row", TIME.name).drop("__row"), provenance


def _refuse_stacked(frame: pl.DataFrame, groups: list[str], name: str) -> None:
    """Long runs of rising time that overlap are several recordings, not one out of order."""
    group = pl.struct(groups).rank("dense") if groups else pl.lit(0)
    rows = frame.select(TIME.name, group=group).sort("group", maintain_order=True)
    rows = rows.with_columns(
        run=((pl.col(TIME.name).diff() < 0) | (pl.col("group").diff() != 0))
        .fill_null(True)
        .cum_sum()
    )
    runs = rows["run"][-1]
    switches = (rows.sort("group", TIME.name)["run"].diff() != 0).sum()
    if rows.height >= 10 * runs and switches > 4 * runs:
        raise InputError(
            f"{name}: time starts again and runs over the same span, as if the file held several "
            "recordings. Name the columns that tell them apart with --by."
        )


def _read_monitor_file(path: Path, declared: Sequence[Column], chosen: dict[str, str]) -> Recording:
    check_choices(declared, chosen)
    monitor = open_monitor_file(path)
    signals, provenance = {}, Provenance(inputs=(path,), notes=monitor.notes)
    for column in declared:
        if match := _find_channel(monitor.channels, column, chosen.get(column.name)):
            time_s, samples = monitor.channels[match.position].load()
            try:
                values = read_values(pl.Series(samples), match, None)
            except InputError as error:
                raise InputError(f"channel {match.header!r}: {error}") from None
            samples = values.series.to_numpy(writable=True)
            outside = (samples < column.plausible[0]) | (samples > column.plausible[1])
            samples[outside] = np.nan
            provenance = provenance.leaving_out(f"{column.name} implausible", int(outside.sum()))
            signals[column.name] = Signal(time_s, samples)
            provenance = provenance.noting(*filter(None, [values.note]))
    return Recording(signals, provenance, None, monitor.origin_s)


def _find_channel(channels: Sequence[Channel], column: Column, choice: str | None) -> Match | None:
    names = list(enumerate(channel.name for channel in channels))
    without_device = [(position, name.rpartition("/")[2]) for position, name in names]
    matches = matches_among(column, names, choice) or matches_among(column, without_device, choice)
    if len(matches) == 1:
        match = matches[0]
        unit = match.unit or channels[match.position].unit
        return Match(column, match.position, channels[match.position].name, unit)
    if not matches and not column.required and choice is None:
        return None
    listed = ", ".join(repr(channel.name) for channel in channels) or "none"
    raise InputError(
        f"{'several channels could be' if matches else 'no channel was found for'} {column.name}. "
        f"The channels are {listed}. Choose with --column {column.name}=CHANNEL."
    )
