"""The figures and report of a what-if."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from physiostat.perfusion.columns import SETTINGS
from physiostat.perfusion.design import TERM_GROUP_WORDS, TERM_GROUPS
from physiostat.perfusion.experiments import (
    FOX_FLOWS,
    FOX_TEMP_C,
    FOX_WAITS_MIN,
    FoxExperiment,
    fit_hyperbola,
)
from physiostat.perfusion.physiology import kirklin_hyperbola, kirklin_vo2i
from physiostat.report.page import Block, Caution, KeyFigures, Plot, Rows, Section
from physiostat.report.theme import BLUE, GREY, INK, PURPLE, Margins, band, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from physiostat.perfusion.scenario import WhatIfResult

_WORDS = ("flow {:.3g} L/min/m²", "Hb {:.3g} g/dL", "SaO2 {:.3g}%", "{:.3g} °C")


def response_figure(result: "WhatIfResult") -> "Figure":
    figure, panels = new_figure(
        2,
        2,
        height=5.2,
        sharex=True,
        margins=Margins(0.075, 0.11, 0.985, 0.945, wspace=0.21, hspace=0.2),
    )
    (supply, venous), (uptake, parts) = panels
    table = result.response
    time_min = table["time_min"]
    supply.plot(time_min, table["do2i"], drawstyle="steps-post")
    supply.set(title="Delivery", ylabel="DO2i (mL/min/m²)")
    supply.set_ylim(0, 1.1 * table["do2i"].to_numpy().max())
    for axes, name in ((venous, "svo2_pct"), (uptake, "vo2i")):
        low, high = (table.get_column(name + end, default=table[name]) for end in ("_low", "_high"))
        band(axes, time_min, table[name], low, high, label="Consumption")
    venous.set(title="Venous saturation", ylabel="SvO2 (%)")
    uptake.plot(time_min, table["tvo2i"], "--", color=INK, label="Demand")
    uptake.set(title="Consumption and demand", ylabel="VO2i (mL/min/m²)", xlabel="Time (min)")
    uptake.margins(y=0.2)
    uptake.legend(ncols=2, loc="upper right")
    for name in TERM_GROUPS:
        parts.plot(time_min, table[name], label=name.capitalize())
    parts.plot(time_min, table.select(TERM_GROUPS).sum_horizontal(), color=INK, label="Total")
    parts.set(title="What moves extraction", ylabel="Change in logit OER", xlabel="Time (min)")
    bottom, top = parts.get_ylim()
    parts.set_ylim(bottom, top + 0.3 * (top - bottom))
    parts.legend(ncols=2, loc="upper right")
    return figure


def _surface_figure(surface: pl.DataFrame) -> "Figure":
    figure, axes = new_figure(height=3.4)
    steps, times, gap = surface.to_numpy().T.reshape(3, surface["time_min"].n_unique(), -1)
    levels = [-80, -60, -40, -20, -10, -5, 5, 10, 20, 40, 60, 80]
    filled = axes.contourf(steps, times, gap, levels, cmap="RdBu", extend="both")
    figure.colorbar(filled, label="Oxygenation gap (%)", ticks=levels)
    axes.set(xlabel="Step in DO2i (%)", ylabel="Time since the step (min)", yscale="log")
    axes.set_yticks([1, 3, 10, 30, 120, 360], ["1", "3", "10", "30", "120", "360"])
    axes.minorticks_off()
    return figure


def _fox_section(fox: FoxExperiment, coldest_c: float) -> Section:
    figure, axes = new_figure(height=3.6)
    flows = np.linspace(0.01, 2.1, 200)
    for wait in FOX_WAITS_MIN:
        curve = fox.curves.filter(pl.col("wait_min") == wait)
        style = "o" if wait == FOX_WAITS_MIN[0] else "o:"
        axes.plot(curve["ci_l_min_m2"], curve["vo2i"], style, label=f"{wait}-minute waits")
    first = fox.curves["vo2i"].head(len(FOX_FLOWS)).to_numpy()
    a, b, _ = fit_hyperbola(FOX_FLOWS, first[None])
    hyperbola = a * flows / (b + flows)
    axes.plot(flows, hyperbola, color=BLUE, label="Hyperbola, 10-minute waits")
    elbow = np.minimum(flows, fox.elbow_flow) * fox.curves["do2i"][0] / FOX_FLOWS[0]
    axes.plot(flows, elbow, color=GREY, label="The limit")
    axes.plot(flows, kirklin_vo2i(FOX_TEMP_C, flows), "--", color=PURPLE, label="Kirklin")
    axes.set(xlabel="Flow (L/min/m²)", ylabel="VO2i (mL/min/m²)")
    axes.legend(ncols=2, loc="lower right")
    plateau, half_flow = kirklin_hyperbola(FOX_TEMP_C)
    blocks: list[Block] = [
        Plot(
            figure,
            "Five flows at 20 °C, averaged over their orders, with no noise. Short waits give a "
            "smooth curve; long ones approach an elbow, past which consumption does not depend "
            "on supply.",
        ),
        f"At 10-minute waits, VO2i = a · flow / (b + flow) has a = {fox.a:.1f}, b = {fox.b:.2f} "
        f"and R² = {fox.r2:.2f}. Brackets hold 95% of simulated studies of 20 patients. Kirklin's "
        f"equation has a = {plateau:.0f} and b = {half_flow:.2f}.",
    ]
    if coldest_c > FOX_TEMP_C:
        blocks.append(Caution(f"The model's data go down to only {coldest_c:g} °C."))
    return Section("Fox's experiment", blocks)


def sections(result: "WhatIfResult") -> list[Section]:
    start, end = (
        ", ".join(map(str.format, _WORDS, result.response.select(SETTINGS).row(row)))
        for row in (0, -1)
    )
    figures = {
        "Oxygenation gap": result.gap_text,
        "Adaptation time": result.adaptation_text,
        "Flow that meets demand (L/min/m²)": f"{result.flow:.2f}",
    }
    flows = result.flows.select(
        pl.col("temp_c").alias("°C"), pl.format("Hb {}", "hb_g_dl").alias("hb"), "ci_l_min_m2"
    ).pivot("hb", index="°C")
    answer: list[Block] = [
        KeyFigures(figures),
        *map(Caution, result.cautions),
        f"The plan starts in equilibrium at {start}, and ends at {end}. The gap is consumption "
        "over or under demand. Adaptation time runs from the last change until the gap stays "
        "within a tenth of its peak. The flow that meets demand is for the plan's end, with "
        f"{result.target_oer:.0%} of the oxygen extracted.",
        Plot(
            response_figure(result),
            "The typical patient. Bands hold 95% of runs with the model's minute-to-minute noise; "
            "they leave out differences between patients and error in the coefficients. "
            + TERM_GROUP_WORDS,
        ),
    ]
    flow_caption = (
        f"Flow in L/min/m² at which the typical patient meets demand by extracting "
        f"{result.target_oer:.0%} of the oxygen delivered. Hb is in g/dL."
    )
    if np.isfinite(result.model.level_sd):
        flow_caption += (
            f" One patient in ten needs over {np.exp(1.2816 * result.model.level_sd):.2f} times "
            "as much."
        )
    surface_caption = "After a step in flow from the plan's start. Red is under-oxygenation."
    return [
        Section("The response", answer),
        Section("The flow that meets demand", [Rows(flows, flow_caption)]),
        Section("Any step in delivery", [Plot(_surface_figure(result.surface), surface_caption)]),
        *([_fox_section(result.fox, result.model.ranges[3, 0])] if result.fox else []),
    ]
