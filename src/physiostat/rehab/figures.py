"""Figures of sessions and posteriors."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from physiostat.rehab.breaths import OK
from physiostat.rehab.intensity import CATEGORIES, PROBABILITIES, IntensityRule
from physiostat.rehab.sessions import SESSION
from physiostat.rehab.terms import LABELS, MEASURED, VO2
from physiostat.report import theme
from physiostat.report.page import Block, Plot
from physiostat.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAIN_PARAMETERS = ("log_vt", "log_rr", "log_petco2", "phi_per_s")
CATEGORY_COLOURS = (theme.SKY, theme.GREEN, theme.ORANGE, theme.RED)
VO2_LABEL = "VO2 (mL/kg/min)"
MOST_DRAWN = 120
# Of a longer session, evenly spaced breaths are drawn.
_MOST_BREATHS = 5000
_LONGEST_BRIDGED_S = 60
_MOST_DETAILED, _GRID_COLUMNS, _BINS = 4, 6, 60


def first_sessions(breaths: pl.DataFrame, count: int, *having: pl.Expr) -> list[pl.DataFrame]:
    """The predicted breaths, in order of time, of the first sessions with a row `having` this."""
    predicted = breaths.lazy().filter(pl.col("status") == OK)
    names = breaths.lazy().filter(pl.col("status") == OK, *having).select(SESSION)
    first = names.unique(maintain_order=True).head(count)
    sessions = predicted.join(first, on=SESSION, how="semi", maintain_order="left").collect()
    return [part.sort("time_s", maintain_order=True) for part in sessions.partition_by(SESSION)]


def _name(session: pl.DataFrame, most: int) -> str:
    patient, name = session["patient"][0], session["session"][0]
    text = name if re.match(rf"{re.escape(patient)}(?![^\W_])", name) else f"{patient}, {name}"
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def _minutes(session: pl.DataFrame) -> np.ndarray:
    times = session["time_s"].to_numpy()
    return (times - times[0]) / 60


def _broken_at_gaps(session: pl.DataFrame, every: int) -> pl.DataFrame:
    """Every so many breaths, with an empty row where there were none, so no line crosses it."""
    after_gaps = session.filter(pl.col("time_s").diff() > _LONGEST_BRIDGED_S)
    empty = after_gaps.select(pl.col("time_s") - 1).with_columns(pins_level=False)
    rows = pl.concat([session.gather_every(every), empty], how="diagonal")
    return rows.sort("time_s", maintain_order=True)


def session_detail(session: pl.DataFrame, rule: IntensityRule) -> "Figure":
    """VO2 with its interval, above the four categories' probabilities."""
    figure, (top, bottom) = theme.new_figure(
        2,
        height=4.6,
        sharex=True,
        height_ratios=[3, 2],
        margins=theme.Margins(left=0.065, right=0.835, bottom=0.1, top=0.94, hspace=0.08),
    )
    session = _broken_at_gaps(session, every := -(-len(session) // _MOST_BREATHS))
    minutes = _minutes(session)
    centre, low, high = session.select(VO2, "vo2_low", "vo2_high")
    theme.band(top, minutes, centre, low, high, label="Predicted, 95%")
    top.lines[0].set_linewidth(0.8)
    if session[MEASURED].count():
        top.plot(minutes, session[MEASURED], ".", ms=2, color=theme.INK, label="Measured")
    if (pins := session["pins_level"].to_numpy()).any():
        top.axvspan(0, minutes[pins].max(), color=theme.GREY, alpha=0.2, lw=0, label="VO2 given")
    for cut, colour in zip(rule.cuts, CATEGORY_COLOURS[1:], strict=True):
        top.axhline(cut, color=colour, linewidth=0.8, linestyle="--")
    top.set(title=_name(session, 60) + f" (1 breath in {every})" * (every > 1), ylabel=VO2_LABEL)
    theme.log_axis(top, "y")
    top.legend(loc="upper left", bbox_to_anchor=(1, 1))
    # High lies at the bottom, so that its edge can be read against the stop rule.
    layers = session.select(PROBABILITIES[::-1]).to_numpy().T
    labels = [category.capitalize() for category in CATEGORIES[::-1]]
    bottom.stackplot(minutes, layers, colors=CATEGORY_COLOURS[::-1], labels=labels, lw=0)
    bottom.axhline(rule.stop_at, color=theme.INK, linewidth=1, linestyle=":", label="Stop rule")
    bottom.set(xlabel="Time in session (min)", ylabel="Probability", ylim=(0, 1))
    bottom.margins(x=0)
    top.margins(x=0)
    bottom.legend(loc="upper left", bbox_to_anchor=(1, 1), reverse=True)
    return figure


def _binned(session: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Position from 0 to 1, and means of measured and predicted log VO2 and the probabilities."""
    minutes = _minutes(session)
    bins = min(_BINS, max(len(session) // 3, 1))
    which = np.minimum(minutes / max(minutes[-1], 1e-9) * bins, bins - 1).astype(int)
    values = session.select(MEASURED, VO2, *PROBABILITIES).to_numpy().T.copy()
    values[:2] = np.log(values[:2])
    with np.errstate(invalid="ignore"):
        means = [
            np.bincount(which, np.nan_to_num(row), bins)
            / np.bincount(which, np.isfinite(row), bins)
            for row in values
        ]
    return np.linspace(0, 1, bins + 1), np.array(means)


def session_grid(sessions: Sequence[pl.DataFrame], rule: IntensityRule) -> "Figure":
    """Every session as a small panel. All share one Axes, as a hundred would take seconds."""
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    rows = -(-len(sessions) // _GRID_COLUMNS)
    height = 0.85 * rows + 0.4
    figure = Figure(figsize=(9, height))
    axes = figure.add_axes((0, 0, 1, 1 - 0.4 / height), xlim=(-0.2, _GRID_COLUMNS), ylim=(-rows, 0))
    axes.set_axis_off()
    binned = [_binned(session) for session in sessions]
    levels = np.concatenate([np.log(rule.cuts), *(means[:2].ravel() for _, means in binned)])
    low, high = np.nanmin(levels), np.nanmax(levels)
    cuts = (np.log(rule.cuts) - low) / (high - low)
    strokes: dict[str, list[np.ndarray]] = {}

    def stroke(kind: str, x: np.ndarray, y: np.ndarray) -> None:
        strokes.setdefault(kind, []).append(np.array([[*x, np.nan], [*y, np.nan]]))

    for number, (session, (edges, means)) in enumerate(zip(sessions, binned, strict=True)):
        row, left = divmod(number, _GRID_COLUMNS)
        x, floor = left + 0.93 * edges, -row - 0.84
        title = f"{_name(session, 16)} · {_minutes(session)[-1]:.0f} min"
        axes.text(left, -row - 0.18, title, fontsize=7)
        for cut in cuts:
            stroke("cut", x[[0, -1]], np.full(2, floor + 0.64 * cut))
        for kind, level in zip(("Measured", "Predicted"), means, strict=False):
            stroke(kind, (x[1:] + x[:-1]) / 2, floor + 0.64 * (level - low) / (high - low))
        likeliest = np.where(np.isnan(means[1]), -1, means[2:].argmax(axis=0))
        changes = np.flatnonzero(np.r_[True, np.diff(likeliest) != 0, True])
        for first, last in zip(changes, changes[1:], strict=False):
            if likeliest[first] >= 0:
                stroke(CATEGORIES[likeliest[first]], x[[first, last]], np.full(2, floor - 0.06))
        if left == 0:
            for cut, value in list(zip(cuts, rule.cuts, strict=True))[::2]:
                axes.text(
                    -0.03, floor + 0.64 * cut, f"{value:g}", fontsize=6, ha="right", va="center"
                )
    styles = {"cut": ("#D5DADF", 0.5), "Measured": (theme.INK, 0.8), "Predicted": (theme.BLUE, 1.0)}
    styles |= {name: (colour, 4) for name, colour in zip(CATEGORIES, CATEGORY_COLOURS, strict=True)}
    for kind, (colour, width) in styles.items():
        if kind in strokes:
            axes.plot(*np.hstack(strokes[kind]), color=colour, lw=width, solid_capstyle="butt")
    lines = ("Measured", "Predicted")[not any(s[MEASURED].count() for s in sessions) :]
    handles = [
        *(Line2D([], [], color=styles[kind][0], label=kind) for kind in lines),
        *(Patch(color=styles[name][0], label=name.capitalize()) for name in CATEGORIES),
    ]
    figure.legend(handles=handles, loc="upper center", ncols=len(handles))
    return figure


def session_blocks(breaths: pl.DataFrame, rule: IntensityRule) -> list[Block]:
    """A few sessions in detail; of many, the first in detail and all in outline."""
    sessions = first_sessions(breaths, MOST_DRAWN + 1)
    cuts = ", ".join(f"{cut:g}" for cut in rule.cuts)
    caption = f"Dashed lines mark where low, medium and high intensity begin: {cuts} mL/kg/min."
    if len(sessions) <= _MOST_DETAILED:
        return [Plot(session_detail(session, rule), caption) for session in sessions]
    which = "Every session" if len(sessions) <= MOST_DRAWN else f"The first {MOST_DRAWN} sessions"
    outline = (
        f"{which}: VO2 from start to end, averaged over short spans, on one logarithmic scale with "
        f"lines at {cuts} mL/kg/min. The bar shows the likeliest predicted intensity."
    )
    return [
        Plot(session_detail(sessions[0], rule), f"The first session. {caption}"),
        Plot(session_grid(sessions[:MOST_DRAWN], rule), outline),
    ]


def posteriors(comparisons: Mapping[str, Mapping[str, Estimate]]) -> "Figure":
    """The main parameters of each variant, side by side; of a lone fit, all the parameters."""
    first = next(iter(comparisons.values()))
    if len(comparisons) == 1:
        margins = theme.Margins(0.185, 0.16, 0.985, 0.98, wspace=0.8)
        figure, panels = theme.new_figure(1, 2, height=3.0, margins=margins)
        spreads = [name for name in first if name.startswith("sd_")]
        effects = [name for name in first if name not in (*spreads, "intercept", "phi_per_s")]
        contents = [
            (title, {LABELS[name]: first[name] for name in names})
            for title, names in [("Effect on log VO2", effects), ("SD of log VO2", spreads)]
        ]
    else:
        names = [name for name in MAIN_PARAMETERS if name in first]
        height = 1.0 + 0.32 * len(comparisons)
        figure, panels = theme.new_figure(1, len(names), height=height, sharey=True)
        contents = [
            (LABELS[name], {label: marginals[name] for label, marginals in comparisons.items()})
            for name in names
        ]
    for axes, (title, estimates) in zip(panels, contents, strict=True):
        middle, low, high = np.array([list(vars(e).values()) for e in estimates.values()]).T
        axes.hlines(range(len(low)), low, high, color=theme.BLUE)
        axes.plot(middle, range(len(low)), "o")
        axes.set_yticks(range(len(low)), estimates)
        axes.set(xlabel=title, ylim=(len(low) - 0.5, -0.5))
        axes.locator_params(axis="x", nbins=3 if len(comparisons) > 1 else 6)
        if len(comparisons) == 1:
            axes.axvline(0, color=theme.GREY, linewidth=0.8)
    return figure


def raw_session(session: pl.DataFrame) -> "Figure":
    """A session's measurements, with its coughs marked."""
    labels = {
        "vo2_ml_min": "VO2 (mL/min)",
        "vt_l": "Tidal volume (L)",
        "rr_per_min": "Rate (1/min)",
    }
    figure, panels = theme.new_figure(len(labels), height=4.8, sharex=True)
    minutes, cough = _minutes(session), session["cough"].to_numpy()
    for axes, (name, label) in zip(panels, labels.items(), strict=True):
        axes.plot(minutes, session[name], linewidth=0.7)
        axes.plot(minutes[cough], session[name].to_numpy()[cough], "o", color=theme.ORANGE)
        axes.set_ylabel(label)
    panels[-1].set_xlabel("Time in session (min)")
    return figure
