"""A ventilator's steady rhythm, read from the pressure when no signal or list gives it."""

import numpy as np

from physiostat.errors import InputError
from physiostat.io.signals import Signal
from physiostat.waveforms.breaths import Breaths
from physiostat.waveforms.venous.qrs import moving_mean

FROM_PRESSURE = "pressure itself"
RATES_PER_MIN = (5.0, 60.0)
_STEP_S = 0.04
_LEAST_EXPLAINED = 0.6


def steady_breaths(pressure: Signal, beat_s: float, rr_per_min: float | None) -> Breaths:
    """Evenly spaced breaths that begin where the respiratory swing is lowest.

    A rate that is given is refined by up to 4%: over minutes, a small error smears the breath.
    """
    present = np.isfinite(pressure.values)
    time_s, values = pressure.time_s[present], pressure.values[present]
    values = np.clip(values, *np.quantile(values, [0.02, 0.98]))
    grid_s = np.arange(time_s[0], time_s[-1], _STEP_S)
    # The mean over one beat has no cardiac part.
    swing = np.interp(grid_s, time_s, moving_mean(values, beat_s * pressure.rate_hz))
    swing -= moving_mean(swing, 15 / _STEP_S)
    size = 2 ** int(np.ceil(np.log2(32 * len(swing))))
    spectrum, rates = np.fft.rfft(swing, size), 60 * np.fft.rfftfreq(size, _STEP_S)

    def strongest(low: float, high: float) -> int:
        first, last = np.searchsorted(rates, [low, high])
        return int(first + np.abs(spectrum[first : last + 1]).argmax())

    if rr_per_min is not None:
        peak = strongest(0.96 * rr_per_min, 1.04 * rr_per_min)
    else:
        peak = strongest(RATES_PER_MIN[0], min(RATES_PER_MIN[1], 0.7 * 60 / beat_s))
        half = strongest(0.49 * rates[peak], 0.51 * rates[peak])
        if rates[half] >= RATES_PER_MIN[0] and abs(spectrum[half]) > 0.5 * abs(spectrum[peak]):
            peak = half
    breath_s = 60 / rates[peak]
    twelfths = ((grid_s - grid_s[0]) / breath_s % 1 * 12).astype(int)
    means = np.bincount(twelfths, swing) / np.maximum(np.bincount(twelfths), 1)
    if not np.var(means[twelfths]) > _LEAST_EXPLAINED * np.var(swing):
        near = f" near {rr_per_min:g} a minute" if rr_per_min else ""
        raise InputError(
            f"From {time_s[0]:.0f} to {time_s[-1]:.0f} s the pressure shows no one steady "
            f"respiratory rate{near}. Give --resp inspiration times or a respiratory signal, or "
            "choose a steady section with --start and --end."
        )
    lowest_s = grid_s[0] + breath_s * (0.5 - np.angle(spectrum[peak]) / (2 * np.pi))
    count = int((time_s[-1] - time_s[0]) / breath_s) + 3
    return Breaths(lowest_s + breath_s * np.arange(-1, count), FROM_PRESSURE)
