"""`risk cohort`: the protocol's criteria, outcome and features, from event tables."""

from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path

import polars as pl

from physiostat.errors import InputError, check_range, is_published
from physiostat.io.tables import Source
from physiostat.risk.cohorts.comorbidity import conditions
from physiostat.risk.cohorts.events import MAPPINGS, EventMapping, read_events
from physiostat.risk.cohorts.result import CohortResult
from physiostat.risk.study import READY_MADE, Config, Study, read_config

ADULT_Y, LIMIT_MG_DL = 18, 400
DAY, FOLLOW_UP, BMI_VALID_FOR = timedelta(days=1), timedelta(days=10), timedelta(days=365)
_LAB_FEATURES = {"wbc": "wbc_1e9_l", "glucose": "glucose_mmol_l", "lactate": "lactate_mmol_l"}
_Tables = Mapping[str, pl.DataFrame]
_START, _END, _TIME, _T0 = map(pl.col, ("start", "end", "time", "t0"))


def merged_runs(intervals: pl.DataFrame, gap: timedelta) -> pl.DataFrame:
    """Each stay's intervals, joined wherever they overlap or pause for no more than `gap`."""
    is_new = (_START - _END.cum_max().shift() > gap).fill_null(True)
    numbered = intervals.sort("stay", "start").with_columns(run=is_new.cum_sum().over("stay"))
    return numbered.group_by("stay", "run").agg(_START.min(), _END.max())


def _first_long_run(intervals: pl.DataFrame, gap: timedelta, name: str) -> pl.DataFrame:
    long = merged_runs(intervals, gap).filter(_END - _START > DAY)
    return long.group_by("stay").agg(_START.min().alias(name))


def _joined(stays: pl.DataFrame, other: pl.DataFrame, key: str) -> pl.DataFrame:
    """What the stays lack, from a table with one row for each `key`."""
    other = other.select(name for name in other.columns if name == key or name not in stays)
    if (other := other.unique())[key].is_duplicated().any():
        raise InputError(f"The table of {', '.join(other.columns)} has several rows for one {key}.")
    return stays.join(other, on=key, how="left")


def _stays(tables: _Tables, gap: timedelta) -> pl.DataFrame:
    stays = tables["stays"]
    if stays["stay"].is_duplicated().any():
        raise InputError("stays has several rows for one stay; it must have one.")
    for name, key in {"patients": "patient", "admissions": "admission", "sofa": "stay"}.items():
        stays = _joined(stays, tables[name], key) if name in tables else stays
    if "age_y" not in stays:
        raise InputError("Neither stays nor patients has age_y, and the cohort is of adults.")
    if "year_of_age" in stays and "age_y" not in tables["stays"]:
        stays = stays.with_columns(pl.col("age_y") + _START.dt.year() - pl.col("year_of_age"))
    running = tables["infusions"].filter(pl.col("rate_mg_kg_h") > 0)
    stays = _joined(stays, _first_long_run(running, gap, "t0"), "stay")
    return _joined(stays, _first_long_run(tables["ventilation"], gap, "ventilated"), "stay")


def _triglycerides(stays: pl.DataFrame, labs: pl.DataFrame, prediction: timedelta) -> pl.DataFrame:
    since = pl.coalesce(name for name in ("hospital_start", "start") if name in stays)
    high, value = pl.col("value") > LIMIT_MG_DL, pl.col("value")
    in_window = _TIME.is_between(_T0, _T0 + FOLLOW_UP, closed="right")
    later = _T0 + prediction < _TIME
    results = stays.join(labs.filter(test="triglycerides"), on="patient", how="left")
    return results.group_by("stay").agg(
        high_before=(high & _TIME.is_between(since, _T0)).any(),
        high_early=(high & in_window & ~later).any(),
        measured_later=(in_window & later).any(),
        triglyceride_tests=in_window.sum(),
        max_triglycerides_mg_dl=value.filter(in_window).max(),
    )


def _features(stays: pl.DataFrame, tables: _Tables) -> pl.DataFrame:
    """Measurements count only up to hour 24 of the infusion."""
    keys = stays.select("stay", "patient", "t0", admitted="start")
    overlap = pl.min_horizontal(_END, _T0 + DAY) - pl.max_horizontal(_START, _T0)
    share_of_day = overlap.dt.total_seconds().clip(0) / DAY.total_seconds()
    delay = (_START.min() - pl.col("admitted").first()).dt.total_seconds() / DAY.total_seconds()
    labs = keys.join(tables["labs"], on="patient").filter(_TIME.is_between("admitted", _T0 + DAY))
    first = pl.col("value").sort_by("time", "value")
    tests = pl.col("test").sort_by("time", "value")
    parts = [
        keys.join(tables["infusions"], on="stay")
        .group_by("stay")
        .agg(propofol_mg_kg_h=(pl.col("rate_mg_kg_h") * share_of_day).sum()),
        keys.join(tables["ventilation"], on="stay")
        .filter(_START <= _T0 + DAY)
        .group_by("stay")
        .agg(days_to_ventilation=delay.clip(0)),
        labs.group_by("stay").agg(
            **{name: first.filter(tests == test).first() for test, name in _LAB_FEATURES.items()}
        ),
    ]
    if "bmi" in tables:
        recent = _TIME.is_between(_T0 - BMI_VALID_FOR, _T0 + DAY)
        weighed = keys.join(tables["bmi"], on="patient").filter(recent).sort("time", "bmi_kg_m2")
        parts.append(weighed.group_by("stay").agg(pl.col("bmi_kg_m2").last()))
    for part in parts:
        stays = _joined(stays, part, "stay")
    if "diagnoses" in tables:
        stays = _joined(stays, conditions(tables["diagnoses"]), "admission")
    return stays


def _criteria(stays: pl.DataFrame, mapping: EventMapping) -> dict[str, pl.Expr]:
    """What a stay must meet, by the reason that it is excluded otherwise."""
    criteria = {}
    if mapping.model_fields_set & {"admitted_from", "admitted_until"}:
        period = _START.dt.date().is_between(mapping.admitted_from, mapping.admitted_until)
        criteria["Admitted outside the study period"] = period
    if "authorised" in stays:
        criteria["No authorisation for research"] = pl.col("authorised") == 1
    return criteria | {
        "Under 18, or age unknown": pl.col("age_y") >= ADULT_Y,
        "Not ventilated for over 24 h": pl.col("ventilated").is_not_null(),
        "No propofol infusion of over 24 h": _T0.is_not_null(),
        "A later stay of the same patient": pl.col("patient").is_first_distinct(),
        "Triglycerides over 400 mg/dL before propofol": ~pl.col("high_before"),
    }


def cohort(
    source: str | Path | Mapping[str, Source],
    *,
    mapping: Config | None = None,
    gap_h: float = 1.0,
    preset: str = "default",
) -> CohortResult:
    """One row a patient, from a folder of event tables or a dict of them by name.

    mapping: a TOML file that says where each table and column is, or `"mimic4"`.
    gap_h: the longest pause within one infusion, or one period of ventilation.
    preset: by default the outcome is counted from hour 24, when the features are known;
        `published` counts it from the start of the infusion.
    """
    check_range("gap_h", gap_h, 0, 24)
    prediction = timedelta(0) if is_published(preset) else DAY
    layout, origin = read_config(mapping or {}, EventMapping, MAPPINGS)
    tables, provenance = read_events(source, layout)
    stays = _stays(tables, timedelta(hours=gap_h))
    stays = _joined(stays, _triglycerides(stays, tables["labs"], prediction), "stay")
    stays, flow = stays.sort("start", "stay"), [("ICU stays", 0, stays.height)]
    for reason, criterion in _criteria(stays, layout).items():
        stays = stays.filter(criterion)
        flow.append((reason, flow[-1][2] - stays.height, stays.height))
    study = read_config("propofol", Study, READY_MADE)[0]
    stays = _features(stays, tables)
    known = pl.col("measured_later") & ~pl.col("high_early")
    status = pl.when(known).then(pl.lit("measured")).when("high_early")
    absent = [name for name in ("site", *study.features) if name not in stays]
    rows = stays.with_columns(
        *(pl.lit("all" if name == "site" else None, pl.String).alias(name) for name in absent),
        pl.when(known)
        .then(pl.col("max_triglycerides_mg_dl") > LIMIT_MG_DL)
        .cast(int)
        .alias(study.outcome),
        outcome_status=status.then(pl.lit("event before hour 24")).otherwise(
            pl.lit("not measured")
        ),
    ).select(
        pl.col("patient", "stay").name.suffix("_id"),
        "site",
        _T0.dt.to_string("%Y-%m-%d %H:%M:%S").alias("propofol_start"),
        *study.features,
        study.outcome,
        "outcome_status",
        "triglyceride_tests",
        "max_triglycerides_mg_dl",
        *[pl.lit(True).alias("simulated")] * provenance.simulated,
    )
    if unbuilt := [name for name in absent if name != "site"]:
        provenance = provenance.noting(f"No table gives {', '.join(unbuilt)}; they are blank.")
    if "diagnoses" in tables:
        provenance = provenance.noting(
            "Comorbidities come from the admission's diagnosis codes. These are assigned at "
            "discharge, and may include conditions that arose after hour 24."
        )
    return CohortResult(
        cohort=rows.sort("patient_id"),
        flow=pl.DataFrame(flow, schema=["step", "excluded", "remaining"], orient="row"),
        study=study,
        provenance=origin + provenance,
    )
