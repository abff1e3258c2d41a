"""Each term of an additive model, and its residuals."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.gam.variables import as_arrays
from physiostat.report.theme import BLUE, COLOURS, GREY, band, new_figure
from physiostat.stats.estimate import Z95
from physiostat.stats.gam.terms import (
    Interaction,
    Term,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from physiostat.gam.result import GamResult

MOST_LEVELS_DRAWN = 8
_MOST_POINTS = 3000


def term_panels(result: "GamResult") -> "Figure":
    panels: list[tuple[Term, str | None]] = []
    for term in result.model.terms:
        split = isinstance(term, Interaction) and term.by
        panels += [(term, level) for level in (_levels(result, term) if split else [None])]
    rows = len(panels) // 2 + 1
    figure, grid = new_figure(rows, 2, height=2.9 * rows, squeeze=False)
    for axes, (term, level) in zip(grid.flat, panels, strict=False):
        axes.set_title(term.name + (f": {level}" if level else ""))
        if isinstance(term, Interaction):
            _draw_surface(result, axes, term, level)
        else:
            (_draw_curves if term.numbers else _draw_levels)(result, axes, term)
            axes.set_ylabel(f"Effect on {result.response}")
    stride = slice(None, None, len(result.residuals) // _MOST_POINTS + 1)
    fitted, last = (
        result.data[result.response].to_numpy() - result.residuals,
        grid.flat[len(panels)],
    )
    last.plot(fitted[stride], result.residuals[stride], ".", color=GREY, markersize=3)
    last.set(title="Residuals", xlabel=f"Fitted {result.response}", ylabel="Residual")
    for unused in grid.flat[len(panels) + 1 :]:
        unused.remove()
    return figure


def _levels(result: "GamResult", term: Term) -> list[Any]:
    return result.data[term.factors[0]].unique().sort()[:MOST_LEVELS_DRAWN].to_list()


def _draw_curves(result: "GamResult", axes: "Axes", term: Term) -> None:
    x = term.numbers[0]
    grid = result.grid(term, 150)
    curve = result.predict(grid, term.name).select("estimate", "low", "high").to_numpy()
    for level, colour in zip(
        _levels(result, term) if term.factors else [None], COLOURS, strict=False
    ):
        rows = (grid[term.factors[0]] == level).to_numpy() if term.factors else slice(None)
        centre, low, high = curve[rows].T
        band(axes, grid[x].to_numpy()[rows], centre, low, high, colour, level)
    if term.factors:
        axes.legend(title=term.factors[0])
    axes.set_xlabel(x)


def _draw_levels(result: "GamResult", axes: "Axes", term: Term) -> None:
    grid = result.grid(term, 0)
    effects = result.predict(grid, term.name)
    x = grid.to_series().to_list() if grid.height <= 12 else list(range(1, grid.height + 1))
    axes.errorbar(x, effects["estimate"], Z95 * effects["se"], fmt="o", color=BLUE)
    axes.set_xlabel(term.name if grid.height <= 12 else f"{term.name}, in sorted order")


def _draw_surface(result: "GamResult", axes: "Axes", term: Interaction, level: str | None) -> None:
    grid = result.grid(term, 60)
    grid = grid.filter(pl.col(term.by) == level) if term.by else grid
    x, y = (grid[name].to_numpy().reshape(60, 60) for name in term.numbers)
    surface = result.model.predict(as_arrays(grid), term.name).reshape(60, 60)
    reach = np.abs(surface).max()
    mesh = axes.pcolormesh(x, y, surface, cmap="RdBu_r", vmin=-reach, vmax=reach, rasterized=True)
    axes.figure.colorbar(mesh, label=f"Effect on {result.response}")
    axes.set(xlabel=term.first.x, ylabel=term.second.x)
