"""`perfusion fit`: from pump records to oxygen demand."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_range, is_published
from physiostat.io.provenance import Provenance
from physiostat.io.tables import Source
from physiostat.perfusion import artefacts, subgroups, validation
from physiostat.perfusion.columns import SETTING_LABELS
from physiostat.perfusion.design import Terms
from physiostat.perfusion.estimators import (
    FEWEST_OPERATIONS,
    ROWS_PER_TERM,
    enough_data,
    fit_levels,
    fit_pooled,
)
from physiostat.perfusion.fit_result import FitResult
from physiostat.perfusion.model import UNKNOWN, GarixModel
from physiostat.perfusion.physiology import HUFNER_ML_G
from physiostat.perfusion.records import MEASURED, Records, read_records
from physiostat.perfusion.segments import Segments, find_segments, shortest_segment
from physiostat.perfusion.static import fit_static
from physiostat.work import report_progress

MAX_LAGS = 30
_SPLINE_KNOTS = 4
_LEAST_SPLINE_RANGE_C = 6
_SCATTER_POINTS = 4000
_MOST_IN_NOISE = 0.01  # Of the minutes; more of them bias k.
_MOST_REFITS = 3
_TOO_NOISY = (
    "The noise in SvO2 is too large to allow for in full, so k and the adaptation time are "
    "unreliable. Q10 is less affected."
)


def fit(
    source: Source | Sequence[Source],
    *,
    columns: Mapping[str, str] | None = None,
    preset: str = "default",
    lags: int | str = 7,
    max_lags: int = 20,
    by: str | None = None,
    patients: Source | None = None,
    age_weight: bool = False,
    spline: bool = False,
    split_c: float = 28.0,
    sensor_sd_pct: float | None = None,
    folds: int = 10,
    repeats: int = 10,
    hufner_ml_g: float = HUFNER_ML_G,
    seed: int = 0,
) -> FitResult:
    """Fit GARIX+ to one long table, or to a list of files with an operation each.

    lags: minutes of history, or "auto" for the best out-of-sample R² up to `max_lags`.
    by: a column, of the records or of `patients`, whose values divide the operations.
    patients: a table with a row an operation, for body size, age or `by`.
    age_weight, spline: let demand depend on age and weight, or on a spline of temperature.
    split_c: the temperature between the two bands.
    sensor_sd_pct: the SD of the noise in a minute's SvO2, if known. Otherwise it is estimated.
    """
    published = is_published(preset)
    _check_options(lags, max_lags, split_c, sensor_sd_pct, folds, repeats, published)
    records = read_records(
        source,
        MEASURED,
        columns=columns,
        patients=patients,
        by=by,
        hufner_ml_g=hufner_ml_g,
        published=published,
    )
    if by and not subgroups.group_names(records.operations["group"]):
        raise InputError(f"by is {by!r}, but no operation has a value of it.")
    rng = np.random.default_rng(seed)
    doubted = {} if published else artefacts.spikes(records.minutes)
    common, _ = find_segments(records, shortest_segment(max_lags), artefacts=doubted)
    comparison = _lag_comparison(common, max_lags, folds, repeats, rng)
    del common
    if lags == "auto" and comparison is None:
        raise InputError(
            f"lags is 'auto', but too few operations have {shortest_segment(max_lags)} unbroken "
            "minutes to compare models on. Lower max_lags, or give a number."
        )
    if lags == "auto" and comparison is not None:
        lags = comparison.sort("r2")["lags"][-1]
    terms = Terms(int(lags), by_body=age_weight)
    shortest = shortest_segment(terms.lags)
    segments, account = find_segments(records, shortest, age_weight, doubted)
    _require_data(records, segments, account, terms, published)
    if spline:
        terms = replace(terms, knots_c=_knots(segments))

    def estimator(part: Segments, terms: Terms) -> GarixModel:
        if published:
            return replace(fit_pooled(part, terms), seed=seed)
        dealer = np.random.default_rng(seed)
        try:
            return replace(fit_levels(part, terms, sensor_sd_pct, dealer), seed=seed)
        except np.linalg.LinAlgError as error:
            raise InputError(
                f"{len(part.operations)} operations are too few or too short to tell sensor noise "
                "from the model's terms. Try fewer terms, or --sensor-sd 0."
            ) from error

    report_progress("Fitting", 0, 3)
    model = estimator(segments, terms)
    for refits_left in range(_MOST_REFITS, -1, -1):
        if model.levels is None:
            break
        in_noise = artefacts.lost_in_noise(records.minutes, model.levels.sensor_sd_pct.estimate)
        clear, fewer = find_segments(records, shortest, age_weight, doubted | in_noise)
        clear_enough = len(clear.oer) >= (1 - _MOST_IN_NOISE) * len(segments.oer)
        if clear_enough or not refits_left or not enough_data(clear, terms, published):
            if model.levels.sensor_capped or not clear_enough:
                account = account.noting(_TOO_NOISY)
            break
        segments, account, model = clear, fewer, estimator(clear, terms)
    marked = Provenance(simulated=records.provenance.simulated)
    model = replace(model, hufner_ml_g=hufner_ml_g, provenance=marked)
    report_progress("Fitting", 1, 3)
    r2, importance = UNKNOWN, None
    if len(segments.operations) >= 2:
        r2, importance = validation.group_importance(segments, terms, folds, repeats, rng)
    report_progress("Fitting", 2, 3)
    bands = subgroups.temperature_bands(segments, model, estimator, split_c)
    report_progress("Fitting", 3, 3)
    groups = None
    if by:
        labels = records.operations["group"]
        groups = subgroups.compare_groups(segments, labels, model, estimator, folds, repeats, rng)
        if unlabelled := labels.null_count():
            account = account.noting(f"{unlabelled:,} operations have no {by} and are in no group.")
    rows = len(segments.rows(terms.lags))
    shown = rng.permutation(len(segments.oer))[:_SCATTER_POINTS]
    return FitResult(
        model=model,
        pooled=model if published else replace(fit_pooled(segments, terms), seed=seed),
        static=fit_static(segments, clustered=not published),
        r2=r2,
        importance=importance,
        lag_comparison=comparison,
        bands=bands,
        by=by,
        subgroups=groups,
        autocorrelation=validation.residual_autocorrelation(model, segments),
        operations=_operations(records, segments, model),
        scatter=np.array([segments.temp_c[shown], segments.vo2i[shown]]),
        minutes_valid=len(segments.oer),
        minutes_modelled=rows,
        provenance=records.provenance + account.noting(*_notes(model)),
    )


def _check_options(
    lags: int | str,
    max_lags: int,
    split_c: float,
    sensor_sd_pct: float | None,
    folds: int,
    repeats: int,
    published: bool,
) -> None:
    if str(lags) not in ("auto", *map(str, range(1, MAX_LAGS + 1))):
        raise InputError(f"lags is {lags!r}; it must be from 1 to {MAX_LAGS}, or 'auto'.")
    check_range("max_lags", max_lags, 1, MAX_LAGS)
    check_range("split_c", split_c, 10, 40)
    check_range("folds", folds, 2, 50)
    check_range("repeats", repeats, 1, 1000)
    if sensor_sd_pct is not None:
        check_range("sensor_sd_pct", sensor_sd_pct, 0, 5)
        if published:
            raise InputError("The published preset allows for no noise; leave out sensor_sd_pct.")


def _lag_comparison(
    common: Segments, max_lags: int, folds: int, repeats: int, rng: np.random.Generator
) -> pl.DataFrame | None:
    if len(common.operations) < 2 or not enough_data(common, Terms(max_lags), published=True):
        return None
    if not common.changes[0, common.position > 0].any():
        return None
    return validation.compare_lags(common, max_lags, folds, repeats, rng)


def _require_data(
    records: Records, segments: Segments, account: Provenance, terms: Terms, published: bool
) -> None:
    if enough_data(segments, terms, published):
        return
    steps = records.minutes.select(pl.col("time_min").diff().over("operation"))
    step = steps.select(pl.col("time_min").median()).item()
    if step and step > 1:
        raise InputError(
            f"The records are a median of {step:g} minutes apart, and the model needs one every "
            f"minute for at least {shortest_segment(terms.lags)} minutes in a row. "
            "`perfusion review` can still describe them."
        )
    if enough_data(segments, terms, published=True):
        raise InputError(
            f"Only {len(segments.operations)} operations have usable minutes. Telling a patient's "
            f"level of demand from the speed of adaptation takes at least {FEWEST_OPERATIONS}. "
            "--preset published fits fewer; `perfusion review` describes single cases."
        )
    reasons = "; ".join(f"{reason}: {count:,}" for reason, count in account.left_out.items())
    raise InputError(
        f"Only {len(segments.rows(terms.lags))} minutes can be modelled, and GARIX+({terms.lags}) "
        f"needs {ROWS_PER_TERM * len(terms.names)}." + f" Left out: {reasons}." * bool(reasons)
    )


def _knots(segments: Segments) -> tuple[float, ...]:
    coldest_c, warmest_c = np.quantile(segments.temp_c, [0.005, 0.995])
    if warmest_c - coldest_c < _LEAST_SPLINE_RANGE_C:
        raise InputError(
            f"Temperature spans only {warmest_c - coldest_c:.1f} °C, and a spline needs "
            f"{_LEAST_SPLINE_RANGE_C}. Leave out --spline."
        )
    return tuple(np.linspace(coldest_c, warmest_c, _SPLINE_KNOTS).round(1).tolist())


def _operations(records: Records, segments: Segments, model: GarixModel) -> pl.DataFrame:
    count = records.operations.height
    table = records.operations.select("operation").with_columns(
        valid_min=np.bincount(segments.operation, minlength=count),
        segments=np.bincount(segments.operation[segments.starts], minlength=count),
    )
    if model.levels is None or not model.has_demand:
        return table
    return table.with_columns(demand_ratio=np.exp(model.own_levels(segments, count)))


def _notes(model: GarixModel) -> list[str]:
    return [
        f"{label} never changes, so its effect is not estimated."
        for label, row in zip(SETTING_LABELS, model.gamma, strict=True)
        if not row.any()
    ]
