"""Arterial beats from raw pressure, each with a verdict on its quality.

Every decision rests on the few seconds around a beat. So a bad stretch harms only itself,
and a stream finds the same beats as a whole file.
"""

import numpy as np
import polars as pl
from numba import njit

from physiostat.errors import InputError
from physiostat.io.signals import Signal

OK, GAP, FLUSH, ZEROED, SATURATED = "ok", "gap", "flush", "zeroing", "saturated"
NO_PULSE, DAMPED, NOISY = "no pulse", "damped", "noisy"
_VERDICTS = (OK, GAP, FLUSH, ZEROED, SATURATED, NO_PULSE, DAMPED, NOISY)
_GAP, _FLUSH, _ZEROED, _SATURATED, _NO_PULSE, _DAMPED, _NOISY = range(1, 8)

LOWEST_RATE_HZ = 45.0
LONGEST_BEAT_S = 3.0
_SETTLING_S = 2.0  # The line rings, and the tap is turned, after a flush or a zeroing.
_BRIDGED_GAP_S = 0.03
_FLUSH_MMHG, _ZERO_MMHG = 260.0, 8.0
_SMALLEST_PULSE_MMHG = 3.0


def find_beats(pressure: Signal) -> pl.DataFrame:
    """A row a beat: `time_s` (its trough), `dia_mmHg`, `sys_mmHg`, `pp_mmHg`, `status`."""
    if len(pressure.time_s) < 10:
        raise InputError(f"The pressure has only {len(pressure.time_s)} samples.")
    rate_hz = pressure.rate_hz
    if not LOWEST_RATE_HZ <= rate_hz <= 20_000:
        raise InputError(
            f"The pressure has {rate_hz:.3g} samples a second; beats need at least 50. If its "
            "times are not in seconds, give their unit: --column time_s=HEADER:UNIT."
        )
    time_s, values = _unbroken(pressure)
    # Whole hertz: the estimate's last digits must not move a filter's width.
    rate_hz = float(round(rate_hz))
    found = _measure(time_s, values, _upstrokes(time_s, values, rate_hz), rate_hz)
    return pl.DataFrame(
        {
            "time_s": found[:, 0],
            "dia_mmHg": found[:, 1],
            "sys_mmHg": found[:, 2],
            "pp_mmHg": found[:, 2] - found[:, 1],
            "status": pl.Series(_VERDICTS).gather(found[:, 3].astype(np.int64)),
        }
    )


def _unbroken(pressure: Signal) -> tuple[np.ndarray, np.ndarray]:
    """Without NaN, so that every gap is a jump in time; read-only, so one compiled version."""
    present = np.isfinite(pressure.values)
    keep = slice(None) if present.all() else present
    arrays = [
        np.ascontiguousarray(a[keep], dtype=float).view()
        for a in (pressure.time_s, pressure.values)
    ]
    for array in arrays:
        array.flags.writeable = False
    return arrays[0], arrays[1]


def off_line_stretches(pressure: Signal) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The start and end times of flushes and of zeroings, whether or not beats show in them."""
    time_s, values = _unbroken(pressure)
    stretches = {}
    for status, inside in ((FLUSH, values > _FLUSH_MMHG), (ZEROED, values < _ZERO_MMHG)):
        edges = np.flatnonzero(np.diff(inside, prepend=False, append=False))
        start_s, end_s = time_s[edges[::2]], time_s[edges[1::2] - 1]
        lasting = end_s - start_s >= 0.1
        stretches[status] = start_s[lasting], end_s[lasting] + _SETTLING_S
    return stretches


@njit(cache=True, nogil=True, inline="always")
def _level(values: np.ndarray, index: int, half_width: int) -> float:
    first, last = max(index - half_width, 0), min(index + half_width + 1, len(values))
    total = 0.0
    for i in range(first, last):
        total += values[i]
    return total / (last - first)


@njit(cache=True, nogil=True)
def _upstrokes(time_s: np.ndarray, values: np.ndarray, rate_hz: float) -> np.ndarray:
    """The middle sample of each systolic upstroke: where the pressure gains most in 100 ms."""
    reach, blur = max(1, round(0.05 * rate_hz)), int(0.01 * rate_hz)
    rise = np.zeros(len(values), np.float32)
    for i in range(reach, len(values) - reach):
        if time_s[i + reach] - time_s[i - reach] < 0.2:
            rise[i] = _level(values, i + reach, blur) - _level(values, i - reach, blur)
    refractory = round(0.2 * rate_hz)
    peaks = np.empty(len(values) // refractory + 1, np.int64)
    count = 0
    for i in range(1, len(values) - 1):
        if rise[i] > _SMALLEST_PULSE_MMHG / 2 and rise[i] > rise[i - 1] and rise[i] >= rise[i + 1]:
            highest = True
            for j in range(max(i - refractory, 0), min(i + refractory + 1, len(values))):
                if rise[j] > rise[i] or (j < i and rise[j] == rise[i]):
                    highest = False
                    break
            if highest:
                peaks[count] = i
                count += 1
    peaks = peaks[:count]
    # The usual upstroke nearby: the median of the tallest within 1.2 s, which a flush cannot move.
    tallest = np.zeros(count)
    for k in range(count):
        for j in range(max(k - 6, 0), min(k + 7, count)):
            if abs(time_s[peaks[j]] - time_s[peaks[k]]) <= 1.2:
                tallest[k] = max(tallest[k], rise[peaks[j]])
    keep = np.zeros(count, np.bool_)
    nearby = np.empty(51)
    for k in range(count):
        n = 0
        for j in range(max(k - 25, 0), min(k + 26, count)):
            if abs(time_s[peaks[j]] - time_s[peaks[k]]) <= 5.0:
                place = n
                while place > 0 and nearby[place - 1] > tallest[j]:
                    nearby[place] = nearby[place - 1]
                    place -= 1
                nearby[place] = tallest[j]
                n += 1
        keep[k] = rise[peaks[k]] >= 0.2 * nearby[n // 2]
        # A dicrotic wave comes soon after a much taller upstroke.
        for j in range(max(k - 2, 0), k):
            soon = time_s[peaks[k]] - time_s[peaks[j]] < 0.5
            if soon and rise[peaks[k]] < 0.6 * rise[peaks[j]]:
                keep[k] = False
    return peaks[keep]


@njit(cache=True, nogil=True)
def _measure(
    time_s: np.ndarray, values: np.ndarray, upstrokes: np.ndarray, rate_hz: float
) -> np.ndarray:
    """(beats, 4): the trough's time and pressure, the peak's pressure, and a verdict."""
    blur = int(0.0039 * rate_hz)  # None at monitors' 125 Hz; faster signals carry more noise.
    troughs = np.empty(len(upstrokes), np.int64)
    for k, middle in enumerate(upstrokes):
        trough = int(middle)
        for i in range(middle, max(middle - round(0.16 * rate_hz), 0) - 1, -1):
            if _level(values, i, blur) < _level(values, trough, blur):
                trough = i
        troughs[k] = trough
    beats = np.empty((len(upstrokes), 4))
    for k in range(len(troughs)):
        trough = int(troughs[k])
        end = int(troughs[k + 1]) if k + 1 < len(troughs) else len(values) - 1
        peak = trough
        for i in range(trough, min(end, trough + round(0.4 * rate_hz)) + 1):
            if _level(values, i, blur) > _level(values, peak, blur):
                peak = i
        low, high = _level(values, trough, blur), _level(values, peak, blur)
        beats[k, 0], beats[k, 1], beats[k, 2] = time_s[trough], low, high
        beats[k, 3] = _verdict(time_s, values, trough, peak, end, high - low, rate_hz)
    return beats


@njit(cache=True, nogil=True)
def _verdict(
    time_s: np.ndarray,
    values: np.ndarray,
    trough: int,
    peak: int,
    end: int,
    pulse: float,
    rate_hz: float,
) -> int:
    margin = round(0.06 * rate_hz)
    if trough == 0 or peak + margin >= len(values):
        return _GAP
    for i in range(max(trough - margin, 0), peak + margin):
        if time_s[i + 1] - time_s[i] > _BRIDGED_GAP_S + 1 / rate_hz:
            return _GAP
    if values[peak] > _FLUSH_MMHG:
        return _FLUSH
    if values[trough] < _ZERO_MMHG:
        return _ZEROED
    if pulse < _SMALLEST_PULSE_MMHG:
        return _NO_PULSE
    stride, blur = max(1, round(0.02 * rate_hz)), int(0.01 * rate_hz)
    end = min(end, trough + round(1.5 * rate_hz))
    travel, steepest, quantum = 0.0, 0.0, pulse
    for i in range(trough, end - stride + 1, stride):
        change = _level(values, i + stride, blur) - _level(values, i, blur)
        travel += abs(change)
        steepest = max(steepest, change * rate_hz / stride)
    for i in range(trough, end):
        if values[i + 1] != values[i]:
            quantum = min(quantum, abs(values[i + 1] - values[i]))
    # A clipped peak is flat, and is reached at a slope that a rounded one never has.
    first = last = peak
    while first > trough and values[first - 1] == values[peak]:
        first -= 1
    while last < end and values[last + 1] == values[peak]:
        last += 1
    flat_s = (last - first + 1) / rate_hz
    if flat_s > 0.35 and values[peak] > 180:
        return _FLUSH
    corner = values[peak] - values[max(first - stride, 0)] > max(8 * quantum, 0.03 * pulse)
    if flat_s > 0.3 or (flat_s >= 0.03 and last - first >= 2 and corner):
        return _SATURATED
    if travel > 4.5 * pulse:
        return _NOISY
    if steepest < 6.5 * pulse or pulse < 0.12 * values[trough]:
        return _DAMPED
    return 0
