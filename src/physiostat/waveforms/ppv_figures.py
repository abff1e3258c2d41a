"""Figures of a recording, its PPV trend and one window's fit."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from physiostat.report.theme import BLUE, GREEN, GREY, INK, ORANGE, RED, Margins, band, new_figure
from physiostat.waveforms.beats import OK
from physiostat.waveforms.models import CURVE_POSITIONS, PulseFit
from physiostat.waveforms.track import AF
from physiostat.waveforms.window import Window

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLUMNS_OF_PIXELS = 1400
_MOST_DOTS = 20_000


def _legend(axes: "Axes") -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(
            loc="lower right", bbox_to_anchor=(1, 0.97), ncols=5, handletextpad=0.3, columnspacing=1
        )


def _untrusted(windows: Sequence[Window]) -> list[tuple[float, float]]:
    """The stretches that lie in a refused window and in no accepted one."""
    edges = np.unique([[window.start_s, window.end_s] for window in windows])
    refused = np.zeros(max(len(edges) - 1, 0), dtype=bool)
    for window in sorted(windows, key=lambda window: window.status == OK):
        refused[slice(*edges.searchsorted([window.start_s, window.end_s]))] = window.status != OK
    turns = edges[np.flatnonzero(np.diff(refused, prepend=False, append=False))]
    return list(zip(turns[::2], turns[1::2], strict=True))


def whole_recording(windows: Sequence[Window], table: pl.DataFrame) -> "Figure":
    """The pressure, its pulse pressures and the PPV trend, on one time axis."""
    track, start_s, end_s = windows[0].track, windows[0].start_s, windows[-1].end_s
    unit, seconds = next(
        u for u in (("h", 3600), ("min", 60), ("s", 1)) if u[1] == 1 or end_s - start_s > 5 * u[1]
    )
    rows = 2 if track.pressure is None else 3
    margins = Margins(0.07, 0.26 / rows, 0.98, 1 - 0.16 / rows, hspace=0.25)
    figure, axes = new_figure(rows, height=2.1 * rows, sharex=True, margins=margins)
    if track.pressure is not None:
        shown = track.pressure.between(start_s, end_s)
        edges_s = np.linspace(start_s, end_s, _COLUMNS_OF_PIXELS + 1)
        firsts = shown.time_s.searchsorted(edges_s)
        filled = np.diff(firsts) > 0
        low, high = np.full((2, _COLUMNS_OF_PIXELS), np.nan)
        if filled.any():
            low[filled] = np.fmin.reduceat(shown.values, firsts[:-1][filled])
            high[filled] = np.fmax.reduceat(shown.values, firsts[:-1][filled])
        axes[0].fill_between(
            edges_s[:-1] / seconds, low, high, color=INK, linewidth=0.4, alpha=0.75
        )
        axes[0].set(title="Arterial pressure", ylabel="mmHg")
    beats = track.beats.filter(pl.col("time_s").is_between(start_s, end_s))
    used = np.zeros(track.beats.height, dtype=bool)
    used[np.concatenate([window.used for window in windows])] = True
    in_use = pl.Series(used[track.beats["time_s"].is_between(start_s, end_s).to_numpy()])
    for chosen, colour, marker, label in (
        (in_use, BLUE, ".", "Beat"),
        (~in_use, RED, "x", "Left out"),
    ):
        dots = beats.filter(chosen).gather_every(int(chosen.sum()) // _MOST_DOTS + 1)
        if dots.height:
            axes[-2].plot(
                dots["time_s"] / seconds,
                dots["pp_mmHg"],
                marker,
                color=colour,
                markersize=3,
                label=label,
            )
    axes[-2].set(title="Pulse pressure", ylabel="mmHg")
    if in_use.any():  # A flush must not flatten the beats that count.
        least, most = np.quantile(beats["pp_mmHg"].filter(in_use), [0, 1])
        axes[-2].set_ylim(least - 0.3 * (most - least) - 1, most + 0.3 * (most - least) + 1)
    _trend(axes[-1], table, seconds)
    axes[-1].set(
        xlabel=f"Time ({unit})", xlim=(start_s / seconds, max(end_s, start_s + 1) / seconds)
    )
    spans = [(first / seconds, (last - first) / seconds) for first, last in _untrusted(windows)]
    for panel in axes:
        if spans:
            label = "No PPV" if panel is axes[-1] else "_nolegend_"
            panel.broken_barh(
                spans,
                (0, 1),
                transform=panel.get_xaxis_transform(),
                color=RED,
                alpha=0.12,
                linewidth=0,
                label=label,
            )
        _legend(panel)
    return figure


def _trend(axes: "Axes", table: pl.DataFrame, seconds: float) -> None:
    centre = ((table["start_s"] + table["end_s"]) / 2 / seconds).to_numpy()
    ppv, low, high, classic = (
        table[f"ppv_{name}pct"].to_numpy() for name in ("", "low_", "high_", "classic_")
    )
    axes.plot(
        centre,
        classic,
        ".",
        color=ORANGE,
        markersize=3.5 if len(centre) < 500 else 1,
        label="Classic",
    )
    band(axes, centre, ppv, low, high, label="PPV with 95% interval")
    neighbours = np.isfinite(np.pad(ppv, 1, constant_values=np.nan))
    alone = np.isfinite(ppv) & ~neighbours[:-2] & ~neighbours[2:]
    axes.vlines(centre[alone], low[alone], high[alone], color=BLUE, alpha=0.5)
    axes.plot(centre[alone], ppv[alone], "o", color=BLUE)
    if (irregular := (table["model"] == AF).fill_null(False).to_numpy() & np.isfinite(ppv)).any():
        axes.plot(centre[irregular], ppv[irregular], "^", color=GREEN, label="Irregular rhythm")
    axes.set(title="PPV", ylabel="%", ylim=(0, 1.1 * np.nanmax([*high, *classic, 5])))


def ranked(table: pl.DataFrame) -> "Figure":
    """PPV of windows that share no time axis, in order of size."""
    ok = table.filter(status=OK).sort("ppv_pct")
    figure, axes = new_figure(height=3.4)
    rank = np.arange(1, ok.height + 1)
    axes.vlines(rank, ok["ppv_low_pct"], ok["ppv_high_pct"], color=BLUE, alpha=0.3)
    axes.plot(rank, ok["ppv_classic_pct"], ".", color=ORANGE, markersize=3, label="Classic")
    axes.plot(rank, ok["ppv_pct"], ".", color=BLUE, label="PPV with 95% interval")
    axes.set(xlabel="Windows, ranked by PPV", ylabel="PPV (%)", ylim=(0, None))
    _legend(axes)
    return figure


def close_up(window: Window) -> "Figure":
    """One window's pressure with its beats marked; for a beat table, its pulse pressures."""
    track = window.track
    figure, axes = new_figure(height=2.5, margins=Margins(0.07, 0.21, 0.98, 0.87))
    rows = np.arange(*track.numbers["time_s"].searchsorted([window.start_s, window.end_s]))
    if track.pressure is not None:
        shown = track.pressure.between(window.start_s, window.end_s)
        axes.plot(shown.time_s, shown.values, color=INK, linewidth=0.7)
    for beats, style, label in (
        (window.used, {"marker": ".", "color": BLUE}, "Beat"),
        (np.setdiff1d(rows, window.used), {"marker": "x", "color": RED}, "Left out"),
    ):
        if len(beats):
            names = ["pp_mmHg"] if track.pressure is None else ["dia_mmHg", "sys_mmHg"]
            time_s = np.tile(track.numbers["time_s"][beats], len(names))
            levels = np.concatenate([track.numbers[name][beats] for name in names])
            axes.plot(time_s, levels, linestyle="", label=label, **style)
    title = "Pulse pressure" if track.pressure is None else "Arterial pressure"
    axes.set(title=title, xlabel="Time (s)", ylabel="mmHg")
    _legend(axes)
    return figure


def four_panels(window: Window, fit: PulseFit) -> "Figure":
    """Pulse pressure, the respiratory effect, the trend, and the fit."""
    series, parts = window.series(), fit.parts
    assert fit.draws is not None
    margins = Margins(0.075, 0.1, 0.98, 0.945, wspace=0.19, hspace=0.42)
    figure, ((observed, breath), (trend, fitted)) = new_figure(2, 2, height=5.2, margins=margins)
    observed.plot(series.time_s, series.y, ".-", color=INK, linewidth=0.6)
    observed.set(title="a  Pulse pressure", xlabel="Time (s)", ylabel="mmHg")
    low, high = np.quantile(fit.draws, [0.025, 0.975], axis=0)
    band(breath, 100 * CURVE_POSITIONS, fit.draws.mean(axis=0), low, high)
    breath.plot(100 * series.position, parts.cycle + parts.residuals, ".", color=INK)
    breath.set(
        title=f"b  Respiratory effect: PPV {window.ppv_pct:.1f}%",
        xlabel="Position in the breath (%)",
        ylabel="mmHg",
    )
    trend.plot(series.time_s, parts.level + parts.trend + parts.residuals, ".", color=INK)
    trend.plot(series.time_s, parts.level + parts.trend, color=BLUE)
    trend.set(title="c  Trend", xlabel="Time (s)", ylabel="mmHg", ylim=observed.get_ylim())
    fitted.plot(series.time_s, series.y, ".", color=GREY, label="Observed")
    fitted.plot(series.time_s, series.y - parts.residuals, color=BLUE, linewidth=1, label="Model")
    fitted.set(title="d  Fit", xlabel="Time (s)", ylabel="mmHg")
    _legend(fitted)
    return figure
