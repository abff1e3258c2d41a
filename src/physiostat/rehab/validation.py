"""Leave-one-patient-out validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_range
from physiostat.io.models import SavedModel
from physiostat.rehab import crossvalidation as told
from physiostat.rehab import scores, validation_report
from physiostat.rehab.breaths import OK, Sources, read_breaths
from physiostat.rehab.folds import left_out_models
from physiostat.rehab.intensity import CUTS, STOP_AT, IntensityRule
from physiostat.rehab.model import Vo2Model
from physiostat.rehab.sessions import SESSION
from physiostat.rehab.variants import Variant, few_patients
from physiostat.report.page import Section
from physiostat.result import Result
from physiostat.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ValidationResult(Result):
    """How the model does on patients whom it has not seen.

    scores: over all breaths, with intervals from resampling patients.
    breaths, sessions: the left-out predictions, and their scores by session.
    confusion: counts by observed (rows) and predicted category, with each row's accuracy.
    plausibility: the share of breaths whose observed category had at least each probability.
    detection: how each threshold on P(high) finds high intensity.
    pinning: what measured VO2 gains, beside the same breaths without it.
    forecast, forecast_scores: the predictive check, on breaths after `forecast_after_s`.
    model, parameters: of the fit to every patient, as `fit` gives them.
    """

    title = "Validation of the oxygen uptake model"
    scores: Mapping[str, Estimate]
    breaths: pl.DataFrame
    sessions: pl.DataFrame
    confusion: pl.DataFrame
    by_quality: pl.DataFrame
    plausibility: pl.DataFrame
    detection: pl.DataFrame
    pinning: pl.DataFrame
    forecast: pl.DataFrame
    forecast_scores: Mapping[str, Estimate]
    model: Vo2Model
    parameters: Mapping[str, Estimate]
    variant: Variant
    rule: IntensityRule
    calibrate_s: float
    forecast_after_s: float
    cautions: Sequence[str]

    def tables(self) -> dict[str, pl.DataFrame]:
        names = ("breaths", "sessions", "confusion", "by_quality", "plausibility", "detection")
        return {name: getattr(self, name) for name in (*names, "pinning", "forecast")}

    def _saved_model(self) -> SavedModel:
        return self.model.saved()

    def _findings(self) -> dict[str, Any]:
        return {
            "patients": self.sessions["patient"].n_unique(),
            "sessions": len(self.sessions),
            "breaths": len(self.breaths),
            **self.variant.settings(),
            "cuts_ml_kg_min": list(self.rule.cuts),
            "stop_at": self.rule.stop_at,
            "validation": self.scores,
            "parameters": self.parameters,
            "accuracy_by_category": dict(self.confusion.select("observed", "accuracy").rows()),
            "accuracy_by_quality": dict(self.by_quality.select("quality", "accuracy").rows()),
            "calibrate_s": self.calibrate_s,
            "pinning": self.pinning,
            "forecast_after_s": self.forecast_after_s,
            "forecast": self.forecast_scores,
        }

    def _headline(self) -> list[str]:
        count = self.sessions["patient"].n_unique()
        figures = validation_report.key_figures(self)
        return [
            f"{len(self.breaths):,} breaths of {count} patients, each left out in turn",
            *(f"{label}: {value}" for label, value in figures.items()),
        ]

    def _figure(self) -> "Figure":
        return validation_report.thresholds(self)

    def _sections(self) -> list[Section]:
        return validation_report.sections(self)


def validate(
    source: Sources,
    *,
    columns: Mapping[str, str] | None = None,
    preset: str = "default",
    smooth: int = 1,
    quality: str | Sequence[str] | None = None,
    petco2: bool = True,
    weight_kg: float | None = None,
    cuts: Sequence[float] = CUTS,
    stop_at: float = STOP_AT,
    calibrate_s: float = 180.0,
    forecast_after_s: float = 1000.0,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> ValidationResult:
    """Predict each patient from a fit to the others, and score the predictions.

    The options are those of `fit` and `predict`, and:
    calibrate_s: how much measured VO2 the trial of pinning a session's level is given.
    forecast_after_s: the predictive check forecasts each session from this time on.
    """
    variant, rule = Variant.of(smooth, quality, petco2, preset), IntensityRule(cuts, stop_at)
    check_range("calibrate_s", calibrate_s, 0, np.inf)
    check_range("forecast_after_s", forecast_after_s, 0, np.inf)
    check_range("seed", seed, 0, np.inf)
    breaths = read_breaths(source, columns, weight_kg=weight_kg, petco2=petco2, needs_vo2=True)
    training, provenance = variant.prepare(breaths)
    if training.patients < 2:
        raise InputError("Leaving one patient out needs at least 2 patients; these breaths have 1.")
    posterior = training.posterior()
    frame, models = training.frame, left_out_models(training, posterior, jobs, scheduler)
    forecasts = told.left_out_forecasts(frame, models, calibrate_s, forecast_after_s)
    unaided, rng = (
        scores.breath_scores(frame, forecasts[told.NOTHING], rule),
        np.random.default_rng(seed),
    )
    pinning = scores.pinning(frame, forecasts, unaided, rule, calibrate_s)
    given = frame["elapsed_s"] < forecast_after_s
    checked = scores.breath_scores(frame, forecasts[told.CHECK], rule).filter(~given)
    predicted, forecast = (
        scores.breath_table(frame, forecasts[name], rule).with_columns(
            pins_level=pins, status=pl.lit(OK)
        )
        for name, pins in ((told.NOTHING, pl.lit(False)), (told.CHECK, given))
    )
    size = pl.len().alias("breaths")
    if breaths.ordered_by:
        provenance = provenance.noting(
            f"Sessions count as earlier or later by {' or '.join(breaths.ordered_by)}. The order "
            "is in sessions.csv, and affects only the gain from earlier sessions."
        )
    return ValidationResult(
        scores=scores.with_intervals(unaided, rng, training.patient_terms),
        breaths=predicted,
        sessions=unaided.group_by(*SESSION, "quality", maintain_order=True)
        .agg(size, *scores.means())
        .with_columns(order=pl.col("session").cum_count().over("patient")),
        by_quality=unaided.drop_nulls("quality")
        .group_by("quality")
        .agg(pl.struct(SESSION).n_unique().alias("sessions"), size, *scores.means())
        .sort(pl.col("quality") == "poor", "quality"),
        **scores.category_tables(predicted, rule),
        pinning=pinning,
        forecast=forecast,
        forecast_scores=scores.with_intervals(checked, rng),
        model=training.model(posterior, provenance.simulated),
        parameters=posterior.marginals,
        variant=variant,
        rule=rule,
        calibrate_s=calibrate_s,
        forecast_after_s=forecast_after_s,
        cautions=few_patients(training),
        provenance=provenance.noting(*few_patients(training)),
    )
