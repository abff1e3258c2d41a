"""Scores of left-out forecasts. A forecast is log VO2's mean and SD, (2, breaths)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from physiostat.rehab import crossvalidation as told
from physiostat.rehab.intensity import CATEGORIES, PROBABILITIES, IntensityRule, category_names
from physiostat.rehab.sessions import SESSION
from physiostat.rehab.terms import MEASURED, VO2
from physiostat.stats import scoring
from physiostat.stats.estimate import Z95, Estimate
from physiostat.stats.resampling import Scale, ratio_interval, widened_z

SCORES = {
    "accuracy": "Accuracy",
    "zero_one_loss": "Zero-one loss",
    "ranked_probability_score": "Ranked probability score",
    "log_rmse": "RMS error of log VO2",
    "log_bias": "Bias of log VO2",
    "coverage_95": "Inside the 95% interval",
    "coverage_50": "Inside the 50% interval",
    "high_sensitivity": "High breaths caught",
    "high_specificity": "Other breaths not stopped",
}
THRESHOLDS = np.arange(21) / 20
# Resampling fewer patients than this gives no honest interval.
FEWEST_RESAMPLED = 5
_RESAMPLES = 2000
_SCALES: dict[str, Scale] = {"log_rmse": "log", "log_bias": "linear"}  # The others lie in 0 to 1.
_Z50 = 0.6744897501960817
_HIGH = len(CATEGORIES) - 1


def breath_table(frame: pl.DataFrame, forecast: np.ndarray, rule: IntensityRule) -> pl.DataFrame:
    """Each breath's prediction beside its measurement."""
    table, observed = rule.table(*forecast), rule.category(frame[VO2].to_numpy())
    return (
        frame.select(*SESSION, "time_s", pl.col(VO2).alias(MEASURED))
        .hstack(table)
        .with_columns(
            observed=category_names(observed),
            p_observed=np.choose(observed, [table[name].to_numpy() for name in PROBABILITIES]),
        )
    )


def breath_scores(frame: pl.DataFrame, forecast: np.ndarray, rule: IntensityRule) -> pl.DataFrame:
    """Each breath's part in each score; null where it has none."""
    measured, probabilities = frame[VO2].to_numpy(), rule.probabilities(*forecast)
    observed, error = rule.category(measured), forecast[0] - np.log(measured)
    right = probabilities.argmax(axis=0) == observed
    is_high, stop = pl.Series(observed == _HIGH), pl.Series(rule.stops(probabilities))
    return frame.select(*SESSION, "quality").with_columns(
        accuracy=right,
        zero_one_loss=~right,
        ranked_probability_score=scoring.ranked_probability_scores(probabilities.T, observed),
        log_rmse=error**2,
        log_bias=error,
        coverage_95=np.abs(error) <= Z95 * forecast[1],
        coverage_50=np.abs(error) <= _Z50 * forecast[1],
        high_sensitivity=pl.when(is_high).then(stop),
        high_specificity=pl.when(~is_high).then(~stop),
    )


def means() -> list[pl.Expr]:
    """The scores, from `breath_scores`."""
    plain = {name: pl.col(name).mean() for name in SCORES}
    return list((plain | {"log_rmse": plain["log_rmse"].sqrt()}).values())


def with_intervals(
    scored: pl.DataFrame, rng: np.random.Generator, patient_terms: int = 0
) -> dict[str, Estimate]:
    """Breaths of one patient are far from independent, so whole patients are resampled.

    patient_terms: coefficients that only differences between patients inform. The left-out fits
        share their errors, which resampling cannot see, so each costs a degree of freedom.
    """
    if scored.is_empty():
        return {}
    patients = scored.group_by("patient", maintain_order=True).agg(
        pl.col(*SCORES).sum(), pl.col(*SCORES).count().name.suffix("_count")
    )
    estimates = {}
    for name in SCORES:
        sums = patients.filter(pl.col(f"{name}_count") > 0).select(name, f"{name}_count")
        totals, counts = sums.to_numpy().astype(float).T
        if min(len(sums), len(patients) - patient_terms) >= FEWEST_RESAMPLED:
            stretch = widened_z(len(patients), patient_terms) / widened_z(len(patients))
            scale = _SCALES.get(name, "logit")
            mean = ratio_interval(totals, counts, scale, _RESAMPLES, rng, stretch)
        else:
            mean = Estimate(totals.sum() / counts.sum() if len(sums) else np.nan, np.nan, np.nan)
        power = 0.5 if name == "log_rmse" else 1
        estimates[name] = Estimate(*(float(value**power) for value in vars(mean).values()))
    return estimates


def category_tables(breaths: pl.DataFrame, rule: IntensityRule) -> dict[str, Any]:
    """The confusion table and the curves by threshold, from `breath_table`."""
    observed = rule.category(breaths[MEASURED].to_numpy())
    predicted = breaths.select(PROBABILITIES).to_numpy().argmax(axis=1)
    counts = scoring.confusion_counts(observed, predicted, len(CATEGORIES))
    with np.errstate(invalid="ignore"):
        accuracy = np.diag(counts) / counts.sum(axis=1)
    confusion = {"observed": CATEGORIES, **dict(zip(CATEGORIES, counts.T, strict=True))}
    thresholds = np.union1d(THRESHOLDS, rule.stop_at)
    p_observed, p_high = breaths["p_observed"].to_numpy(), breaths["p_high"].to_numpy()
    subsets = {"all": p_observed} | {c: p_observed[observed == n] for n, c in enumerate(CATEGORIES)}
    is_high = observed == _HIGH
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


def pinning(
    frame: pl.DataFrame,
    forecasts: Mapping[str, np.ndarray],
    unaided: pl.DataFrame,
    rule: IntensityRule,
    calibrate_s: float,
) -> pl.DataFrame:
    """Scores with measured VO2, and `unaided`. Breaths whose VO2 was given are not scored."""
    late = pl.col("elapsed_s") >= calibrate_s
    returning = pl.col("series") > pl.col("series").min().over("group")
    chosen = frame.select(
        **{told.START: late, told.EARLIER: returning, told.BOTH: late & returning}
    )
    rows = [
        {"given": kept.name, "breaths": kept.sum()}
        | _means_of(breath_scores(frame, forecasts[kept.name], rule), kept)
        | {f"{name}_without": value for name, value in _means_of(unaided, kept).items()}
        for kept in chosen
        if kept.any()
    ]
    schema = {"given": pl.String, "breaths": pl.Int64}
    floats = {name + suffix: pl.Float64 for suffix in ("", "_without") for name in SCORES}
    return pl.DataFrame(rows, schema=schema | floats)


def _means_of(scored: pl.DataFrame, kept: pl.Series) -> dict[str, float | None]:
    return scored.select(*SCORES).filter(kept).select(means()).row(0, named=True)
