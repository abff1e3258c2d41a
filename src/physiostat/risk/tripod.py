"""The TRIPOD+AI checklist (Collins et al., BMJ 2024;385:e078378), filled from a run."""

from typing import TYPE_CHECKING

import polars as pl

from physiostat import __version__
from physiostat.risk.plan import ALGORITHMS
from physiostat.risk.report import model_phrase

if TYPE_CHECKING:
    from physiostat.risk.developed import DevelopmentResult

TOPICS = {
    "1": "Title",
    "2": "Abstract",
    "3a": "Healthcare context and rationale",
    "3b": "Target population, purpose and users",
    "3c": "Known health inequalities",
    "4": "Objectives",
    "5a": "Sources of data",
    "5b": "Dates of the data",
    "6a": "Setting and centres",
    "6b": "Eligibility criteria",
    "6c": "Treatments received",
    "7": "Data preparation",
    "8a": "Outcome and time horizon",
    "8b": "Outcome assessors",
    "8c": "Blinding of outcome assessment",
    "9a": "Choice of initial predictors",
    "9b": "Definition of predictors",
    "9c": "Predictor assessors",
    "10": "Sample size",
    "11": "Missing data",
    "12a": "Use and partition of the data",
    "12b": "Handling of predictors",
    "12c": "Model type, tuning and internal validation",
    "12d": "Heterogeneity across clusters",
    "12e": "Performance measures",
    "12f": "Model updating",
    "12g": "Calculation of predictions",
    "13": "Class imbalance",
    "14": "Fairness",
    "15": "Model output and thresholds",
    "16": "Training versus evaluation data",
    "17": "Ethical approval",
    "18a": "Funding",
    "18b": "Conflicts of interest",
    "18c": "Protocol",
    "18d": "Registration",
    "18e": "Data sharing",
    "18f": "Code sharing",
    "19": "Patient and public involvement",
    "20a": "Flow of participants",
    "20b": "Characteristics of participants",
    "20c": "Comparison with the development data",
    "21": "Participants and events in each analysis",
    "22": "Model specification",
    "23a": "Model performance",
    "23b": "Heterogeneity in performance",
    "24": "Results of model updating",
    "25": "Interpretation",
    "26": "Limitations",
    "27a": "Poor or missing input in use",
    "27b": "Interaction and expertise required of users",
    "27c": "Next steps",
}


def _methods(result: "DevelopmentResult") -> dict[str, str]:
    model, plan, selection = result.model, result.plan, result.final.selection
    rule = f"a sensitivity of {plan.sensitivity:.0%}" if plan.sensitivity else "Youden's index"
    entries = {
        "6a": f"Sites: {model.sites}.",
        "8a": f"{model.outcome}.",
        "9a": f"{result.features.height} candidates, screened within each training set; then the "
        "union of Boruta and the LASSO.",
        "9b": "; ".join(f.label + f" ({f.unit})" * bool(f.unit) for f in model.features) + ".",
        "10": f"{model.rows:,} rows and {model.events:,} events for {selection.columns} coded "
        "features.",
        "11": f"Features missing in over {plan.max_missing:.0%} of training rows were dropped. "
        "Other gaps were filled by chained equations fitted to training rows, or left to "
        "boosted trees. Rows with an unknown outcome were left out.",
        "12a": f"Nested cross-validation by {model.validated_by}"
        + ", each patient on one side only" * bool(result.data.study.patient)
        + ".",
        "12b": f"One-hot coding; {'robust' if selection.robust else 'z-score'} scaling"
        + "; numbers limited to their central 99%" * (not plan.published)
        + f"; largest VIF {selection.largest_vif:.1f} (PCA is tried above 5).",
        "12c": f"{'; '.join(ALGORITHMS[name] for name in plan.algorithms)}. {plan.trials} trials "
        f"each of Bayesian optimisation of log loss over {plan.folds} stratified folds; "
        f"{'stacked' if plan.stack else 'the best was taken'}.",
        "12e": "AUROC, Brier score, log loss, calibration curve and slope, observed/expected, "
        "classification at the threshold and net benefit, beside a plain logistic baseline.",
        "12f": "The model was not updated for held-out sites.",
        "12g": "By the saved model, with physiostat risk predict.",
        "13": "No resampling. A class weight was tuned and its shift taken off again. "
        f"Calibration, chosen afterwards: {model.pipeline.calibration.method}.",
        "15": f"A probability; high risk from {model.threshold:.1%}, set for {rule} on "
        "cross-fitted predictions.",
        "18f": f"physiostat {__version__}, seed {plan.seed}; summary.json holds the settings.",
    }
    if model.sites > 1:
        entries["12d"] = (
            "Random-effects meta-analysis (REML, Hartung–Knapp) of logit AUROC"
            + "; a posterior predictive interval for a new site" * (model.sites > 2)
            + "."
        )
    if result.subgroups.height:
        entries["14"] = "Performance was measured by subgroup (subgroups.csv), not adjusted."
    if result.provenance.simulated:
        entries["5a"] = "Simulated data."
    return entries


def _results(result: "DevelopmentResult") -> dict[str, str]:
    model, found = result.model, result.model.validation
    left_out = "; ".join(f"{why} ({n:,})" for why, n in result.provenance.left_out.items())
    entries = {
        "20a": f"{model.rows:,} rows analysed: {model.events:,} with the outcome and "
        f"{model.rows - model.events:,} without. Left out of the table: {left_out or 'none'}.",
        "21": f"Final model: {model.rows:,} rows, {model.events:,} events. By site: sites.csv.",
        "22": f"{model_phrase(model)}. In full: the model folder.",
        "23a": f"AUROC {found['auroc']:.3f}; Brier score {found['brier']:.3f}; calibration slope "
        f"{found['calibration_slope']:.2f}; "
        f"observed/expected {found['observed_over_expected']:.2f}.",
        "27a": "Missing, implausible and unknown values are imputed, and counted for each patient.",
    }
    if found["auroc_new_site"].low > 0:
        entries["23b"] = f"AUROC at a new site: {found['auroc_new_site']:.3f}."
    return entries


def checklist(result: "DevelopmentResult") -> pl.DataFrame:
    """`entry` is empty where only the authors can answer."""
    entries = _methods(result) | _results(result)
    rows = [(item, topic, entries.get(item)) for item, topic in TOPICS.items()]
    return pl.DataFrame(rows, schema=["item", "topic", "entry"], orient="row")
