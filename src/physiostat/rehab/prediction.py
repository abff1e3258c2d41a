"""VO2 and exercise intensity for each breath, from ventilator variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_range
from physiostat.io.models import ModelSource
from physiostat.io.provenance import Provenance
from physiostat.rehab import figures
from physiostat.rehab.breaths import (
    OK,
    SCREEN,
    Breaths,
    Sources,
    count_faults,
    read_breaths,
    run_starts,
    smoothed,
    status,
)
from physiostat.rehab.intensity import CATEGORIES, CUTS, STOP_AT, IntensityRule
from physiostat.rehab.model import Vo2Model, open_model
from physiostat.rehab.patient import PatientFilter, sessions_of
from physiostat.rehab.sessions import SESSION
from physiostat.rehab.terms import CHARACTERISTICS, MEASURED, VO2
from physiostat.report.page import Block, Caution, KeyFigures, Rows, Section
from physiostat.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# So many breaths with the same time and values are the same recording, whatever it is called.
_SHARED_BREATHS = 20


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PredictionResult(Result):
    """`breaths` has a row for each input row, in the input's order."""

    title = "Predicted oxygen uptake and exercise intensity"
    breaths: pl.DataFrame
    rule: IntensityRule
    calibrate_s: float

    @cached_property
    def sessions(self) -> pl.DataFrame:
        return session_table(self.breaths)

    def tables(self) -> dict[str, pl.DataFrame]:
        return {"breaths": self.breaths, "sessions": self.sessions}

    def _findings(self) -> dict[str, Any]:
        predicted = self.breaths.filter(pl.col("status") == OK)
        return {
            "breaths": len(self.breaths),
            "predicted": len(predicted),
            "sessions": predicted.n_unique(SESSION),
            "intensity_share": {c: (predicted["intensity"] == c).mean() for c in CATEGORIES},
            "stop_breaths": predicted["stop"].sum(),
            "outside_training": predicted["outside_training"].count(),
            "pinning_breaths": predicted["pins_level"].sum(),
            "calibrate_s": self.calibrate_s,
            "cuts_ml_kg_min": list(self.rule.cuts),
            "stop_at": self.rule.stop_at,
        }

    def _headline(self) -> list[str]:
        found = self._findings()
        shares = ", ".join(
            f"{name} {share:.0%}" for name, share in found["intensity_share"].items()
        )
        return [
            f"{found['predicted']:,} breaths in {found['sessions']} session(s): {shares}",
            f"P(high) ≥ {self.rule.stop_at:g} on {found['stop_breaths']:,} breaths",
        ]

    def _figure(self) -> "Figure":
        return figures.session_detail(figures.first_sessions(self.breaths, 1)[0], self.rule)

    def _sections(self) -> list[Section]:
        found = self._findings()
        key = {
            f"Breaths at {c}" if c == "rest" else f"{c.capitalize()} intensity": f"{s:.0%}"
            for c, s in found["intensity_share"].items()
        }
        key[f"Stop rule met, P(high) ≥ {self.rule.stop_at:g}"] = (
            f"{found['stop_breaths'] / found['predicted']:.0%}"
        )
        blocks: list[Block] = [KeyFigures(key)]
        if found["outside_training"]:
            blocks.append(Caution(_outside_note(self.breaths)))
        headers = {
            "patient": "Patient",
            "session": "Session",
            "breaths": "Breaths",
            "median_ml_kg_min": "Median VO2 (mL/kg/min)",
            **{f"{category}_pct": f"{category.capitalize()} (%)" for category in CATEGORIES},
            "stop_pct": "Stop rule (%)",
            "first_stop_s": "First met (s)",
        }
        rounded = self.sessions.with_columns(pl.col("^.*_pct$", "first_stop_s").round())
        caption = (
            "Breaths by their likeliest category. One cough can meet the stop rule; the time is "
            "the file's own."
        )
        blocks.append(Rows(rounded.rename(headers), caption))
        return [
            Section("Intensity", blocks),
            Section("Sessions over time", figures.session_blocks(self.breaths, self.rule)),
        ]


def session_table(breaths: pl.DataFrame) -> pl.DataFrame:
    return (
        breaths.filter(pl.col("status") == OK)
        .group_by(SESSION, maintain_order=True)
        .agg(
            pl.len().alias("breaths"),
            pl.col(VO2).median().alias("median_ml_kg_min"),
            *((100 * (pl.col("intensity") == c).mean()).alias(f"{c}_pct") for c in CATEGORIES),
            stop_pct=100 * pl.col("stop").mean(),
            first_stop_s=pl.col("time_s").filter("stop").min(),
        )
    )


def _outside_note(breaths: pl.DataFrame) -> str:
    flags = breaths["outside_training"].drop_nulls()
    names = sorted({name for flag in flags.unique() for name in flag.split()})
    return (
        f"{len(flags):,} breaths have inputs outside the training range ({', '.join(names)}). "
        "Their predictions are extrapolations."
    )


def usable_breaths(frame: pl.DataFrame, model: Vo2Model) -> pl.DataFrame:
    """Screened by the ventilator variables alone, then smoothed. An artefact's VO2 becomes NaN."""
    sound = pl.when(pl.col(VO2).is_between(*SCREEN[VO2][1:3])).then(VO2).otherwise(np.nan)
    frame = frame.filter(status(model.ventilator) == OK).with_columns(sound)
    return smoothed(frame, [*model.ventilator, VO2], model.smooth)


def predict_breaths(
    model: Vo2Model,
    frame: pl.DataFrame,
    rule: IntensityRule,
    calibrate_s: float = 0.0,
    known: Mapping[str, PatientFilter] | None = None,
) -> pl.DataFrame:
    """The output table for the rows of `frame`, in the input's order."""
    rows = frame.select("row", *SESSION, "time_s", status(model.ventilator))
    usable, stranger = usable_breaths(frame, model), PatientFilter(model)
    if usable.is_empty():
        reasons = "; ".join(count_faults(rows["status"]).left_out)
        raise InputError(f"No breath can be used ({reasons}).")
    patients = usable["patient"].gather(run_starts(usable["series"].to_numpy())[:-1])
    forecasts = [
        (known or {}).get(patient, stranger).forecast(session, calibrate_s)
        for patient, session in zip(patients, sessions_of(model, usable), strict=True)
    ]
    outside = pl.concat_str(
        [pl.when(~pl.col(n).is_between(*span)).then(pl.lit(n)) for n, span in model.ranges.items()],
        separator=" ",
        ignore_nulls=True,
    )
    flags = usable.select(
        "row",
        pl.col(VO2).fill_nan(None).alias(MEASURED),
        outside_training=outside.replace("", None),
        pins_level=(pl.col("elapsed_s") < calibrate_s) & pl.col(VO2).is_not_nan(),
    )
    predicted = rule.table(*np.hstack(forecasts)).hstack(flags)
    table = rows.join(predicted, on="row", how="left").sort("row")
    return table.select(pl.exclude("row", "status"), "status")


def _learn_earlier(
    model: Vo2Model, earlier: Breaths, now: Breaths
) -> tuple[dict[str, PatientFilter], Provenance]:
    frame, patients = earlier.frame, now.frame["patient"].drop_nulls().unique().to_list()
    is_one_patient = not earlier.named or (not now.named and frame["patient"].n_unique() == 1)
    if is_one_patient and len(patients) == 1:
        frame = frame.with_columns(patient=pl.lit(patients[0]))
    twice = frame.join(now.frame, on=["patient", "time_s", "vo2_ml_min", "vt_l"], how="semi")
    if len(twice) >= _SHARED_BREATHS:
        raise InputError(
            f"Session {twice['session'][0]!r} is both an earlier session and one to predict. "
            "To use a session's own first minutes, give --calibrate."
        )
    theirs = frame.filter(pl.col("patient").is_in(patients))
    usable = usable_breaths(theirs, model)
    if not (count := usable[VO2].is_not_nan().sum()):
        raise InputError("The earlier sessions hold no measured VO2 of the patients to predict.")
    known = {
        patient: PatientFilter(model).after(list(sessions_of(model, breaths)))
        for (patient,), breaths in usable.partition_by("patient", as_dict=True).items()
    }
    provenance = earlier.provenance.leaving_out(
        "earlier sessions: artefact, no VO2, or another patient", len(frame) - int(count)
    )
    note = f"Earlier sessions inform {len(known)} of {len(patients)} patient(s)."
    return known, provenance.noting(note)


def predict(
    model: ModelSource,
    source: Sources,
    *,
    columns: Mapping[str, str] | None = None,
    calibrate_s: float = 0.0,
    earlier: Sources | None = None,
    weight_kg: float | None = None,
    cuts: Sequence[float] = CUTS,
    stop_at: float = STOP_AT,
) -> PredictionResult:
    """Predict VO2 and intensity for each breath, from that breath and those before it.

    calibrate_s: use the VO2 measured in each session's first seconds to pin its level.
        By default no measured VO2 is used.
    earlier: the same patients' earlier sessions, with measured VO2.
    cuts: where low, medium and high intensity begin, in mL/kg/min.
    stop_at: the probability of high intensity at which a breath is marked `stop`.
    """
    fitted, rule = open_model(model), IntensityRule(cuts, stop_at)
    check_range("calibrate_s", calibrate_s, 0, np.inf)
    petco2 = "petco2_mmHg" in fitted.centres
    breaths = read_breaths(
        source, columns, weight_kg=weight_kg, petco2=petco2, needs_vo2=calibrate_s > 0
    )
    provenance, known = breaths.provenance + fitted.provenance, None
    if earlier is not None:
        before = read_breaths(earlier, columns, weight_kg=weight_kg, petco2=petco2, needs_vo2=True)
        known, learnt = _learn_earlier(fitted, before, breaths)
        provenance += learnt
    table = predict_breaths(fitted, breaths.frame, rule, calibrate_s, known)
    provenance += count_faults(table["status"])
    if calibrate_s:
        pinned = table.filter("pins_level").n_unique(SESSION)
        if not pinned:
            raise InputError(
                f"calibrate_s is {calibrate_s:g}, but no usable VO2 was measured that early."
            )
        provenance = provenance.noting(
            f"VO2 measured in the first {calibrate_s:g} s pins the level of {pinned} of "
            f"{table.drop_nulls(SESSION).n_unique(SESSION)} session(s)."
        )
    unknown = [
        label
        for name, label in CHARACTERISTICS.items()
        if name in fitted.centres and breaths.frame[name].has_nulls()
    ]
    if unknown:
        provenance = provenance.noting(
            f"Where {', '.join(unknown)} is not given, the training average stands in and the "
            "intervals are wider."
        )
    if table["outside_training"].count():
        provenance = provenance.noting(_outside_note(table))
    return PredictionResult(
        breaths=table, rule=rule, calibrate_s=calibrate_s, provenance=provenance
    )
