"""Which beats a window may use, and whether its PPV can be trusted."""

from collections import Counter
from dataclasses import replace

import numpy as np

from physiostat.errors import InputError
from physiostat.waveforms import beats as quality
from physiostat.waveforms.beats import OK
from physiostat.waveforms.models import PulseFit, fit_default
from physiostat.waveforms.rate import LONGEST_WINDOW_S, breathing_frequency
from physiostat.waveforms.rhythm import EARLY, is_irregular
from physiostat.waveforms.track import AF, FROM_PRESSURE, FROM_TABLE, SINUS, Settings, Track
from physiostat.waveforms.window import FEWEST_BEATS, Window

TOO_UNCERTAIN = "too uncertain"
_TOO_FEW = "too few beats"
_CHECKED_S = 60.0


def choose_beats(track: Track, start_s: float, end_s: float, settings: Settings) -> Window:
    rows = slice(*track.numbers["time_s"].searchsorted([start_s, end_s]))
    rr0_s, rhythm = track.numbers["rr0_s"][rows], track.labels["rhythm"][rows]
    sound = track.labels["status"][rows] == OK
    model = settings.model
    if model == "auto":
        model = AF if is_irregular(rr0_s) else SINUS
    usable = sound & (
        np.isfinite(rr0_s + track.numbers["rr1_s"][rows]) if model == AF else rhythm == OK
    )
    used = rows.start + np.flatnonzero(usable)
    status = OK if track.pressure is None else _signal_fault(track, rows, start_s, end_s)
    if status == OK and model == SINUS:
        if settings.published:
            status = "ectopic beats" if np.count_nonzero(rhythm == EARLY) >= 3 else OK
        elif len(used) < 0.65 * np.count_nonzero(sound):
            status = "ectopic beats"
    if status == OK and len(used) < FEWEST_BEATS[model]:
        status = _TOO_FEW
    if status == OK and np.ptp(track.numbers["pp_mmHg"][used]) < 1e-6:
        status = "constant pulse pressure"
    if status == OK and model == AF and np.ptp(track.numbers["rr0_s"][used]) < 0.02:
        status = "too regular for the AF model"
    return Window(track, start_s, end_s, used, status, model)


def _signal_fault(track: Track, rows: slice, start_s: float, end_s: float) -> str:
    assert track.pressure is not None
    for status, (starts_s, ends_s) in track.stretch_edges.items():
        if starts_s.searchsorted(end_s) > ends_s.searchsorted(start_s):
            return status
    statuses = track.labels["status"][rows]
    faults = Counter(statuses[statuses != OK].tolist())
    # Clipping takes the largest beats, which are the ones that PPV is made of.
    for status, most in ((quality.FLUSH, 0), (quality.ZEROED, 0), (quality.SATURATED, 1)):
        if faults[status] > most:
            return status
    intervals_s = track.numbers["rr0_s"][rows]
    if np.nansum(intervals_s) >= 0.8 * (end_s - start_s) - 2:
        return OK
    samples = track.pressure.between(start_s, end_s)
    if np.isfinite(samples.values).sum() < 0.9 * (end_s - start_s) * track.pressure.rate_hz:
        return quality.GAP
    return faults.most_common(1)[0][0] if faults.total() > 2 else quality.NO_PULSE


def place_in_breath(window: Window) -> Window:
    track = window.track
    if "resp_pos" in track.numbers:
        placed = _with_known_breaths(window)
        if placed.status == OK or not track.breaths_are_a_guess:
            return placed
    if window.end_s - window.start_s > LONGEST_WINDOW_S:
        raise InputError(
            f"The breathing rate can be found from the pressure only in windows of up to "
            f"{LONGEST_WINDOW_S:.0f} s. Shorten --window, or give --resp or --rr."
        )
    return _with_found_rate(window)


def _with_found_rate(window: Window) -> Window:
    track, series = window.track, window.series()
    diastolic = window.column("dia_mmHg") if "dia_mmHg" in track.numbers else None
    frequency_hz = breathing_frequency(series, diastolic, track.pressure)
    if isinstance(frequency_hz, str):
        return replace(window, status=frequency_hz)
    position = (series.time_s - window.start_s) * frequency_hz % 1
    return _if_enough_breaths(
        replace(window, position=position, breath_s=1 / frequency_hz, breaths_from=FROM_PRESSURE)
    )


def _with_known_breaths(window: Window) -> Window:
    known = np.isfinite(window.column("resp_pos"))
    if np.count_nonzero(known) < max(0.7 * len(known), FEWEST_BEATS[window.model]):
        return replace(window, status="breaths not known")
    placed = replace(window, used=window.used[known])
    position = placed.column("resp_pos")
    if "breath_s" in window.track.numbers:
        first_s, lengths_s = placed.column("breath_s")[0], np.sort(placed.column("breath_s"))
        breath_s = lengths_s[len(lengths_s) // 2]
        if np.count_nonzero(np.abs(lengths_s / breath_s - 1) > 0.3) > 0.2 * len(lengths_s):
            return replace(window, status="irregular breathing")
    else:
        lengths_s = np.diff(placed.column("time_s")) / np.maximum(np.diff(position) % 1, 1e-9)
        first_s, breath_s = sorted(lengths_s[:3])[1], np.sort(lengths_s)[len(lengths_s) // 2]
    return _if_enough_breaths(
        replace(
            placed,
            position=position,
            breath_s=float(breath_s),
            first_breath_s=float(first_s),
            breaths_from=window.track.breaths_from,
        )
    )


def _if_enough_breaths(window: Window) -> Window:
    enough = np.ptp(window.column("time_s")) >= 2 * window.breath_s
    return window if enough else replace(window, status="fewer than two breaths")


def without_outliers(window: Window, fit: PulseFit) -> Window | None:
    """The window less the beats that lie far from its fit; None if there are none."""
    if window.track.pressure is None or window.position is None:
        return None
    distance = np.abs(fit.parts.residuals)
    robust_sd = 1.4826 * np.sort(distance)[len(distance) // 2]
    keep = distance < max(5 * robust_sd, 0.06 * fit.parts.level, 0.6 * distance.max())
    if keep.all():
        return None
    return replace(
        window,
        used=window.used[keep],
        position=window.position[keep],
        n_outliers=window.n_outliers + int(np.count_nonzero(~keep)),
        status=OK if np.count_nonzero(keep) >= FEWEST_BEATS[window.model] else _TOO_FEW,
    )


def _misses_the_breath(window: Window, fit: PulseFit, settings: Settings) -> bool:
    """Whether the pressure's own rhythm shows a PPV that the given breaths rule out.

    A wrong rate or clock spreads the respiratory swing over the residuals, and PPV falls.
    """
    if window.breaths_from in (FROM_PRESSURE, FROM_TABLE):
        return False
    if fit.parts.residuals.var() < 0.5 * fit.parts.cycle.var():
        return False
    early = window.used[window.column("time_s") < window.start_s + _CHECKED_S]
    if len(early) < FEWEST_BEATS[window.model]:
        return False
    own = _with_found_rate(replace(window, used=early))
    return (
        own.status == OK
        and fit_default([own.series()], settings.seed, 1)[0].ppv_pct.low > fit.ppv_pct.high
    )


def judged(window: Window, fit: PulseFit, settings: Settings) -> Window:
    ppv_pct = fit.ppv_pct
    if _misses_the_breath(window, fit, settings):
        return replace(window, status="breaths do not match the pressure")
    if np.ptp(fit.parts.trend) > 0.35 * fit.parts.level:
        return replace(window, status="unstable pulse pressure")
    if not ppv_pct.high - ppv_pct.low <= max(10.0, 0.75 * ppv_pct.estimate):
        return replace(window, status=TOO_UNCERTAIN)
    return replace(window, ppv_pct=ppv_pct)
