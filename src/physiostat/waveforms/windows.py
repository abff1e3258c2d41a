"""Sliding windows: where they lie, their fits, and their table."""

import math
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from physiostat.io.limits import check_limit
from physiostat.waveforms.beats import OK
from physiostat.waveforms.models import fit_default
from physiostat.waveforms.screens import choose_beats, judged, place_in_breath, without_outliers
from physiostat.waveforms.track import SINUS, Settings, Track
from physiostat.waveforms.window import FEWEST_BEATS, Window
from physiostat.work import in_threads

MAX_WINDOWS = 200_000


def window_bounds(first_s: float, last_s: float, settings: Settings) -> list[tuple[float, float]]:
    """Whole windows from `first_s` on; one shorter window if there is no room for a whole one."""
    if settings.window_s is None or last_s - first_s < settings.window_s:
        return [(first_s, last_s)]
    count = int((last_s - first_s - settings.window_s + 1e-6) / settings.step_s) + 1
    check_limit(
        "windows", count, MAX_WINDOWS, "Is a time wrong? If not, raise --step or set --end."
    )
    return [nth_bounds(first_s, index, settings) for index in range(count)]


def nth_bounds(first_s: float, index: int, settings: Settings) -> tuple[float, float]:
    start_s = first_s + index * settings.step_s
    return round(start_s, 6), round(start_s + (settings.window_s or 0), 6)


def analyse_windows(
    spans: Sequence[tuple[Track, float, float]], settings: Settings, jobs: int | None = None
) -> list[Window]:
    """A finished window for each (track, start, end)."""
    windows = [choose_beats(*span, settings) for span in spans]
    windows = in_threads(
        lambda batch: [place_in_breath(w) if w.status == OK else w for w in batch], windows, jobs
    )
    pending = [index for index, window in enumerate(windows) if window.status == OK]
    if settings.published:
        for index in pending:
            windows[index] = replace(
                windows[index], ppv_pct=windows[index].fit_in_full(settings).ppv_pct
            )
        return windows
    for last_round in (False, False, True):
        fits = fit_default([windows[index].series() for index in pending], settings.seed, jobs)
        refit = []
        for index, fit in zip(pending, fits, strict=True):
            screened = None if last_round else without_outliers(windows[index], fit)
            windows[index] = screened or judged(windows[index], fit, settings)
            refit += [index] if screened and screened.status == OK else []
        pending = refit
    return windows


def window_table(windows: Sequence[Window], settings: Settings) -> pl.DataFrame:
    """The rows of `windows.csv`. A window that is not `ok` has no number."""

    def row(window: Window) -> tuple[object, ...]:
        ppv_pct, ok = window.ppv_pct, window.status == OK
        classic = window.classic_ppv_pct(settings) if ok and window.model == SINUS else math.nan
        return (
            *(window.start_s, window.end_s, len(window.used)),
            60 / window.breath_s if ok else math.nan,
            *(ppv_pct.estimate, ppv_pct.low, ppv_pct.high, classic, window.status),
            window.model if len(window.used) >= FEWEST_BEATS[SINUS] else None,
            window.breaths_from if ok else None,
            window.n_outliers,
        )

    numbers = ("rr_per_min", "ppv_pct", "ppv_low_pct", "ppv_high_pct", "ppv_classic_pct")
    schema = pl.Schema(
        [
            *((name, pl.Float64) for name in ("start_s", "end_s")),
            ("n_beats", pl.Int64),
            *((name, pl.Float64) for name in numbers),
            *((name, pl.String) for name in ("status", "model", "breaths_from")),
            ("n_outliers", pl.Int64),
        ]
    )
    table = pl.DataFrame([row(window) for window in windows], schema=schema, orient="row")
    return table.with_columns(pl.col(numbers).fill_nan(None).round(4))
