"""The decomposition, the beat through the breath, and two sections side by side."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from physiostat.report.theme import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    Margins,
    band,
    new_figure,
)
from physiostat.waveforms.venous.model import BREATH_POSITIONS, END_EXPIRATION, PARTS, SectionFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SHOWN_S = 30.0
_MOST_POINTS = 4000
_AXES = {"cardiac": "Time since the P wave (s)", "resp": "Position in the breath (0 to 1)"}


def _draw(axes: "Axes", curve: pl.DataFrame, colour: str = BLUE, label: str | None = None) -> None:
    x, centre, low, high = curve.to_numpy().T
    band(axes, x, centre, low, high, colour, label)


def six_panels(section: SectionFit) -> "Figure":
    margins = Margins(0.07, 0.055, 0.985, 0.97, wspace=0.28, hspace=0.52)
    figure, placeholder = new_figure(height=9.2, margins=margins)
    placeholder.remove()
    panels = figure.subplot_mosaic("aa;bc;de;ff", height_ratios=[0.8, 1, 1, 1])
    fitted = section.fitted
    shown = fitted.filter(pl.col("time_s") <= section.span_s[0] + SHOWN_S)
    gaps = np.flatnonzero(section.samples.starts[1 : shown.height]) + 1

    def trace(axes: "Axes", name: str, colour: str, width: float, label: str | None = None) -> None:
        x, y = (np.insert(shown[column].to_numpy(), gaps, np.nan) for column in ("time_s", name))
        axes.plot(x, y, color=colour, linewidth=width, label=label)

    trace(panels["a"], "observed_mmHg", GREY, 0.8)
    panels["a"].set(title="a  Observed pressure", xlabel="Time (s)", ylabel="mmHg")
    # At random, as a fixed stride could fall in step with the heart.
    dots = fitted.sample(min(fitted.height, _MOST_POINTS), seed=0)
    for key, part, title in (("b", "cardiac", "Cardiac"), ("c", "resp", "Respiratory")):
        partial = dots[f"{part}_mmHg"] + dots["residual_mmHg"]
        panels[key].plot(
            dots[PARTS[part]], partial, ".", color=GREY, markersize=1, alpha=0.4, zorder=1
        )
        _draw(panels[key], section.curve(part))
        panels[key].set(title=f"{key}  {title} part", xlabel=_AXES[part], ylabel="mmHg")
    _interaction(panels["d"], section)
    _draw(panels["e"], section.curve("trend"))
    panels["e"].set(title="e  Mean and trend", xlabel="Time (s)", ylabel="mmHg")
    trace(panels["f"], "observed_mmHg", GREY, 1.4, "Observed")
    trace(panels["f"], "fitted_mmHg", BLUE, 0.7, "Fitted")
    trace(panels["f"], "residual_mmHg", RED, 0.7, "Residual")
    panels["f"].set(title="f  Fit and residual", xlabel="Time (s)", ylabel="mmHg")
    panels["f"].legend(ncols=3, loc="lower right", bbox_to_anchor=(1, 0.97), borderaxespad=0)
    return figure


def _interaction(axes: "Axes", section: SectionFit) -> None:
    cardiac_s, position = np.meshgrid(np.linspace(0, section.beat_s, 90), np.linspace(0, 1, 70))
    grid = {"cardiac_s": cardiac_s.ravel(), "resp_pos": position.ravel()}
    surface = section.model.predict(grid, PARTS["interaction"]).reshape(position.shape)
    reach = max(np.abs(surface).max(), 0.1)
    image = axes.imshow(
        surface,
        origin="lower",
        extent=(0, section.beat_s, 0, 1),
        aspect="auto",
        cmap="RdBu_r",
        vmin=-reach,
        vmax=reach,
        interpolation="bilinear",
    )
    axes.figure.colorbar(image, pad=0.02, fraction=0.07)
    axes.set(
        title="d  Interaction (mmHg)", xlabel=_AXES["cardiac"], ylabel="Position in the breath"
    )
    axes.grid(False)


def section_label(section: SectionFit) -> str:
    return "{:.0f} to {:.0f} s".format(*section.span_s)


def beat_shapes(sections: Sequence[SectionFit]) -> "Figure":
    figure, panels = new_figure(
        1,
        len(sections),
        height=3.7,
        sharey=True,
        squeeze=False,
        margins=Margins(left=0.07, right=0.985, top=0.8, bottom=0.13, wspace=0.05),
    )
    for axes, section in zip(panels[0], sections, strict=True):
        for position, colour in zip(BREATH_POSITIONS, (ORANGE, GREEN, PURPLE, BLUE), strict=True):
            ends = position == END_EXPIRATION and section.samples.knows_inspiration
            label = f"{position:.0%}" + (" (end of expiration)" if ends else "")
            _draw(axes, section.beat_shapes[position], colour, label)
        axes.set(title=section_label(section), xlabel=_AXES["cardiac"])
    panels[0, 0].set_ylabel("Pressure (mmHg)")
    figure.legend(
        *panels[0, 0].get_legend_handles_labels(),
        title="Position in the breath",
        ncols=4,
        loc="upper center",
    )
    return figure


def comparison(sections: Sequence[SectionFit]) -> "Figure":
    figure, panels = new_figure(1, 2, height=3.4)
    for axes, part, title in zip(panels, _AXES, ("Cardiac part", "Respiratory part"), strict=True):
        for section, colour in zip(sections, (BLUE, ORANGE), strict=True):
            _draw(axes, section.curve(part), colour, section_label(section))
        axes.set(title=title, xlabel=_AXES[part], ylabel="mmHg")
    figure.legend(*panels[0].get_legend_handles_labels(), ncols=2, loc="outside upper center")
    return figure
