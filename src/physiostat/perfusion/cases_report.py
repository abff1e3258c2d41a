"""The figures and report of a review."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from physiostat.report.page import Block, Caution, KeyFigures, Plot, Rows, Section
from physiostat.report.theme import BAND_ALPHA, BLUE, GREY, INK, RED, SKY, Margins, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from physiostat.perfusion.cases import ReviewResult

_CASES_DRAWN = 3
_MOST_UNKNOWN = 0.25  # Of the measured minutes.
_HEADERS = {
    "operation": "Operation",
    "measured_min": "Minutes",
    "unknown_min": "No data (min)",
    "arrest_min": "Arrest (min)",
    "nadir_do2i": "Nadir DO2i",
    "below_min": "Below (min)",
    "area_below": "Area (mL/m²)",
    "largest_episode_area": "Largest episode (mL/m²)",
    "under_oxygenated_min": "Under demand (min)",
    "over_oxygenated_min": "Over demand (min)",
}


def worst_first(review: "ReviewResult") -> pl.DataFrame:
    return review.cases.sort(
        "area_below", "nadir_do2i", descending=[True, False], nulls_last=True, maintain_order=True
    )


def key_figures(review: "ReviewResult") -> dict[str, str]:
    cases = review.cases
    middle = cases.drop("operation").median().row(0, named=True)
    figures = {
        "nadir DO2i (mL/min/m²)": middle["nadir_do2i"],
        f"minutes under {review.threshold:g}": middle["below_min"],
        "area under it (mL/m²)": middle["area_below"],
        "largest episode (mL/m²)": middle["largest_episode_area"],
    }
    if cases.height == 1:
        return {label[0].upper() + label[1:]: f"{value:,.0f}" for label, value in figures.items()}
    below = f"{(cases['below_min'] > 0).sum():,} of {cases.height:,}"
    medians = {f"Median {label}": f"{value:,.0f}" for label, value in list(figures.items())[:3]}
    return {f"Operations under {review.threshold:g}": below, **medians}


def cautions(review: "ReviewResult") -> list[str]:
    patchy = review.cases.filter(pl.col("unknown_min") > _MOST_UNKNOWN * pl.col("measured_min"))
    if patchy.is_empty():
        return []
    return [
        f"In {patchy.height:,} of {review.cases.height:,} operations, DO2i is unknown for over a "
        "fifth of the time, so the minutes and area under the threshold may be too low."
    ]


def case_figure(review: "ReviewResult", operation: str) -> "Figure":
    """One operation over time."""
    figure, (supply, uptake, share) = new_figure(
        3, height=5.6, sharex=True, margins=Margins(0.075, 0.09, 0.99, 0.95, hspace=0.12)
    )
    case = review.minutes.filter(pl.col("operation") == operation)
    origin = case["time_min"][0]
    start = case["time_min"].to_numpy() - origin
    end = start + case["duration_min"].to_numpy()
    # Each record is a level stretch, followed by a break unless the next starts at its end.
    time_min = np.column_stack([start, end, end]).ravel()
    joined = np.where(np.r_[start[1:] == end[:-1], False], 1, np.nan)

    def steps(name: str) -> np.ndarray:
        values = case.select(pl.when(pl.col("status") == "ok").then(name)).to_series().to_numpy()
        return np.column_stack([values, values, values * joined]).ravel()

    supply.plot(time_min, steps("do2i"))
    supply.axhline(review.threshold, color=RED, linewidth=0.9, linestyle="--")
    below = np.minimum(steps("do2i"), review.threshold)
    supply.fill_between(time_min, below, review.threshold, color=RED, alpha=0.35, linewidth=0)
    supply.set(title=f"Operation {operation[:60]}", ylabel="DO2i (mL/min/m²)")
    uptake.plot(time_min, steps("vo2i"), color=BLUE, label="Consumption")
    uptake.set_ylabel("VO2i (mL/min/m²)")
    if review.periods is not None:
        uptake.plot(time_min, steps("tvo2i"), "--", color=INK, label="Demand")
        uptake.legend(ncols=2)
        own = review.periods.filter(pl.col("operation") == operation)
        for kind, first, length in own.select("kind", "start_min", "duration_min").head(200).rows():
            colour, left = RED if kind == "under" else SKY, first - origin
            uptake.axvspan(left, left + length, color=colour, alpha=BAND_ALPHA, linewidth=0)
    share.plot(time_min, steps("oer"))
    share.set(ylabel="OER", xlabel="Time from the first record (min)")
    arrest = np.repeat((case["status"] == "arrest").to_numpy(), 3)
    for axes in (supply, uptake, share):
        height = axes.get_xaxis_transform()
        axes.fill_between(time_min, 0, 1, arrest, color=GREY, alpha=0.3, lw=0, transform=height)
    return figure


def _unit_figure(review: "ReviewResult") -> "Figure":
    figure, panels = new_figure(1, 3, height=2.6, margins=Margins(0.075, 0.18, 0.98, 0.97))
    labels = {
        "nadir_do2i": "Nadir DO2i (mL/min/m²)",
        "below_min": f"Minutes under {review.threshold:g}",
        "area_below": "Area under it (mL/m²)",
    }
    for axes, (name, label) in zip(panels, labels.items(), strict=True):
        axes.stairs(*np.histogram(review.cases[name].drop_nulls(), 15), fill=True)
        axes.set_xlabel(label)
        axes.locator_params(nbins=5, integer=True)
    panels[0].axvline(review.threshold, color=RED, linewidth=0.9, linestyle="--")
    panels[0].set_ylabel("Operations")
    return figure


def sections(review: "ReviewResult") -> list[Section]:
    cases = worst_first(review)
    overview: list[Block] = [
        KeyFigures(key_figures(review)),
        *map(Caution, cautions(review)),
        f"The threshold is {review.threshold:g} mL/min/m² at every temperature, though demand "
        "falls with cooling. Area is the shortfall times its minutes. Circulatory arrest is "
        "counted apart, and is in neither the nadir nor the area.",
    ]
    if cases.height > 1:
        overview.append(Plot(_unit_figure(review), "All operations."))
    shown = cases.select(pl.col(n).alias(header) for n, header in _HEADERS.items() if n in cases)
    overview.append(Rows(shown, "Largest area first.", most=20))
    caption = "Red under the dashed line is the area below the threshold. Grey is arrest."
    if review.periods is not None:
        caption += (
            f" Consumption is shaded where it stays over {review.tolerance_pct:g}% under (red) or "
            "over (blue) demand for five minutes or more."
        )
    drawn = [Plot(case_figure(review, n), caption) for n in cases["operation"].head(_CASES_DRAWN)]
    title = "Over time" if cases.height <= _CASES_DRAWN else "The cases with the largest area"
    return [Section("Oxygen delivery", overview), Section(title, drawn)]
