"""`fluids predict`: how well a measurement tells responders from non-responders."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_choice, check_range
from physiostat.fluids import groups, prediction_report
from physiostat.fluids.columns import ANY_PATIENT, MAX_PPV_PCT, PATIENT, RESPONDER, ppv_headers
from physiostat.fluids.groups import Group, label
from physiostat.io.columns import Column
from physiostat.io.limits import check_limit
from physiostat.io.provenance import Provenance
from physiostat.io.tables import Source, locate_columns, read_table
from physiostat.report.page import Section
from physiostat.report.theme import COLOURS
from physiostat.result import Result
from physiostat.stats import roc
from physiostat.stats.estimate import Estimate
from physiostat.stats.proportion import proportion
from physiostat.stats.resampling import bootstrap_counts
from physiostat.work import report_progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PREDICTORS = len(COLOURS)
RESAMPLES = 2000


@dataclass(frozen=True)
class Accuracy:
    """One predictor in one group. The threshold is Youden's; the grey zone is NaN if empty."""

    group: Group
    predictor: str
    n: int
    patients: int
    responders: int
    auc: Estimate
    threshold: Estimate
    sensitivity: Estimate
    specificity: Estimate
    grey_low: float
    grey_high: float
    grey_share: float
    responder_if: str

    @property
    def name(self) -> str:
        return self.predictor + _within(self.group)


@dataclass(frozen=True)
class Comparison:
    """The first predictor's AUC minus the second's, on the rows that have both."""

    group: Group
    first: str
    second: str
    n: int
    difference: Estimate
    p_value: float


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PredictionResult(Result):
    """curves: one for each of `accuracies`, with thresholds in the predictor's own units.

    skipped: a sentence for each AUC or comparison that the data do not allow.
    """

    title = "Prediction of fluid responsiveness"
    accuracies: Sequence[Accuracy]
    curves: Sequence[roc.RocCurve]
    comparisons: Sequence[Comparison]
    skipped: Sequence[str]

    def _findings(self) -> dict[str, Any]:
        return {"predictors": self.accuracies, "comparisons": self.comparisons}

    def tables(self) -> dict[str, pl.DataFrame]:
        points = [
            groups.flat_table([{"group": a.group, "predictor": a.predictor}]).join(
                pl.DataFrame(vars(curve)).rename({"thresholds": "threshold"}), how="cross"
            )
            for a, curve in zip(self.accuracies, self.curves, strict=True)
        ]
        tables = {"roc": groups.flat_table([vars(a) for a in self.accuracies])}
        if self.comparisons:
            tables["comparisons"] = groups.flat_table([vars(c) for c in self.comparisons])
        return tables | {"curves": pl.concat(points)}

    def _headline(self) -> list[str]:
        lines = [
            f"{a.name}: AUC {a.auc:.2f}, threshold {a.threshold.estimate:.3g} "
            f"({a.responders} responders of {a.n})"
            for a in self.accuracies
        ]
        return lines[:20] + [f"{len(lines) - 20} more are in roc.csv"] * (len(lines) > 20)

    def _figure(self) -> "Figure":
        return prediction_report.main_figure(self)

    def _sections(self) -> list[Section]:
        return prediction_report.sections(self)


def _within(group: Group) -> str:
    return f" ({label(group)})" if group else ""


def predict(
    source: Source,
    *,
    predictors: str | Sequence[str] | None = None,
    outcome: str | None = None,
    outcomes: Source | None = None,
    responder_above: float | None = None,
    lower: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    seed: int = 0,
) -> PredictionResult:
    """ROC analysis of each predictor, in each group of `by`.

    predictors: headers; by default every PPV column.
    outcome: the header of a yes/no column, or of a number that `responder_above` cuts.
    outcomes: another table that holds the outcome, one row a patient.
    lower: the predictors whose low values speak for a response.
    """
    by, lower = groups.as_names(by), groups.as_names(lower)
    names = groups.as_names(predictors) or _default_predictors(source)
    check_limit("predictors", len(names), MAX_PREDICTORS)
    if responder_above is not None:
        check_range("responder_above", responder_above, -1e9, 1e9)
    for name in lower:
        check_choice("lower", name, names)
    keys = {f"predictor {name}": name for name in names}
    chosen = dict(columns or {}) | ({"responder": outcome} if outcome else {})
    frame, provenance = _read(source, outcomes, keys, chosen, by, responder_above)
    rng = np.random.default_rng(seed)
    accuracies, curves, comparisons, skipped = [], [], [], []
    signs = {key: -1 if name in lower else 1 for key, name in keys.items()}
    parts = groups.split(frame, by)
    for index, (group, part) in enumerate(parts):
        usable = []
        for done, (key, name) in enumerate(keys.items(), index * len(keys)):
            report_progress("ROC curves", done, len(parts) * len(keys))
            rows = part.drop_nulls(key)
            if obstacle := _obstacle(rows, key):
                skipped.append(f"No AUC for {name}{_within(group)}: {obstacle}.")
                continue
            accuracy, curve = _accuracy(group, name, rows, key, signs[key], rng)
            accuracies.append(accuracy)
            curves.append(curve)
            usable.append(key)
        for one, other in combinations(usable, 2):
            rows = part.drop_nulls([one, other])
            if obstacle := _obstacle(rows):
                pair = f"{keys[one]} and {keys[other]}{_within(group)}"
                skipped.append(f"No comparison of {pair}: in the rows with both, {obstacle}.")
                continue
            first, second = (signs[key] * rows[key].to_numpy() for key in (one, other))
            test = roc.compare_aucs(first, second, rows["responder"], groups.patient_codes(rows))
            comparisons.append(Comparison(group, keys[one], keys[other], rows.height, **vars(test)))
    if not accuracies:
        raise InputError(" ".join([*skipped[:2], *provenance.notes]))
    if any(a.patients < a.n for a in accuracies):
        provenance = provenance.noting("Patients have several rows; the intervals allow for that.")
    return PredictionResult(
        accuracies=accuracies,
        curves=curves,
        comparisons=comparisons,
        skipped=skipped,
        provenance=provenance.noting(*skipped),
    )


def _default_predictors(source: Source) -> list[str]:
    headers = locate_columns(source, [ANY_PATIENT, replace(RESPONDER, required=False)])[0]
    if found := list(ppv_headers(headers).values()):
        return found
    raise InputError(
        f"No column is a PPV. Name some with --predictors, from: {', '.join(headers[:40])}."
    )


def _predictor_column(key: str, header: str) -> Column:
    if ppv_headers([header]):  # It may be a change in PPV, and so negative.
        return Column(key, "%", plausible=(-MAX_PPV_PCT, MAX_PPV_PCT), required=False)
    return Column(key, required=False, any_unit=True)


def _read(
    source: Source,
    outcomes: Source | None,
    keys: Mapping[str, str],
    chosen: Mapping[str, str],
    by: Sequence[str],
    responder_above: float | None,
) -> tuple[pl.DataFrame, Provenance]:
    response = RESPONDER if responder_above is None else replace(RESPONDER, kind="number")
    measured = [_predictor_column(key, header) for key, header in keys.items()]
    if outcomes is None:
        table = groups.read_grouped(
            source, [*measured, response, ANY_PATIENT], {**chosen, **keys}, by
        )
        if table.matches["responder"].position in (table.matches[key].position for key in keys):
            header = table.matches["responder"].header
            raise InputError(f"{header!r} is both the outcome and a predictor. Leave it out.")
        frame, provenance = groups.drop_unnamed_patients(table.frame, table.provenance)
    else:
        own = {name: header for name, header in chosen.items() if name != "responder"}
        table = groups.read_grouped(source, [*measured, PATIENT], {**own, **keys}, by)
        known = read_table(outcomes, [PATIENT, response], chosen, incomplete="keep")
        responses = known.frame.drop_nulls().unique()
        if responses["patient"].is_duplicated().any():
            raise InputError("The outcomes table gives a patient two different outcomes.")
        frame = table.frame.join(responses, on="patient", maintain_order="left")
        if frame.is_empty():
            raise InputError(
                "No patient has both a predictor and an outcome. Check the identifiers."
            )
        unmatched = responses.join(table.frame, on="patient", how="anti").height
        provenance = (table.provenance + known.provenance).leaving_out(
            "no outcome for the patient", table.frame.height - frame.height
        )
        provenance = provenance.leaving_out("an outcome with no predictor", unmatched)
    for key, name in keys.items():
        provenance = provenance.leaving_out(
            f"{name} missing, for it alone", frame[key].null_count()
        )
    responds = pl.col("responder").cast(float).round(9) > (responder_above or 0)
    return frame.with_columns(responds), provenance


def _obstacle(rows: pl.DataFrame, key: str | None = None) -> str:
    """Why these rows give no AUC for the predictor `key`; empty if they give one."""
    if rows.is_empty():
        return "there are no values"
    yes, no = (
        rows["patient"].filter(rows["responder"] == side).n_unique() for side in (True, False)
    )
    if min(yes, no) < 2:
        return f"{yes} patients respond and {no} do not, and it takes 2 of each"
    if key and rows[key].n_unique() == 1:
        return f"every value is {rows[key][0]:g}"
    return ""


def _accuracy(
    group: Group, name: str, rows: pl.DataFrame, key: str, sign: int, rng: np.random.Generator
) -> tuple[Accuracy, roc.RocCurve]:
    scores, responds = sign * rows[key].to_numpy(), rows["responder"].to_numpy()
    patient = groups.patient_codes(rows)
    patients = int(patient.max()) + 1
    threshold = roc.youden_threshold(scores, responds)
    counts = bootstrap_counts(patients, RESAMPLES, rng, scores.size)
    resampled = roc.resampled_youden_thresholds(scores, responds, patient, counts)
    cut = Estimate(math.nan, math.nan, math.nan)
    if math.isfinite(threshold):
        cut = Estimate.from_draws(sign * resampled, sign * threshold)
    low, high = roc.grey_zone(scores, responds)
    called = scores >= threshold
    accuracy = Accuracy(
        group=group,
        predictor=name,
        n=scores.size,
        patients=patients,
        responders=int(responds.sum()),
        auc=roc.auc_interval(scores, responds, patient),
        threshold=cut,
        sensitivity=proportion(called[responds], patient[responds]),
        specificity=proportion(~called[~responds], patient[~responds]),
        grey_low=min(sign * low, sign * high),
        grey_high=max(sign * low, sign * high),
        grey_share=float(((scores >= low) & (scores <= high)).mean()),
        responder_if="above" if sign > 0 else "below",
    )
    curve = roc.roc_curve(scores, responds)
    return accuracy, replace(curve, thresholds=sign * curve.thresholds)
