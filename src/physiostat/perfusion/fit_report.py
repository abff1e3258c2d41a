"""The figures and report of a fit."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from physiostat.perfusion.design import TERM_GROUP_WORDS
from physiostat.perfusion.physiology import KIRKLIN_Q10
from physiostat.report.page import Block, Caution, KeyFigures, Plot, Rows, Section
from physiostat.report.theme import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    Margins,
    band,
    new_figure,
)
from physiostat.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from physiostat.perfusion.fit_result import FitResult

_MANY_OPERATIONS = 100
_LAG_PANELS = {
    "d_logit_oer": "OER itself",
    "d_log_ci": "Flow",
    "d_log_hb": "Hb",
    "d_log_sao2": "SaO2",
    "d_temp": "Temperature",
}


def _intervals(table: pl.DataFrame, name: str, spec: str) -> pl.Series:
    rows = table.select(name, f"{name}_low", f"{name}_high").iter_rows()
    return pl.Series([format(Estimate(*row), spec) for row in rows])


def _whiskers(axes: "Axes", x: np.ndarray, rows: pl.DataFrame, colour: str = BLUE) -> None:
    """`rows` has the estimate, the low end and the high end."""
    estimate, low, high = rows.to_numpy().T
    axes.vlines(x, low, high, color=colour)
    axes.plot(x, estimate, "o", color=colour)


def demand_figure(fit: "FitResult") -> "Figure":
    figure, axes = new_figure(height=4)
    table = fit.demand
    axes.plot(*fit.scatter, ".", color=GREY, alpha=0.4, markersize=2.8, markeredgewidth=0)
    band(axes, table["temp_c"], table["tvo2i"], table["low"], table["high"], label="GARIX+ demand")
    others = [("static", "Static model", GREEN), ("kirklin", "Kirklin, unlimited flow", PURPLE)]
    if fit.model.levels:
        others.insert(0, ("pooled", "GARIX+ pooled, as published", ORANGE))
    for column, label, colour in others:
        axes.plot(table["temp_c"], table[column], "--", color=colour, label=label)
    top = max(np.quantile(fit.scatter[1], 0.995), table["kirklin"][-1])
    axes.set(xlabel="Temperature (°C)", ylabel="VO2i (mL/min/m²)", ylim=(0, 1.05 * top))
    axes.legend(loc="upper left")
    return figure


def _answer(fit: "FitResult") -> Section:
    model, levels = fit.model, fit.model.levels
    usual_c = round(model.baseline[3])
    figures = {
        "Q10": "not identified" if model.q10_problem else f"{model.q10:.2f}",
        "k (per minute)": f"{model.k:.3f}",
        f"Demand at {usual_c} °C (mL/min/m²)": f"{model.demand(usual_c):.0f}",
    }
    blocks: list[Block] = [KeyFigures(figures)]
    if model.q10_problem:
        blocks.append(Caution(f"These data do not identify Q10: {model.q10_problem}."))
    blocks.append(
        "Q10 is the factor by which oxygen demand rises with 10 °C. k is the strength with which "
        "extraction moves to bring consumption back to demand. Brackets hold 95% intervals."
    )
    if not levels:
        blocks.append(
            Caution(
                "This is pooled least squares, as published. Where patients differ in demand it "
                "understates k and can overstate Q10, and its intervals are too narrow."
            )
        )
    elif model.has_demand:
        reach = np.exp(1.96 * model.level_sd)
        blocks.append(
            f"At one temperature, 95% of operations have between {1 / reach:.2f} and {reach:.2f} "
            f"times the typical demand. The noise in SvO2 has an SD of {levels.sensor_sd_pct:.2f} "
            "points."
        )
    if levels and fit.operations_used < _MANY_OPERATIONS:
        blocks.append(Caution(f"With under {_MANY_OPERATIONS} operations, k tends to be too high."))
    caption = "Demand of the typical patient, over a sample of measured minutes (grey)."
    if model.terms.by_body:
        age_y, weight_kg = model.typical_body
        caption += f" The typical patient is {age_y:g} years old and weighs {weight_kg:g} kg."
    methods = [
        *[("A level for each operation", f"{model.q10:.2f}", f"{model.k:.3f}")] * bool(levels),
        ("Pooled, as published", f"{fit.pooled.q10:.2f}", f"{fit.pooled.k:.3f}"),
        ("Static model", f"{fit.static.q10:.2f}", None),
        ("Kirklin's equation", f"{KIRKLIN_Q10:.2f}", None),
    ]
    blocks += [
        Plot(demand_figure(fit), caption),
        Rows(pl.DataFrame(methods, ["Method", "Q10", "k"], orient="row")),
    ]
    return Section("Oxygen demand", blocks)


def _temperature(fit: "FitResult") -> Section:
    headers = {"temp_c": "°C", "tvo2i": "Demand", "low": "95% low", "high": "95% high"}
    headers |= {"pooled": "Pooled", "static": "Static", "kirklin": "Kirklin"}
    bands = fit.bands.select(
        Band="band", Minutes="minutes", Q10=_intervals(fit.bands, "q10", ".2f"), Status="status"
    )
    return Section(
        "By temperature",
        [
            Rows(bands, "Van 't Hoff's rule has the same Q10 in both bands."),
            Rows(fit.demand.rename(headers), "Target VO2i in mL/min/m²."),
        ],
    )


def _dynamics(fit: "FitResult") -> Section:
    figure, panels = new_figure(
        1, 5, height=2.4, margins=Margins(0.085, 0.2, 0.99, 0.88, wspace=0.55)
    )
    for axes, (stem, title) in zip(panels, _LAG_PANELS.items(), strict=True):
        rows = fit.coefficients.filter(pl.col("term").str.starts_with(stem))
        lags = np.arange(rows.height) + (stem == "d_logit_oer")
        axes.axhline(0, color=GREY, linewidth=0.8)
        _whiskers(axes, lags, rows.select("estimate", "low", "high"))
        axes.set(title=title, xlabel="Minutes ago")
        axes.locator_params(nbins=4)
        axes.locator_params("x", integer=True)
    panels[0].set_ylabel("Coefficient")
    blocks: list[Block] = [
        Plot(figure, "How a change, now or some minutes ago, moves logit OER in the next minute.")
    ]
    if np.isfinite(fit.adaptation_min):
        blocks.append(
            "After flow rises by a fifth from the typical settings, the surplus of oxygen takes "
            f"{fit.adaptation_min:.0f} minutes to fall to a tenth of its peak."
        )
    return Section("How extraction responds", blocks)


def _checks(fit: "FitResult") -> Section:
    figure, (history, importance, memory) = new_figure(1, 3, height=2.9)
    history.set(title="Length of history", xlabel="Lags (min)", ylabel="Out-of-sample R²")
    if fit.lag_comparison is not None:
        history.plot(fit.lag_comparison["lags"], fit.lag_comparison["r2"], "o-")
        history.axvline(fit.model.terms.lags, color=GREY, linestyle=":")
    importance.set(title="Importance", xlabel="R² lost by shuffling")
    if fit.importance is not None:
        bars = importance.barh(fit.importance["term_group"].to_list(), fit.importance["r2_lost"])
        importance.bar_label(bars, fmt="%.3f", padding=2)
        importance.margins(x=0.3)
    table = fit.autocorrelation
    memory.axhline(0, color=GREY, linewidth=0.8)
    memory.plot(table["lag_min"], table["residual"], "o-", label="Residual")
    memory.plot(table["lag_min"], table["absolute_residual"], "o-", label="Its size")
    memory.set(title="Autocorrelation", xlabel="Lag (min)")
    memory.margins(y=0.4)
    memory.legend(ncols=2, loc="upper right", columnspacing=0.8)
    caption = (
        "The first two panels cross-validate the pooled regression, with whole operations held "
        "out; they are empty if there are too few. Residuals should not be correlated, though "
        "sensor noise leaves a negative value at one minute. Correlation in their size means "
        "that some patients or periods are noisier than others. " + TERM_GROUP_WORDS
    )
    account = (
        f"{fit.operations_used:,} operations gave {fit.minutes_valid:,} valid minutes, of which "
        f"{fit.minutes_modelled:,} are predicted; the rest open a segment and serve as history."
    )
    if fit.importance is not None:
        account += f" Out-of-sample R² is {fit.r2.estimate:.3f}."
    return Section("Checks", [account, Plot(figure, caption)])


def _subgroups(table: pl.DataFrame, by: str, levels: bool) -> Section:
    figure, panels = new_figure(1, 4, height=2.8)
    places = np.arange(table.height)
    titles = {"r2_random": "Out-of-sample R²", "k": "k", "q10": "Q10"}
    for axes, (name, title) in zip(
        panels, (titles | {"hb_response": "Response to Hb"}).items(), strict=True
    ):
        rows = table.select(name, f"{name}_low", f"{name}_high")
        _whiskers(axes, places, rows, GREY if name == "r2_random" else BLUE)
        slant = 60 if sum(map(len, table["group"])) > 14 else 0
        axes.set_xticks(places, [label[:16] for label in table["group"]], rotation=slant)
        axes.set(title=title, xlabel=by[:30], xlim=(-0.5, table.height - 0.5))
    panels[0].plot(places + 0.15, table["r2"], "D", color=INK)
    shown = table.select(
        pl.col("group").alias("Group"),
        pl.col("operations").alias("Operations"),
        _intervals(table, "k", ".3f").alias("k"),
        _intervals(table, "q10", ".2f").alias("Q10"),
        pl.col("adaptation_min").alias("Adaptation (min)"),
        pl.col("status").alias("Status"),
    )
    caption = (
        "A model for each group. In the first panel, diamonds are the groups, and grey is the "
        "range for as many operations drawn at random. The response to Hb is the immediate one."
    )
    blocks: list[Block] = [Plot(figure, caption), Rows(shown)]
    if levels and (table["operations"] < _MANY_OPERATIONS).any():
        blocks.append(
            Caution(
                f"In a group of under {_MANY_OPERATIONS} operations, k tends to be too high and "
                "adaptation too quick. Compare the intervals, not the points."
            )
        )
    return Section(f"By {by}", blocks)


def sections(fit: "FitResult") -> list[Section]:
    levels = fit.model.levels is not None
    groups = [] if fit.subgroups is None else [_subgroups(fit.subgroups, str(fit.by), levels)]
    return [_answer(fit), _dynamics(fit), *groups, _checks(fit), _temperature(fit)]
