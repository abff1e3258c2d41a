"""`fluids predict`: how well a measurement tells responders from non-responders."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_choice
from physiostat.fluids import groups
from physiostat.fluids.columns import ANY_PATIENT, PATIENT, RESPONDER, ppv_headers
from physiostat.fluids.drawing import dodge, draw_intervals, draw_rocs, name_rows
from physiostat.fluids.groups import Group, label
from physiostat.io.columns import Column
from physiostat.io.limits import check_limit
from physiostat.io.provenance import Provenance
from physiostat.io.tables import Source, locate_columns, read_table
from physiostat.report.page import KeyFigures, Plot, Rows, Section
from physiostat.report.theme import COLOURS, GREY, INK, new_figure
from physiostat.result import Result
from physiostat.stats import roc
from physiostat.stats.estimate import Estimate
from physiostat.stats.proportion import proportion
from physiostat.stats.resampling import bootstrap_counts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PREDICTORS = len(COLOURS)
RESAMPLES = 2000
_GROUPS_DRAWN = 30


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
    """curves: one for each of `accuracies`, with thresholds in the predictor's own units."""

    title = "Prediction of fluid responsiveness"
    accuracies: Sequence[Accuracy]
    curves: Sequence[roc.RocCurve]
    comparisons: Sequence[Comparison]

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
            f"{_name(a)}: AUC {a.auc:.2f}, threshold {a.threshold.estimate:.3g} "
            f"({a.responders} responders of {a.n})"
            for a in self.accuracies
        ]
        return lines[:20] + [f"{len(lines) - 20} more are in roc.csv"] * (len(lines) > 20)

    def _figure(self) -> "Figure":
        colours = dict(
            zip(dict.fromkeys(a.predictor for a in self.accuracies), COLOURS, strict=False)
        )
        names = list(dict.fromkeys(label(a.group) for a in self.accuracies))[:_GROUPS_DRAWN]
        if len(names) == 1:
            return self._curves_figure(colours)
        figure, axes = new_figure(height=1.2 + 0.36 * len(names))
        for position, (predictor, colour) in enumerate(colours.items()):
            own = [
                a for a in self.accuracies if a.predictor == predictor and label(a.group) in names
            ]
            rows = [names.index(label(a.group)) + dodge(position, len(colours)) for a in own]
            draw_intervals(axes, [a.auc for a in own], rows, colour, predictor)
        axes.axvline(0.5, color=GREY, linestyle=":")
        name_rows(axes, names)
        axes.set_xlabel("AUC")
        figure.legend(loc="outside upper right", ncols=4)
        return figure

    def _curves_figure(self, colours: Mapping[str, str]) -> "Figure":
        figure, (curves, cuts) = new_figure(1, 2, height=3.9)
        pairs = zip(self.accuracies, self.curves, strict=True)
        draw_rocs(curves, [(a.predictor, curve, colours[a.predictor]) for a, curve in pairs])
        first, curve = self.accuracies[0], self.curves[0]
        for values, style, name in (
            (curve.sensitivity, "-", "Sensitivity"),
            (curve.specificity, "--", "Specificity"),
        ):
            cuts.plot(curve.thresholds[1:-1], values[1:-1], style, color=COLOURS[0], label=name)
        if first.grey_share:
            cuts.axvspan(first.grey_low, first.grey_high, color=GREY, alpha=0.25, label="Grey zone")
        cuts.axvline(first.threshold.estimate, color=INK, linestyle=":", label="Youden threshold")
        cuts.set(xlabel=f"Threshold of {first.predictor}", ylabel="Share called correctly")
        cuts.legend(loc="center right")
        return figure

    def _sections(self) -> list[Section]:
        rows = [
            {
                "Predictor": _name(a),
                "Responders": f"{a.responders} of {a.n}",
                "AUC": f"{a.auc:.2f}",
                "Threshold": f"{a.responder_if} {a.threshold}",
                "Sensitivity": f"{a.sensitivity:.2f}",
                "Specificity": f"{a.specificity:.2f}",
                "Grey zone (share in it)": f"{a.grey_low:.3g} to {a.grey_high:.3g} "
                f"({a.grey_share:.0%})"
                if a.grey_share
                else "none",
            }
            for a in self.accuracies
        ]
        key = {f"AUC of {_name(a)}": f"{a.auc:.2f}" for a in self.accuracies}
        if len(key) > 4:
            areas = [a.auc.estimate for a in self.accuracies]
            key = {f"Range of the {len(key)} AUCs": f"{min(areas):.2f} to {max(areas):.2f}"}
        explained = (
            "Brackets are 95% intervals. The threshold was chosen on these same patients, so its "
            "sensitivity and specificity are optimistic. In the grey zone a value neither rules "
            "a response out with 90% sensitivity nor rules it in with 90% specificity."
        )
        more = len({label(a.group) for a in self.accuracies}) > _GROUPS_DRAWN
        cut_short = f" The first {_GROUPS_DRAWN} groups are drawn." * more
        plot = Plot(self._figure(), f"An AUC of 0.5 is chance (dotted); 1 is perfect.{cut_short}")
        sections = [Section("Answer", [KeyFigures(key), plot, Rows(pl.DataFrame(rows), explained)])]
        if self.comparisons:
            compared = [
                {
                    "Group": label(c.group),
                    "Predictors": f"{c.first} − {c.second}",
                    "Rows with both": c.n,
                    "Difference in AUC": f"{c.difference:.2f}",
                    "p": c.p_value,
                }
                for c in self.comparisons
            ]
            caption = "DeLong's paired test, not adjusted for the number of comparisons."
            sections.append(Section("Comparisons", [Rows(pl.DataFrame(compared), caption)]))
        return sections


def _name(accuracy: Accuracy) -> str:
    return accuracy.predictor + (f" ({label(accuracy.group)})" if accuracy.group else "")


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
    for name in lower:
        check_choice("lower", name, names)
    keys = {f"predictor_{position}": name for position, name in enumerate(names)}
    chosen = dict(columns or {}) | ({"responder": outcome} if outcome else {})
    frame, provenance = _read(source, outcomes, keys, chosen, by, responder_above)
    rng = np.random.default_rng(seed)
    accuracies, curves, comparisons = [], [], []
    signs = {key: -1 if name in lower else 1 for key, name in keys.items()}
    for group, part in groups.split(frame, by):
        usable = []
        for key, name in keys.items():
            rows = part.drop_nulls(key)
            if _has_both_outcomes(rows) and rows[key].n_unique() > 1:
                accuracy, curve = _accuracy(group, name, rows, key, signs[key], rng)
                accuracies.append(accuracy)
                curves.append(curve)
                usable.append(key)
            else:
                provenance = provenance.noting(
                    f"No AUC for {name} ({label(group)}): it needs values that vary, from at least "
                    f"2 responders and 2 non-responders; {rows['responder'].sum()} of "
                    f"{rows.height} rows respond."
                )
        for one, other in combinations(usable, 2):
            rows = part.drop_nulls([one, other])
            if _has_both_outcomes(rows):
                first, second = (signs[key] * rows[key].to_numpy() for key in (one, other))
                test = roc.compare_aucs(
                    first, second, rows["responder"], groups.patient_codes(rows)
                )
                comparisons.append(
                    Comparison(group, keys[one], keys[other], rows.height, **vars(test))
                )
    if not accuracies:
        raise InputError(provenance.notes[-1])
    if any(a.patients < a.n for a in accuracies):
        provenance = provenance.noting("Patients have several rows; the intervals allow for that.")
    return PredictionResult(
        accuracies=accuracies, curves=curves, comparisons=comparisons, provenance=provenance
    )


def _default_predictors(source: Source) -> list[str]:
    headers = locate_columns(source, [ANY_PATIENT, replace(RESPONDER, required=False)])[0]
    if found := list(ppv_headers(headers).values()):
        return found
    raise InputError(
        f"No column is a PPV. Name some with --predictors, from: {', '.join(headers[:40])}."
    )


def _read(
    source: Source,
    outcomes: Source | None,
    keys: Mapping[str, str],
    chosen: Mapping[str, str],
    by: Sequence[str],
    responder_above: float | None,
) -> tuple[pl.DataFrame, Provenance]:
    response = RESPONDER if responder_above is None else replace(RESPONDER, kind="number")
    measured = [Column(key, required=False) for key in keys]
    if outcomes is None:
        table = groups.read_grouped(
            source, [*measured, response, ANY_PATIENT], {**chosen, **keys}, by
        )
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


def _has_both_outcomes(rows: pl.DataFrame) -> bool:
    sides = (rows.filter(pl.col("responder") == side) for side in (True, False))
    return all(side["patient"].n_unique() >= 2 for side in sides)


def _accuracy(
    group: Group, name: str, rows: pl.DataFrame, key: str, sign: int, rng: np.random.Generator
) -> tuple[Accuracy, roc.RocCurve]:
    scores, responds = sign * rows[key].to_numpy(), rows["responder"].to_numpy()
    patient = groups.patient_codes(rows)
    patients = int(patient.max()) + 1
    threshold = roc.youden_threshold(scores, responds)
    resampled = [
        roc.weighted_youden_thresholds(scores, responds, counts[:, patient])
        for counts in bootstrap_counts(patients, RESAMPLES, rng, scores.size)
    ]
    cut = Estimate(math.nan, math.nan, math.nan)
    if math.isfinite(threshold):
        cut = Estimate.from_draws(sign * np.concatenate(resampled), sign * threshold)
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
