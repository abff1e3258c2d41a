"""The report of a validation."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import polars as pl

from physiostat.rehab import crossvalidation as told
from physiostat.rehab import figures
from physiostat.rehab.intensity import CATEGORIES
from physiostat.rehab.scores import FEWEST_RESAMPLED, SCORES
from physiostat.report import theme
from physiostat.report.page import Block, Caution, KeyFigures, Plot, Rows, Section
from physiostat.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from physiostat.rehab.validation import ValidationResult


def key_figures(result: "ValidationResult") -> dict[str, str]:
    labels = {
        "accuracy": "Right category (%)",
        "high_sensitivity": f"High breaths caught at P(high) ≥ {result.rule.stop_at:g} (%)",
        "high_specificity": "Other breaths not stopped (%)",
        "coverage_95": "Inside the 95% interval (%)",
    }
    return {
        label: f"{Estimate(*(100 * value for value in vars(result.scores[name]).values())):.1f}"
        for name, label in labels.items()
    }


def thresholds(result: "ValidationResult") -> "Figure":
    """The plausibility curve, and the detection of high intensity."""
    figure, (left, right) = theme.new_figure(1, 2, height=3.4, sharey=True)
    curves, detection = result.plausibility, result.detection
    for name, colour in zip(
        (*CATEGORIES, "all"), (*figures.CATEGORY_COLOURS, theme.INK), strict=True
    ):
        left.plot(curves["threshold"], 100 * curves[name], color=colour, label=name.capitalize())
    left.set(title="Was the true category plausible?", ylabel="Breaths (%)", ylim=(0, 102))
    left.set(xlabel="Probability given to it, at least", xlim=(0, 1))
    left.legend()
    right.plot(
        detection["threshold"],
        100 * detection["sensitivity"],
        color=theme.RED,
        label="High breaths",
    )
    right.plot(
        detection["threshold"],
        100 - 100 * detection["specificity"],
        color=theme.GREY,
        label="Other breaths",
    )
    right.axvline(result.rule.stop_at, color=theme.INK, linestyle=":", label="Stop rule")
    right.set(title="Which breaths would say stop?", xlabel="Threshold on P(high)", xlim=(0, 1))
    right.legend()
    return figure


def _score_rows(scores: Mapping[str, Estimate], caption: str) -> Rows:
    values = [f"{scores[name]:.3f}" for name in SCORES]
    return Rows(pl.DataFrame({"Score": SCORES.values(), "Value [95% interval]": values}), caption)


def _pinning(result: "ValidationResult") -> list[Block]:
    if result.pinning.is_empty():
        return ["No session is long enough, and no patient has a second one."]
    start = f"First {result.calibrate_s:g} s"
    labels = {
        told.START: start,
        told.EARLIER: "Earlier sessions",
        told.BOTH: f"{start} and earlier sessions",
    }
    rows = [
        {"Measured VO2 given": labels[row["given"]], "Breaths scored": f"{row['breaths']:,}"}
        | {
            SCORES[name]: "–"
            if row[name] is None
            else f"{row[f'{name}_without']:.2f}\u00a0→\u00a0{row[name]:.2f}"
            for name in ("log_rmse", "accuracy", "high_sensitivity", "coverage_95")
        }
        for row in result.pinning.to_dicts()
    ]
    return [Rows(pl.DataFrame(rows), "The same breaths, without → with the measurements.")]


def _forecast(result: "ValidationResult") -> list[Block]:
    seconds = f"{result.forecast_after_s:,g} s"
    if not result.forecast_scores:
        return [f"No session lasts longer than {seconds}."]
    (long,) = figures.first_sessions(result.forecast, 1, ~pl.col("pins_level"))
    return [
        f"The model is given the patient's other sessions and this one's first {seconds}, and "
        "forecasts the rest from the ventilator variables.",
        Plot(
            figures.session_detail(long, result.rule),
            "The first session that is long enough.",
        ),
        _score_rows(result.forecast_scores, f"All breaths after {seconds}."),
    ]


def sections(result: "ValidationResult") -> list[Section]:
    headers = {
        "observed": "Measured",
        **{c: f"Predicted {c}" for c in CATEGORIES},
        "accuracy": "Accuracy",
    }
    categories: list[Block] = [
        Rows(
            result.confusion.rename(headers),
            "Breaths by measured and likeliest predicted category.",
        ),
        Plot(
            thresholds(result),
            "A lower threshold catches more high breaths, and stops more others.",
        ),
    ]
    if len(result.by_quality):
        shown = {"quality": "Quality", "sessions": "Sessions", "breaths": "Breaths"}
        shown |= {name: SCORES[name] for name in ("accuracy", "log_rmse", "coverage_95")}
        categories.append(
            Rows(result.by_quality.select(list(shown)).rename(shown), "By session quality.")
        )
    answer: list[Block] = [
        KeyFigures(key_figures(result)),
        *map(Caution, result.cautions),
        "Each patient is predicted from the ventilator variables and characteristics, by a model "
        "fitted to the other patients alone.",
        _score_rows(
            result.scores,
            f"Intervals come from resampling patients. They need {FEWEST_RESAMPLED}, and one more "
            "for each term of age, BMI, GPPAQ and SOFA. Zero-one loss is the share of wrong "
            "categories; the ranked probability score is 0 when the right one is certain. An "
            "error of 0.2 in log VO2 is about 20%, and a negative bias is under-prediction.",
        ),
    ]
    return [
        Section(result.variant.label, answer),
        Section("Intensity categories", categories),
        Section("What measured VO2 adds", _pinning(result)),
        Section("Predictive check", _forecast(result)),
        Section("Left-out sessions over time", figures.session_blocks(result.breaths, result.rule)),
    ]
