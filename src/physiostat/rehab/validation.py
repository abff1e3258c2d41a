"""Leave-one-patient-out validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_range
from physiostat.io.limits import check_limit
from physiostat.io.models import SavedModel
from physiostat.rehab import crossvalidation as told
from physiostat.rehab import validation_report
from physiostat.rehab.breaths import OK, SESSION, Sources, read_breaths
from physiostat.rehab.intensity import (
    CATEGORIES,
    CUTS,
    PROBABILITIES,
    STOP_AT,
    IntensityRule,
    category_names,
)
from physiostat.rehab.model import Vo2Model
from physiostat.rehab.prediction import MEASURED
from physiostat.rehab.terms import VO2
from physiostat.rehab.variants import Variant
from physiostat.report.page import Section
from physiostat.result import Result
from physiostat.stats import scoring
from physiostat.stats.estimate import Z95, Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PATIENTS = 1000
MAX_SESSIONS_EACH = 200
THRESHOLDS = np.arange(21) / 20
_RESAMPLES = 2000
_Z50 = 0.6744897501960817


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


def _scored(frame: pl.DataFrame, forecast: np.ndarray, rule: IntensityRule) -> pl.DataFrame:
    """Each breath's prediction, and its part in each score; null where it has none."""
    table, measured = rule.table(*forecast), frame[VO2].to_numpy()
    observed, probabilities = rule.category(measured), table.select(PROBABILITIES).to_numpy()
    error = forecast[0] - np.log(measured)
    right, is_high = pl.col("intensity") == pl.col("observed"), pl.col("observed") == CATEGORIES[-1]
    return (
        frame.select(*SESSION, "time_s", "quality", pl.col(VO2).alias(MEASURED))
        .hstack(table)
        .with_columns(
            observed=category_names(observed),
            p_observed=probabilities[np.arange(len(observed)), observed],
            ranked_probability_score=scoring.ranked_probability_scores(probabilities, observed),
            log_bias=error,
            log_rmse=error**2,
            coverage_95=np.abs(error) <= Z95 * forecast[1],
            coverage_50=np.abs(error) <= _Z50 * forecast[1],
        )
        .with_columns(
            accuracy=right,
            zero_one_loss=~right,
            high_sensitivity=pl.when(is_high).then("stop"),
            high_specificity=pl.when(~is_high).then(~pl.col("stop")),
        )
    )


def _means() -> list[pl.Expr]:
    means = {name: pl.col(name).mean() for name in validation_report.SCORES}
    return list((means | {"log_rmse": means["log_rmse"].sqrt()}).values())


def _scores(scored: pl.DataFrame, rng: np.random.Generator) -> dict[str, Estimate]:
    """Breaths of one patient are far from independent, so whole patients are resampled."""
    if scored.is_empty():
        return {}
    names = list(validation_report.SCORES)
    patients = scored.group_by("patient", maintain_order=True)
    totals, counts = (
        patients.agg(part).drop("patient").to_numpy()
        for part in (pl.col(names).sum(), pl.col(names).count())
    )
    size = len(totals)
    weights = np.vstack([np.ones(size), rng.multinomial(size, np.full(size, 1 / size), _RESAMPLES)])
    with np.errstate(invalid="ignore"):
        means = dict(zip(names, ((weights @ totals) / (weights @ counts)).T, strict=True))
    means["log_rmse"] = np.sqrt(means["log_rmse"])
    return {
        name: Estimate.from_draws(values[np.isfinite(values)], values[0])
        if np.count_nonzero(column) > 1
        else Estimate(float(values[0]), np.nan, np.nan)
        for (name, values), column in zip(means.items(), counts.T, strict=True)
    }


def _category_tables(scored: pl.DataFrame, rule: IntensityRule) -> dict[str, Any]:
    observed = rule.category(scored[MEASURED].to_numpy())
    predicted = scored.select(PROBABILITIES).to_numpy().argmax(axis=1)
    counts = scoring.confusion_counts(observed, predicted, len(CATEGORIES))
    with np.errstate(invalid="ignore"):
        accuracy = np.diag(counts) / counts.sum(axis=1)
    confusion = {"observed": CATEGORIES, **dict(zip(CATEGORIES, counts.T, strict=True))}
    thresholds = np.union1d(THRESHOLDS, rule.stop_at)
    p_observed, p_high = scored["p_observed"].to_numpy(), scored["p_high"].to_numpy()
    subsets = {"all": p_observed} | {c: p_observed[observed == n] for n, c in enumerate(CATEGORIES)}
    is_high = observed == len(CATEGORIES) - 1
    return {
        "confusion": pl.DataFrame(confusion | {"accuracy": accuracy}, nan_to_null=True),
        "plausibility": pl.DataFrame(
            {"threshold": thresholds}
            | {name: scoring.share_reaching(p, thresholds) for name, p in subsets.items()}
        ),
        "detection": pl.DataFrame(
            {
                "threshold": thresholds,
                "sensitivity": scoring.share_reaching(p_high[is_high], thresholds),
                "specificity": 1 - scoring.share_reaching(p_high[~is_high], thresholds),
            }
        ),
    }


def _pinning(
    frame: pl.DataFrame, scored: Mapping[str, pl.DataFrame], calibrate_s: float
) -> pl.DataFrame:
    """Breaths whose VO2 was given are not scored."""
    late, returning = (
        pl.col("elapsed_s") >= calibrate_s,
        pl.col("series") > pl.col("series").min().over("group"),
    )
    rows = []
    for name, rule in {
        told.START: late,
        told.EARLIER: returning,
        told.BOTH: late & returning,
    }.items():
        chosen = frame.select(rule).to_series()
        if chosen.any():
            without, given = (
                scored[key].filter(chosen).select(_means()).row(0, named=True)
                for key in (told.NOTHING, name)
            )
            rows.append(
                {
                    "given": name,
                    "breaths": chosen.sum(),
                    **given,
                    **{f"{score}_without": value for score, value in without.items()},
                }
            )
    return pl.DataFrame(rows)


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
    breaths = read_breaths(source, columns, weight_kg=weight_kg, petco2=petco2, needs_vo2=True)
    check_limit("patients to validate", breaths.frame["patient"].n_unique(), MAX_PATIENTS)
    most = breaths.frame.select(pl.col("series").n_unique().over("group").max()).item()
    check_limit("sessions of one patient to validate", most, MAX_SESSIONS_EACH)
    training, provenance = variant.prepare(breaths)
    if training.patients < 2:
        raise InputError("Leaving one patient out needs at least 2 patients; these breaths have 1.")
    posterior = training.posterior()
    frame, models = training.frame, told.left_out_models(training, jobs, scheduler)
    forecasts = told.left_out_forecasts(frame, models, calibrate_s, forecast_after_s)
    scored = {name: _scored(frame, forecast, rule) for name, forecast in forecasts.items()}
    unaided, rng = scored[told.NOTHING], np.random.default_rng(seed)
    given = frame["elapsed_s"] < forecast_after_s
    shown = pl.exclude("quality", *validation_report.SCORES)
    size = pl.len().alias("breaths")
    return ValidationResult(
        scores=_scores(unaided, rng),
        breaths=unaided.select(shown, pins_level=False, status=pl.lit(OK)),
        sessions=unaided.group_by(*SESSION, "quality", maintain_order=True).agg(size, *_means()),
        by_quality=unaided.drop_nulls("quality")
        .group_by("quality")
        .agg(pl.struct(SESSION).n_unique().alias("sessions"), size, *_means())
        .sort(pl.col("quality") == "poor", "quality"),
        **_category_tables(unaided, rule),
        pinning=_pinning(frame, scored, calibrate_s),
        forecast=scored[told.CHECK].select(shown, pins_level=given, status=pl.lit(OK)),
        forecast_scores=_scores(scored[told.CHECK].filter(~given), rng),
        model=training.model(posterior, provenance.simulated),
        parameters=posterior.marginals,
        variant=variant,
        rule=rule,
        calibrate_s=calibrate_s,
        forecast_after_s=forecast_after_s,
        provenance=provenance,
    )
