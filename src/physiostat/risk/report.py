"""The report of `risk develop`."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import polars as pl

from physiostat.report.page import Block, Caution, KeyFigures, Plot, Rows, Section
from physiostat.risk import figures
from physiostat.risk.model import RiskModel
from physiostat.risk.plan import ALGORITHMS
from physiostat.risk.privacy.description import describe_background
from physiostat.stats.estimate import Estimate

if TYPE_CHECKING:
    from physiostat.risk.developed import DevelopmentResult

_SCORES = {
    "n": "Rows",
    "events": "Events",
    "auroc": "AUROC",
    "baseline_auroc": "Baseline AUROC",
    "brier": "Brier",
    "baseline_brier": "Baseline Brier",
    "observed_over_expected": "O/E",
    "calibration_slope": "Slope",
    "sensitivity": "Sens.",
    "specificity": "Spec.",
}
_SCORES_KEY = (
    "O/E is observed over expected events and Slope the calibration slope, both ideally 1. "
    "Sensitivity and specificity are at the threshold."
)
_MEASURES = {
    "auroc": "AUROC",
    "baseline_auroc": "AUROC of the baseline",
    "brier": "Brier score",
    "baseline_brier": "Brier score of the baseline",
    "log_loss": "Log loss",
    "calibration_slope": "Calibration slope (ideal 1)",
    "observed_over_expected": "Observed / expected events (ideal 1)",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
    "accuracy": "Accuracy",
}
_FEATURES = {
    "label": "Feature",
    "missing_pct": "Missing (%)",
    "boruta": "Boruta",
    "lasso": "LASSO",
    "in_model": "In the model",
    "outer_folds_kept": "Outer folds that kept it",
    "fault": "Fault",
}
_ALGORITHMS = {
    "algorithm": "Algorithm",
    "variant": "Variant",
    "inputs": "Inputs",
    "inner_log_loss": "Inner log loss",
    "inner_auroc": "Inner AUROC",
    "weight": "Weight",
}
_FOLDS = {
    "held_out": "Held out",
    "features": "Features",
    "scaling": "Scaling",
    "largest_vif": "Largest VIF",
    "algorithms": "Algorithms",
    "calibration": "Calibration",
    "threshold": "Threshold",
}


def _headed(frame: pl.DataFrame, headers: Mapping[str, str]) -> pl.DataFrame:
    return frame.select(**{header: name for name, header in headers.items()})


def _span(estimate: Estimate | None) -> str | None:
    known = estimate is not None and not math.isnan(estimate.low)
    return f"{estimate.low:.2f} to {estimate.high:.2f}" if estimate and known else None


def model_phrase(model: RiskModel) -> str:
    members = sorted(model.pipeline.members, key=lambda member: -member.weight)
    parts = [member.algorithm + f" {member.weight:.0%}" * (len(members) > 1) for member in members]
    return (
        f"{', '.join(parts)}; {len(model.features)} features; high risk from {model.threshold:.1%}"
    )


def _answer(result: "DevelopmentResult") -> list[Block]:
    model, found = result.model, result.model.validation
    key = {"AUROC, held out": f"{found['auroc']:.2f}"}
    if new_site := _span(found["auroc_new_site"]):
        key["AUROC at a new site"] = new_site
    key["Plain logistic baseline"] = f"{found['baseline_auroc'].estimate:.2f}"
    key["Brier score"] = f"{found['brier'].estimate:.3f}"
    pooling = (
        "Overall figures are plain means of sites, as in the protocol."
        if result.plan.published
        else "The overall AUROC comes from a meta-analysis, so small sites count for little."
    )
    measures = pl.DataFrame(
        {
            "Measure": list(_MEASURES.values()),
            "Estimate [95% interval]": [f"{found[name]:.3f}" for name in _MEASURES],
            "At a new site (95%)": [_span(found.get(f"{name}_new_site")) for name in _MEASURES],
        }
    )
    return [
        KeyFigures(key),
        f"The outcome is {model.outcome}: {model.events:,} events in {model.rows:,} rows. "
        f"Every step, from choosing features to the threshold, was validated by "
        f"{model.validated_by}. The final model repeats those steps on all rows.",
        *map(Caution, result.cautions),
        Plot(
            result._figure(),
            "How often a patient with the outcome is ranked above one without (0.5 is chance), "
            f"with 95% intervals and (events/rows). {pooling}"
            + f" The {figures.MOST_SITES} largest sites are drawn."
            * (model.sites > figures.MOST_SITES),
        ),
        Rows(measures, "Held-out performance. For Brier score and log loss, lower is better."),
        Rows(
            _headed(result.sites, {"site": "Site"} | _SCORES), f"Each site, held out. {_SCORES_KEY}"
        ),
    ]


def _explanation(result: "DevelopmentResult") -> list[Block]:
    rows, explanation = result.explained
    where = "the final model's own training rows" if result.plan.published else "held-out rows"
    return [
        Plot(
            figures.importance(result.features),
            f"Permutation importance on {where}, with 95% intervals. It shows what the model "
            "relies on, not what causes the outcome.",
        ),
        Plot(
            figures.beeswarm(result.model.features, rows, explanation.values),
            f"SHAP values of the final model for {len(rows):,} patients: how far each feature "
            f"moves a risk from the typical {explanation.base:.1%}. A category's colour follows "
            "the order of its levels; grey is missing.",
        ),
    ]


def _making(result: "DevelopmentResult", tables: Mapping[str, pl.DataFrame]) -> list[Block]:
    plan = result.plan
    algorithms = pl.DataFrame(result.final.algorithms).with_columns(
        pl.col("algorithm").replace(ALGORITHMS),
        pl.col("inputs").replace({"mice": "imputed", "native": "with gaps", "pca": "PCA"}),
        pl.col("inner_log_loss").map_elements("{:.4f}".format, pl.String),
    )
    return [
        f"Final model: {model_phrase(result.model)}. Each algorithm had {plan.trials} trials over "
        f"{plan.folds} inner folds. Kernel machines use random landmarks (Nyström's "
        "approximation), so the saved model holds no patient's row.",
        *describe_background(result.model, result.data.sample.x[:, result.final.selection.kept]),
        Rows(
            _headed(algorithms, _ALGORITHMS),
            "The final model's candidates. Inner figures guided the tuning, so they flatter.",
        ),
        Rows(_headed(result.features, _FEATURES), "Candidate features."),
        Rows(_headed(tables["folds"], _FOLDS), "What each training set chose."),
    ]


def sections(result: "DevelopmentResult") -> list[Section]:
    tables = result.tables()
    usefulness = Plot(
        figures.calibration_and_benefit(tables["calibration"], tables["decision_curve"]),
        "Held-out patients. Left: groups of equal size by predicted risk; correct risks lie on the "
        "diagonal. Right: true alarms less false ones, weighted by the threshold; the model helps "
        "where its line is the highest.",
    )
    subgroups: Block = "The table has no column for sex or age, so no subgroup was scored."
    if result.subgroups.height:
        scores = _headed(result.subgroups, {"group": "Group"} | _SCORES)
        subgroups = Rows(scores, f"Held-out patients of all sites together. {_SCORES_KEY}")
    checklist = _headed(tables["tripod_ai"], {"item": "Item", "topic": "Topic", "entry": "Entry"})
    return [
        Section(result.model.title, _answer(result)),
        Section("Are the risks right, and useful?", [usefulness]),
        Section("By sex and age", [subgroups]),
        Section("What the model relies on", _explanation(result)),
        Section("How the model was made", _making(result, tables)),
        Section(
            "TRIPOD+AI checklist",
            [
                Rows(
                    checklist.drop_nulls(),
                    "What this run knows. tripod_ai.csv also lists the items left to the authors.",
                )
            ],
        ),
    ]
