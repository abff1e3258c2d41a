"""QRS times from one ECG lead, of either polarity and in any unit."""

import numpy as np

from physiostat.errors import InputError
from physiostat.io.signals import Signal

LOWEST_RATE_HZ = 90.0
_REFRACTORY_S = 0.22
_T_WAVE_S = 0.4
_GAP_S = 0.05


def moving_mean(values: np.ndarray, width: float) -> np.ndarray:
    """Centred, over the odd number of samples nearest to `width`."""
    half = int(width / 2)
    sums = np.cumsum(np.pad(values - values[0], (half + 1, half), mode="edge"))
    return values[0] + (sums[2 * half + 1 :] - sums[: len(values)]) / (2 * half + 1)


def _around(values: np.ndarray, half: int) -> np.ndarray:
    """A row for each value: its neighbourhood, mirrored at the ends."""
    padded = np.pad(values, half, mode="reflect")
    return np.lib.stride_tricks.sliding_window_view(padded, 2 * half + 1)


def find_qrs(ecg: Signal) -> np.ndarray:
    """The time of each complex's main peak; none where the lead shows only noise."""
    present = np.isfinite(ecg.values)
    if present.sum() < 200:
        return np.empty(0)
    time_s, values, rate_hz = ecg.time_s[present], ecg.values[present], ecg.rate_hz
    if rate_hz < LOWEST_RATE_HZ:
        raise InputError(f"The ECG has {rate_hz:.3g} samples a second; it needs at least 100.")
    # Two short means remove mains hum; two longer ones take out P and T waves and movement.
    smooth = sharp = moving_mean(moving_mean(values, rate_hz / 50), rate_hz / 60)
    for _ in range(2):
        sharp = sharp - moving_mean(sharp, 0.06 * rate_hz)
    sharp = sharp * (moving_mean(1.0 * (np.gradient(time_s) > _GAP_S), 0.15 * rate_hz) < 1e-9)
    energy = np.sqrt(np.maximum(moving_mean(sharp**2, 0.09 * rate_hz), 0))
    energy = moving_mean(energy, 0.05 * rate_hz)
    detail = moving_mean(np.abs(values - smooth), 0.09 * rate_hz)
    peaks = _complexes(time_s, energy, detail, rate_hz)
    if len(peaks) < 3:
        return np.empty(0)
    reach = round(0.08 * rate_hz)
    upright = _is_upright(_around(smooth, reach)[peaks])
    near = _around(np.arange(len(values)), reach)[peaks]
    tops = near[np.arange(len(peaks)), (sharp[near] * (1 if upright else -1)).argmax(axis=1)]
    tops = np.unique(tops)
    return _without_intruders(time_s[tops], _around(sharp, reach)[tops])


def _is_upright(shapes: np.ndarray) -> bool:
    """One polarity for the whole lead, so that the time never jumps between R and S."""
    shapes = shapes - np.median(shapes, axis=1, keepdims=True)
    return bool(np.median(shapes.max(axis=1)) >= 0.4 * np.median(-shapes.min(axis=1)))


def _without_intruders(time_s: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Drop odd-looking peaks that split one ordinary interval in two, the oddest first."""
    template = np.median(shapes, axis=0)
    oddness = np.linalg.norm(shapes - template, axis=1) / np.linalg.norm(template)
    while len(time_s) > 4:
        usual_s = np.median(_around(np.diff(time_s), 8), axis=1)[1:]
        splits = (time_s[2:] - time_s[:-2] < 1.4 * usual_s) & (oddness[1:-1] > 0.5)
        score = np.pad(splits * oddness[1:-1], 1)
        intruder = (score > 0) & (score == _around(score, 2).max(axis=1))
        if not intruder.any():
            break
        time_s, oddness = time_s[~intruder], oddness[~intruder]
    return time_s


def _is_spike_then_complex(energy: np.ndarray, detail: np.ndarray, first: int, second: int) -> bool:
    """A pacemaker's spike is far sharper than the complex that it brings on."""
    spike = detail[first] > 1.3 * energy[first] and detail[second] < 0.8 * energy[second]
    return bool(spike and energy[second] > 0.55 * energy[first])


def _complexes(
    time_s: np.ndarray, energy: np.ndarray, detail: np.ndarray, rate_hz: float
) -> np.ndarray:
    """Peaks of `energy`, but for T waves: those that come soon, and are weaker or rounder."""
    peaks = np.flatnonzero((energy[1:-1] > energy[:-2]) & (energy[1:-1] >= energy[2:])) + 1
    second = round(rate_hz)
    seconds = energy[: len(energy) // second * second].reshape(-1, second)
    if len(seconds) < 2:
        return peaks[:0]
    # Medians over some seconds, which a burst of artefact cannot move.
    usual = np.median(_around(_around(seconds.max(axis=1), 1).max(axis=1), 6), axis=1)
    floor = np.median(_around(np.quantile(seconds, 0.15, axis=1), 3), axis=1)
    threshold = np.maximum(0.25 * usual, 3.2 * floor)
    peaks = peaks[energy[peaks] > threshold[np.minimum(peaks // second, len(seconds) - 1)]]
    kept: list[int] = []
    for peak in peaks:
        since_s = time_s[peak] - time_s[kept[-1]] if kept else np.inf
        if since_s < _T_WAVE_S and _is_spike_then_complex(energy, detail, kept[-1], peak):
            kept[-1] = peak
        elif since_s < _REFRACTORY_S:
            if energy[peak] > energy[kept[-1]]:
                kept[-1] = peak
        elif since_s > _T_WAVE_S or all(f[peak] > 0.55 * f[kept[-1]] for f in (energy, detail)):
            kept.append(peak)
    return np.array(kept, dtype=int)
