"""The figures and report of `fluids predict`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import polars as pl

from physiostat.fluids.drawing import dodge, draw_intervals, draw_rocs, name_rows
from physiostat.fluids.groups import label
from physiostat.report.page import Block, Caution, KeyFigures, Plot, Rows, Section
from physiostat.report.theme import COLOURS, GREY, INK, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from physiostat.fluids.prediction import PredictionResult

_GROUPS_DRAWN = 30


def main_figure(result: "PredictionResult") -> "Figure":
    colours = dict(
        zip(dict.fromkeys(a.predictor for a in result.accuracies), COLOURS, strict=False)
    )
    names = list(dict.fromkeys(label(a.group) for a in result.accuracies))[:_GROUPS_DRAWN]
    if len(names) == 1:
        return _curves_figure(result, colours)
    figure, axes = new_figure(height=1.2 + 0.36 * len(names))
    for position, (predictor, colour) in enumerate(colours.items()):
        own = [a for a in result.accuracies if a.predictor == predictor and label(a.group) in names]
        rows = [names.index(label(a.group)) + dodge(position, len(colours)) for a in own]
        draw_intervals(axes, [a.auc for a in own], rows, colour, predictor)
    axes.axvline(0.5, color=GREY, linestyle=":")
    name_rows(axes, names)
    axes.set_xlabel("AUC")
    figure.legend(loc="outside upper right", ncols=4)
    return figure


def _curves_figure(result: "PredictionResult", colours: Mapping[str, str]) -> "Figure":
    figure, (curves, cuts) = new_figure(1, 2, height=3.9)
    pairs = zip(result.accuracies, result.curves, strict=True)
    draw_rocs(curves, [(a.predictor, curve, colours[a.predictor]) for a, curve in pairs])
    first, curve = result.accuracies[0], result.curves[0]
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


def sections(result: "PredictionResult") -> list[Section]:
    rows = [
        {
            "Predictor": a.name,
            "Responders": f"{a.responders} of {a.n}",
            "AUC": f"{a.auc:.2f}",
            "Threshold": f"{a.responder_if} {a.threshold}",
            "Sensitivity": f"{a.sensitivity:.2f}",
            "Specificity": f"{a.specificity:.2f}",
            "Grey zone (share in it)": f"{a.grey_low:.3g} to {a.grey_high:.3g} ({a.grey_share:.0%})"
            if a.grey_share
            else "none",
        }
        for a in result.accuracies
    ]
    key = {f"AUC of {a.name}": f"{a.auc:.2f}" for a in result.accuracies}
    if len(key) > 4:
        areas = [a.auc.estimate for a in result.accuracies]
        key = {f"Range of the {len(key)} AUCs": f"{min(areas):.2f} to {max(areas):.2f}"}
    table, at_threshold = pl.DataFrame(rows), ["Threshold", "Sensitivity", "Specificity"]
    zone = (
        "In the grey zone a value neither rules a response out with 90% sensitivity nor rules it "
        "in with 90% specificity."
    )
    cut = (
        "The threshold was chosen on these same patients, so its sensitivity and specificity are "
        "optimistic."
    )
    more = len({label(a.group) for a in result.accuracies}) > _GROUPS_DRAWN
    cut_short = f" The first {_GROUPS_DRAWN} groups are drawn." * more
    plot = Plot(main_figure(result), f"An AUC of 0.5 is chance (dotted); 1 is perfect.{cut_short}")
    answer: list[Block] = [
        KeyFigures(key),
        plot,
        Rows(table.drop(at_threshold), zone),
        Rows(table.select("Predictor", *at_threshold), cut),
    ]
    if result.skipped:
        rest = f" {len(result.skipped) - 3} more are under Input." * (len(result.skipped) > 3)
        answer.insert(1, Caution(" ".join(result.skipped[:3]) + rest))
    found = [Section("Answer", answer)]
    if result.comparisons:
        compared = [
            {
                "Group": label(c.group),
                "Predictors": f"{c.first} − {c.second}",
                "Rows with both": c.n,
                "Difference in AUC": f"{c.difference:.2f}",
                "p": c.p_value,
            }
            for c in result.comparisons
        ]
        caption = "DeLong's paired test, not adjusted for the number of comparisons."
        found.append(Section("Comparisons", [Rows(pl.DataFrame(compared), caption)]))
    return found
