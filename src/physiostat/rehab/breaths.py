"""From files to screened breaths, in order of patient, session and time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_choice, check_range
from physiostat.io.limits import check_limit
from physiostat.io.provenance import Provenance
from physiostat.io.tables import Source, locate_columns, read_table, source_name
from physiostat.rehab.columns import COLUMNS, GPPAQ_LEVELS, PREDICT_COLUMNS
from physiostat.rehab.terms import VENTILATOR, VO2

Sources = Source | Sequence[Source]

MAX_BREATHS = 5_000_000
MAX_SESSIONS = 10_000
WINDOWS = (1, 3, 5, 7)
OK = "ok"
SESSION = ("patient", "session")
# A breath outside these limits is a cough, a leak or a fault: (label, low, high, unit).
SCREEN = {
    "vt_l": ("tidal volume", 0.2, 6.0, "L"),
    "rr_per_min": ("respiratory rate", 2.0, 150.0, "/min"),
    "petco2_mmHg": ("PetCO2", 15.0, 150.0, "mmHg"),
    VO2: ("VO2", 1.0, 100.0, "mL/kg/min"),
}
_RESTART_S = 60


@dataclass(frozen=True)
class Breaths:
    """Every row read, in order of patient, session and time, with every declared column.

    `row` is the position in the input. `group` and `series` number the patients and sessions,
    and `elapsed_s` counts from a session's first row.
    named: whether the input named its patients, rather than each file being one.
    """

    frame: pl.DataFrame
    provenance: Provenance
    named: bool


def artefact_reason(name: str) -> str:
    label, low, high, unit = SCREEN[name]
    return f"artefact: {label} outside {low:g} to {high:g} {unit}"


def status(variables: Sequence[str]) -> pl.Expr:
    """`ok`, or the first reason that a breath cannot be used, judged by `variables` alone."""
    reasons = [
        pl.when(pl.col(name).is_null()).then(
            pl.lit(f"{name.replace('_kg', '')} missing or unreadable")
        )
        for name in [*SESSION, "time_s", *variables]
    ]
    reasons += [
        pl.when(~pl.col(name).is_between(*SCREEN[name][1:3])).then(pl.lit(artefact_reason(name)))
        for name in variables
    ]
    return pl.coalesce(*reasons, pl.lit(OK)).alias("status")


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
    frames, provenance, named = [], Provenance(), True
    for number, source in enumerate(listed):
        frame, read, has_patients = _read_one(source, columns, petco2, needs_vo2, number)
        frames.append(frame.with_columns(file=pl.lit(number)))
        provenance, named = provenance + read, named and has_patients
        check_limit("breaths", sum(map(len, frames)), MAX_BREATHS)
    frame = pl.concat(frames).with_row_index("row")
    frame = frame.with_columns(
        group=pl.col("row").min().over("patient"), series=pl.col("row").min().over(SESSION)
    ).sort("group", "series", "time_s", "row", nulls_last=True)
    frame = frame.with_columns(pl.col("group", "series").rle_id())
    check_limit("sessions", frame["series"][-1] + 1, MAX_SESSIONS)
    if len(listed) > 1:
        shared = frame.drop_nulls(SESSION).filter(pl.col("file").n_unique().over("series") > 1)
        if len(shared):
            raise InputError(
                f"Session {shared['session'][0]!r} of patient {shared['patient'][0]!r} is in more "
                "than one file. Give each file once, and each session its own name."
            )
    frame, notes = _with_characteristics(frame, weight_kg, needs_vo2)
    elapsed = pl.col("time_s") - pl.col("time_s").min().over("series")
    return Breaths(frame.with_columns(elapsed_s=elapsed), provenance.noting(*notes), named)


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
    return frame, table.provenance, has_patients


def gppaq_score(text: str) -> float:
    """The questionnaire's category as 1 (inactive) to 4 (active)."""
    words = " ".join(text.casefold().replace("_", " ").split()).removesuffix(".0")
    scores = GPPAQ_LEVELS | {str(score): score for score in GPPAQ_LEVELS.values()}
    check_choice("gppaq", words, scores)
    return float(scores[words])


def _with_characteristics(
    frame: pl.DataFrame, weight_kg: float | None, needs_vo2: bool
) -> tuple[pl.DataFrame, list[str]]:
    """One value of each characteristic for a session, and VO2 per kilogram."""
    scores = {text: gppaq_score(text) for text in frame["gppaq"].drop_nulls().unique()}
    gppaq = pl.col("gppaq").replace_strict(scores, default=None, return_dtype=pl.Float64)
    implied = pl.when(pl.col("vo2_per_kg") > 0).then(pl.col("vo2_ml_min") / pl.col("vo2_per_kg"))
    lasting = ["weight_kg", "age_y", "height_cm", "gppaq"]
    sessions = (
        frame.with_columns(gppaq, implied_kg=implied)
        .group_by("series", maintain_order=True)
        .agg(
            pl.col("group", "patient").first(),
            pl.col(*lasting, "sofa", "implied_kg").median(),
            pl.col("quality").drop_nulls().first().str.to_lowercase(),
        )
        .with_columns(pl.col(n).fill_null(pl.col(n).median().over("group")) for n in lasting)
    )
    notes, weight = [], pl.col("weight_kg")
    if weight_kg is not None:
        check_range("weight_kg", weight_kg, 20, 400)
        alone = sessions["group"].n_unique() == 1
        if not alone and sessions.filter(weight.is_null())["group"].n_unique() != 1:
            raise InputError(
                "--weight is one patient's weight, but there are several patients, and not exactly "
                "one of them lacks a weight. Put the weights in a weight_kg column."
            )
        given = pl.lit(float(weight_kg))
        sessions = sessions.with_columns(weight_kg=given if alone else weight.fill_null(given))
    derivable = weight.is_null() & pl.col("implied_kg").is_between(20, 400)
    if derived := len(sessions.filter(derivable)):
        notes.append(f"In {derived} session(s), weight was worked out from VO2 and VO2 per kg.")
    sessions = sessions.with_columns(
        weight_kg=pl.when(derivable).then("implied_kg").otherwise(weight)
    )
    lacking = sessions.filter(weight.is_null()).drop_nulls("patient")
    if needs_vo2 and len(lacking):
        raise InputError(
            f"Patient {lacking['patient'][0]!r} has no weight, which VO2 per kg needs. Add a "
            "weight_kg column, or give --weight KG."
        )
    known = sessions.select(
        *lasting, "sofa", "quality", bmi_kg_m2=weight / (pl.col("height_cm") / 100) ** 2
    )
    frame = frame.with_columns(known[frame["series"]])
    return frame.with_columns((pl.col("vo2_ml_min") / weight).alias(VO2)), notes


def training_breaths(
    breaths: Breaths, petco2: bool, quality: Sequence[str] | None
) -> tuple[pl.DataFrame, Provenance]:
    """The breaths that a fit may use, and the count of the others."""
    variables = [name for name in (*VENTILATOR, VO2) if petco2 or name != "petco2_mmHg"]
    frame = breaths.frame.with_columns(status(variables))
    verdict = pl.col("status")
    if (frame["elapsed_s"].diff() == 0).any():
        repeated = ~pl.struct("series", "time_s", *variables).is_first_distinct()
        verdict = (
            pl.when(repeated & (verdict == OK)).then(pl.lit("a repeated row")).otherwise(verdict)
        )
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
    return frame.filter(pl.col("status") == OK), count_faults(frame["status"])
