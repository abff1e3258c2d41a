"""Pump records, as one row a minute with DO2i, VO2i and OER."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from physiostat.errors import InputError, check_range
from physiostat.io.columns import Column
from physiostat.io.limits import check_limit
from physiostat.io.provenance import Provenance
from physiostat.io.sources import is_path
from physiostat.io.tables import Source, Table, locate_columns, read_table, source_name
from physiostat.io.units import text_key
from physiostat.perfusion.columns import BODY, PATIENTS, RECORD, SETTINGS
from physiostat.perfusion.physiology import HB_G_DL_PER_HCT_PCT, body_surface_m2, delivery
from physiostat.perfusion.time_checks import check_time_unit, check_unbroken
from physiostat.work import tracked

MAX_OPERATIONS = 20_000
MAX_MINUTES = 4_000_000
MEASURED = (*SETTINGS, "svo2_pct")
_BODY = [column.name for column in BODY]
_STILL_L_MIN_M2 = 0.1  # A flow probe on a stopped pump reads a little either side of zero.
_ROUNDING = 1e-6
_STAND_INS = {
    "ci_l_min_m2": " or flow_l_min with height_cm and weight_kg (or bsa_m2)",
    "hb_g_dl": " or hct_pct",
}
_OPERATION, _TIME = pl.col("operation"), pl.col("time_min")


@dataclass(frozen=True)
class Records:
    """`minutes` is sorted by operation's name and by whole `time_min`.

    Its columns are those two, `MEASURED`, `stopped` (no flow at some moment of the minute),
    `do2i`, `oer` and `vo2i`. `operations` has a row each, with body size and any `group`.
    """

    minutes: pl.DataFrame
    operations: pl.DataFrame
    provenance: Provenance


def read_records(
    source: Source | Sequence[Source],
    needed: Sequence[str],
    *,
    columns: Mapping[str, str] | None = None,
    patients: Source | None = None,
    by: str | None = None,
    hufner_ml_g: float,
    published: bool = False,
) -> Records:
    """Read one table or several. A file with no operation column is one operation.

    published: count any flow above zero as flow, as the paper does.
    """
    check_range("hufner_ml_g", hufner_ml_g, 1.2, 1.45)
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if not sources:
        raise InputError("No pump record was given.")
    check_limit("files", len(sources), MAX_OPERATIONS)
    chosen = dict(columns or {})
    listed, provenance = None, Provenance()
    if patients is not None:
        listed, provenance, chosen = _read_patients(patients, chosen, by)
    by_here = by if listed is None or "group" not in listed else None
    frames, accounts = [], [provenance]
    for one, name in tracked(zip(sources, _names(sources), strict=True), "Reading", len(sources)):
        table = _read(one, RECORD, chosen, by_here)
        frame, account = _samples(table, name, listed, needed, source_name(one))
        frames.append(frame)
        accounts.append(account)
    while len(accounts) > 1:  # In pairs, as each sum copies the list of files.
        accounts = [sum(accounts[i : i + 2], Provenance()) for i in range(0, len(accounts), 2)]
    samples, provenance = _distinct(pl.concat(frames, how="diagonal_relaxed"), accounts[0])
    operations = _operations(samples, by)
    minutes = _to_minutes(samples, hufner_ml_g, 0 if published else _STILL_L_MIN_M2)
    check_limit("minutes", minutes.height, MAX_MINUTES)
    if minutes.height < samples.height:
        provenance = provenance.noting(
            f"{samples.height:,} samples were averaged into {minutes.height:,} minutes."
        )
    return Records(minutes, operations, provenance)


def _names(sources: Sequence[Source]) -> list[str]:
    """A distinct name for each source, for where it has no operation column."""
    names = [
        Path(Path(str(one)).name.removesuffix(".gz")).stem if is_path(one) else str(number)
        for number, one in enumerate(sources, start=1)
    ]
    if len(set(names)) == len(names):
        return names
    return [
        f"{Path(str(one)).parent.name}/{name}" if is_path(one) else name
        for one, name in zip(sources, names, strict=True)
    ]


def _read(
    source: Source, declared: Sequence[Column], chosen: Mapping[str, str], by: str | None
) -> Table:
    if by is not None:
        declared, chosen = [*declared, Column("group", kind="text")], {**chosen, "group": by}
    owners = ("operation",) if declared[0].required else ("operation", "patient")
    return read_table(source, declared, chosen, incomplete="keep", clock_restarts_by=owners)


def _read_patients(
    source: Source, chosen: Mapping[str, str], by: str | None
) -> tuple[pl.DataFrame, Provenance, dict[str, str]]:
    """The list, its account, and the user's column choices that remain for the records."""
    headers = {text_key(header) for header in locate_columns(source, PATIENTS)[0]}
    here = {
        name: header
        for name, header in chosen.items()
        if name in ("operation", *_BODY)
        and {text_key(header), text_key(header.rpartition(":")[0])} & headers
    }
    table = _read(source, PATIENTS, here, by if by and text_key(by) in headers else None)
    listed = table.frame.drop_nulls("operation").unique(maintain_order=True)
    if (twice := listed.filter(_OPERATION.is_duplicated())).height:
        raise InputError(
            f"{source_name(source)}: operation {twice['operation'][0]!r} has rows that disagree."
        )
    rest = {name: h for name, h in chosen.items() if name == "operation" or name not in here}
    return listed, table.provenance, rest


def _samples(
    table: Table, name: str, listed: pl.DataFrame | None, needed: Sequence[str], label: str
) -> tuple[pl.DataFrame, Provenance]:
    """One table's rows, with stand-ins turned into the measured columns."""
    frame, provenance = table.frame, table.provenance
    if "operation" not in frame:
        frame = frame.with_columns(
            operation=pl.col("patient") if "patient" in frame else pl.lit(name)
        )
    placed = frame.drop_nulls(["operation", "time_min"])
    provenance = provenance.leaving_out(
        "rows with no operation or time", frame.height - placed.height
    )
    if placed.is_empty():
        raise InputError(f"{label}: no row has both an operation and a time.")
    check_time_unit(table, placed, label)
    if "operation" not in table.frame:
        check_unbroken(placed, label)
    frame = placed
    if listed is not None:
        frame = frame.join(listed, "operation", "left", suffix="_listed", maintain_order="left")
        frame = frame.with_columns(
            pl.coalesce(f"{size}_listed", size).alias(size)
            for size in _BODY
            if f"{size}_listed" in frame
        )
    absent = [n for n in (*MEASURED, *_BODY) if n not in frame]
    frame = frame.with_columns(pl.lit(None, pl.Float64).alias(n) for n in absent)
    height, weight, bsa = (pl.col(n).median().over("operation") for n in _BODY[:3])
    stand_ins = [
        (
            "ci_l_min_m2",
            "flow_l_min",
            pl.col("flow_l_min") / pl.coalesce(bsa, body_surface_m2(height, weight)),
            "Cardiac index is flow over body surface area (Mosteller's, where none is given).",
        ),
        (
            "hb_g_dl",
            "hct_pct",
            pl.col("hct_pct") * HB_G_DL_PER_HCT_PCT,
            "Hb in g/dL was taken as a third of the haematocrit in percent.",
        ),
        ("sao2_pct", "spo2_pct", pl.col("spo2_pct"), "Pulse oximetry (SpO2) stands in for SaO2."),
    ]
    for wanted, other, value, note in stand_ins:
        if other not in frame:
            continue
        # One source an operation: occasional blood gases must not displace a monitor's column.
        frame = frame.with_columns(stand_in=value)
        sparse = (2 * pl.col(wanted).count() < pl.col("stand_in").count()).over("operation")
        if frame.select(sparse.any()).item():
            frame = frame.with_columns(
                pl.when(sparse).then("stand_in").otherwise(wanted).alias(wanted)
            )
            provenance = provenance.noting(note)
    for wanted in needed:
        if not frame[wanted].count():
            raise InputError(
                f"{label}: no column gives {wanted}{_STAND_INS.get(wanted, '')}. "
                f"Name one with --column {wanted}=HEADER."
            )
    too_high = pl.col("ci_l_min_m2") > 8
    if count := frame.select(too_high.sum()).item():
        frame = frame.with_columns(ci_l_min_m2=pl.when(~too_high).then("ci_l_min_m2"))
        provenance = provenance.noting(
            f"{label}: {count:,} flows are over 8 L/min/m2 for the body size and count as missing."
        )
    frame = frame.with_columns(
        _TIME + (table.origin_s or 0) / 60, dated=pl.lit(table.origin_s is not None)
    )
    kept = ["operation", "time_min", "dated", *MEASURED, *_BODY, *{"group"} & set(frame.columns)]
    return frame.select(kept), provenance


def _name_order(name: str) -> tuple[str, str]:
    """Puts case 9 before case 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def _distinct(samples: pl.DataFrame, provenance: Provenance) -> tuple[pl.DataFrame, Provenance]:
    """Samples in order and without copies. Two operations under one name are refused.

    Operations are put in order of name, so that no random draw depends on the order of rows.
    """
    names = samples["operation"].unique()
    check_limit("operations", len(names), MAX_OPERATIONS)
    samples = samples.with_columns(
        number=_OPERATION.cast(pl.Enum(sorted(names, key=_name_order))).to_physical().cast(pl.Int32)
    )
    samples = samples.with_columns(order=pl.int_range(pl.len()).over("number"))
    samples = samples.sort("number", "time_min", maintain_order=True)
    same_time = (pl.col("number").diff() == 0) & (_TIME.diff() == 0)
    same_values = pl.all_horizontal(pl.col(n).eq_missing(pl.col(n).shift()) for n in MEASURED)
    # Neighbouring rows share a time when the clock is coarser than the sampling.
    again = (same_time & (pl.col("order").diff() > 1)).fill_null(False)
    samples = samples.with_columns(copy=again & same_values, clash=again & ~same_values)
    clashes = samples.filter("clash").group_by("operation", maintain_order=True).len("clash")
    if (mixed := clashes.filter(pl.col("clash") >= 5)).height:
        raise InputError(
            f"Operation {mixed['operation'][0]!r} goes through {mixed['clash'][0]} of its times "
            "again, with other values. If these are several operations, name the column that "
            "tells them apart with --column operation=HEADER."
        )
    provenance = provenance.leaving_out("rows that repeat another", int(samples["copy"].sum()))
    return samples.filter(~pl.col("copy")), provenance


def _operations(samples: pl.DataFrame, by: str | None) -> pl.DataFrame:
    groups = [pl.col("group").drop_nulls().unique(maintain_order=True)] if by else []
    table = (
        samples.group_by("number", maintain_order=True)
        .agg(_OPERATION.first(), pl.col(_BODY).median(), *groups)
        .drop("number")
    )
    if not by:
        return table
    if (mixed := table.filter(pl.col("group").list.len() > 1)).height:
        raise InputError(
            f"by is {by!r}, which changes during operation {mixed['operation'][0]!r}; "
            "it must have one value an operation."
        )
    return table.with_columns(pl.col("group").list.first())


def _to_minutes(samples: pl.DataFrame, hufner_ml_g: float, still_l_min_m2: float) -> pl.DataFrame:
    start = _TIME.first().over("number")
    # Half a sampling interval of slack keeps a jittering clock from skipping a minute.
    step = _TIME.diff().filter(_TIME.diff() > 0).median().fill_null(1).clip(upper_bound=1)
    minute = (_TIME - start + step.over("number") / 2).floor()
    origin = pl.when("dated").then(0).otherwise((start + _ROUNDING).floor())
    ci, hb, sao2, svo2 = map(pl.col, ("ci_l_min_m2", "hb_g_dl", "sao2_pct", "svo2_pct"))
    running = pl.col("running")
    return (
        samples.with_columns(
            time_min=(minute + origin).cast(pl.Int64),
            ci_l_min_m2=pl.when(ci < still_l_min_m2).then(0.0).otherwise(ci),
        )
        .with_columns(minute=pl.struct("number", "time_min").rle_id().set_sorted())
        .group_by("minute", maintain_order=True)
        .agg(_OPERATION.first(), _TIME.first(), pl.col(MEASURED).mean(), running=(ci > 0).mean())
        # A minute in which the pump stops or starts takes the state that it was mostly in.
        .with_columns(
            ci_l_min_m2=pl.when(running < 0.5).then(0.0).otherwise(ci / running),
            stopped=(running < 1).fill_null(False),
        )
        .drop("running", "minute")
        .with_columns(
            do2i=pl.when(ci == 0).then(0.0).otherwise(delivery(ci, hb, sao2, hufner_ml_g)),
            oer=pl.when((sao2 - svo2 > _ROUNDING) & (ci > 0)).then(1 - svo2 / sao2),
        )
        .with_columns(vo2i=pl.col("do2i") * pl.col("oer"))
    )
