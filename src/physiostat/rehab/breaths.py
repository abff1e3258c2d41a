"""From files to screened breaths, in order of patient, session and time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_choice
from physiostat.io.limits import check_limit
from physiostat.io.provenance import Provenance
from physiostat.io.tables import Source, locate_columns, read_table, source_name
from physiostat.rehab.checks import check_not_interleaved, check_units
from physiostat.rehab.columns import COLUMNS, PREDICT_COLUMNS
from physiostat.rehab.sessions import SESSION, describe_sessions, with_weights
from physiostat.rehab.terms import CHARACTERISTICS, VENTILATOR, VO2

Sources = Source | Sequence[Source]

MAX_BREATHS = 5_000_000
MAX_SESSIONS = 10_000
WINDOWS = (1, 3, 5, 7)
OK = "ok"
# A breath outside these limits is a cough, a leak or a fault: (label, low, high, unit).
SCREEN = {
    "vt_l": ("tidal volume", 0.2, 6.0, "L"),
    "rr_per_min": ("respiratory rate", 2.0, 150.0, "/min"),
    "petco2_mmHg": ("PetCO2", 15.0, 150.0, "mmHg"),
    VO2: ("VO2", 1.0, 100.0, "mL/kg/min"),
}
_RESTART_S = 60
# Rows closer than this many breaths were resampled, as by a cart's export of every second.
_RESAMPLED_BELOW = 0.6


@dataclass(frozen=True)
class Breaths:
    """Every row read, in order of patient, session and time.

    `row` is the position in the input. `group` and `series` number the patients and sessions,
    and `elapsed_s` counts from a session's first row.
    named: whether the input named its patients, rather than each file being one.
    ordered_by: what settled the order of sessions, for the patients who have several.
    """

    frame: pl.DataFrame
    provenance: Provenance
    named: bool
    ordered_by: list[str]


def artefact_reason(name: str) -> str:
    label, low, high, unit = SCREEN[name]
    return f"artefact: {label} outside {low:g} to {high:g} {unit}"


def status(variables: Sequence[str]) -> pl.Expr:
    """`ok`, or the first reason that a breath cannot be used, judged by `variables` alone."""
    faults = {
        f"{name.replace('_kg', '')} missing or unreadable": pl.col(name).is_null()
        for name in [*SESSION, "time_s", *variables]
    }
    faults |= {artefact_reason(n): ~pl.col(n).is_between(*SCREEN[n][1:3]) for n in variables}
    first = pl.coalesce(*(pl.when(fault).then(i) for i, fault in enumerate(faults.values(), 1)), 0)
    return pl.lit(pl.Series([OK, *faults])).gather(first).alias("status")


def count_faults(statuses: pl.Series) -> Provenance:
    return Provenance(
        left_out=dict(statuses.filter(statuses != OK).value_counts().sort("status").rows())
    )


def smoothed(frame: pl.DataFrame, variables: Sequence[str], window: int) -> pl.DataFrame:
    """Each value as the mean of itself and the `window` − 1 before it in its session."""
    check_choice("smooth", window, WINDOWS)
    if window == 1:
        return frame
    return frame.with_columns(pl.col(variables).rolling_mean(window, min_samples=1).over("series"))


def run_starts(labels: np.ndarray) -> np.ndarray:
    """Where each run of equal labels starts, then their count."""
    return np.flatnonzero(np.r_[True, labels[1:] != labels[:-1], True])


def read_breaths(
    sources: Sources,
    columns: Mapping[str, str] | None,
    *,
    weight_kg: float | None,
    petco2: bool,
    needs_vo2: bool,
) -> Breaths:
    """Read one or several sources. A file that names no patient is one, named after the file."""
    listed = list(sources) if isinstance(sources, list | tuple) else [sources]
    if not listed:
        raise InputError("No file of breaths was given.")
    frames, provenance, unnamed = [], Provenance(), 0
    for number, source in enumerate(listed):
        frame, read, has_patients = _read_one(source, columns, petco2, needs_vo2, number)
        frames.append(frame)
        provenance, unnamed = provenance + read, unnamed + (not has_patients)
        check_limit("breaths", sum(map(len, frames)), MAX_BREATHS)
    frame = pl.concat(frames).with_row_index("row")
    frame = frame.with_columns(first_row=pl.col("row").min().over(SESSION))
    check_limit("sessions", frame["first_row"].n_unique(), MAX_SESSIONS)
    sessions, notes = with_weights(describe_sessions(frame), weight_kg, needs_vo2)
    if needs_vo2 and unnamed and len(sessions) > 1:
        notes.append(
            f"No column names the patient in {unnamed} file(s), so each counts as one patient. "
            "If that is wrong, add a patient column or give --column patient=HEADER."
        )
    frame = _in_order(frame, sessions)
    if needs_vo2:
        check_units(frame, list(map(source_name, listed)))
    several = sessions.filter(pl.col("ordered_by").count().over("group") > 1)
    ordered_by = several["ordered_by"].drop_nulls().unique().sort().to_list()
    return Breaths(frame.drop("file"), provenance.noting(*notes), not unnamed, ordered_by)


def _in_order(rows: pl.DataFrame, sessions: pl.DataFrame) -> pl.DataFrame:
    """The breaths in the order of `sessions` and then of time, with their session's values."""
    series = pl.col("first_row").replace_strict(sessions["first_row"], np.arange(len(sessions)))
    frame = rows.select("row", "time_s", "vo2_ml_min", *VENTILATOR, series=series.cast(pl.Int32))
    step, new = pl.col("time_s").diff(), pl.col("series").diff()
    if not frame.select(
        ((new > 0) | (step >= 0) & (new == 0)).slice(1).all(ignore_nulls=False)
    ).item():
        frame = frame.sort("series", "time_s", "row", nulls_last=True)
        check_not_interleaved(frame, sessions)
    whole = (*SESSION, "group", "file", "quality", "weight_kg", "start_s", *CHARACTERISTICS)
    return (
        frame.hstack(sessions.select(whole)[frame["series"]])
        .with_columns(
            (pl.col("vo2_ml_min") / pl.col("weight_kg")).alias(VO2),
            elapsed_s=pl.col("time_s") - pl.col("start_s"),
        )
        .drop("start_s")
    )


def _read_one(
    source: Source, columns: Mapping[str, str] | None, petco2: bool, needs_vo2: bool, number: int
) -> tuple[pl.DataFrame, Provenance, bool]:
    declared = [
        replace(column, required=False) if column.name == "petco2_mmHg" else column
        for column in (COLUMNS if needs_vo2 else PREDICT_COLUMNS)
        if petco2 or column.name != "petco2_mmHg"
    ]
    table = read_table(source, declared, columns, incomplete="keep", clock_restarts_by=SESSION)
    frame, name = table.frame, source_name(source)
    if petco2 and ("petco2_mmHg" not in frame or not frame["petco2_mmHg"].count()):
        headers = ", ".join(locate_columns(source, declared)[0][:20])
        raise InputError(
            f"{name} has no end-tidal CO2 (petco2_mmHg); its columns are: {headers}. Name it with "
            "--column petco2_mmHg=HEADER, or fit a model without it: --no-petco2."
        )
    has_patients = "patient" in frame
    if "session" not in frame:
        step = pl.col("time_s").diff()
        if frame.select(
            (step.over("patient") if has_patients else step).min() < -_RESTART_S
        ).item():
            raise InputError(
                f"{name}: time runs backwards, and no column names the sessions. Add a session "
                "column, or put the rows of the one session in order."
            )
    is_file = bool(table.provenance.inputs)
    label = Path(name.removesuffix(".gz")).stem if is_file else f"table {number + 1}"
    frame = frame.select(
        pl.col(column.name).cast(dtype)
        if column.name in frame
        else pl.lit(label if column.name in SESSION else None, dtype).alias(column.name)
        for column in COLUMNS
        for dtype in [pl.String if column.kind == "text" else pl.Float64]
    )
    frame = frame.with_columns(file=pl.lit(number), dated=table.origin_s is not None)
    return frame, table.provenance, has_patients


def training_breaths(
    breaths: Breaths, petco2: bool, quality: Sequence[str] | None
) -> tuple[pl.DataFrame, Provenance]:
    """The breaths that a fit may use, and the count of the others."""
    variables = [name for name in (*VENTILATOR, VO2) if petco2 or name != "petco2_mmHg"]
    frame = breaths.frame.with_columns(status(variables))
    verdict = pl.col("status")
    repeated = pl.all_horizontal(pl.col("series", *variables).diff() == 0)
    if (frame["elapsed_s"].diff() == 0).any():
        repeated |= ~pl.struct("series", "time_s", *variables).is_first_distinct()
    verdict = pl.when(repeated & (verdict == OK)).then(pl.lit("a repeated row")).otherwise(verdict)
    if quality:
        present = frame["quality"].drop_nulls().unique().sort().to_list()
        if not set(quality) & set(present):
            found = (
                f"the sessions' qualities are: {', '.join(present[:20])}"
                if present
                else "no session has one"
            )
            raise InputError(f"quality is {','.join(quality)!r}, but {found}.")
        wanted = pl.col("quality").is_in(list(quality))
        verdict = pl.when(wanted).then(verdict).otherwise(pl.lit("session of another quality"))
    frame = frame.with_columns(status=verdict)
    usable = frame.filter(pl.col("status") == OK).drop("status")
    kept = _one_row_a_breath(usable)
    return kept, count_faults(frame["status"]).leaving_out(
        "resampled: another row of the same breath", len(usable) - len(kept)
    )


def _one_row_a_breath(frame: pl.DataFrame) -> pl.DataFrame:
    """Rows interpolated between breaths would each count as a new measurement."""
    gap_s, step = pl.col("elapsed_s").diff(), pl.col("step")
    steps = frame.select("series", step=pl.when(gap_s > 0).then(gap_s * pl.col("rr_per_min") / 60))
    resampled = (step.median().over("series") < _RESAMPLED_BELOW).fill_null(False)
    if not steps.select(resampled.any()).item():
        return frame
    new_breath = step.fill_null(0).cum_sum().floor().is_first_distinct().over("series")
    return frame.filter(steps.select(~resampled | new_breath).to_series())
