"""The breathing rate from the arterial pressure alone.

Beats sample the breath, so the evidence has harmonics and aliases. The whole range is scanned
before any refinement, and the diastolic and mean pressures vote beside the pulse pressure.
"""

import numpy as np

from physiostat.io.signals import Signal
from physiostat.stats.cycles import Series, frequency_evidence

SLOWEST_HZ, FASTEST_HZ = 1 / 7.5, 1 / 1.45
LONGEST_WINDOW_S = 300.0
NO_BREATHING, AMBIGUOUS_RATE = "no breathing found in the pressure", "breathing rate ambiguous"
# Log Bayes factors: the best rate against no breathing, and against its nearest rival.
_LEAST_EVIDENCE, _LEAST_LEAD = 5.0, 2.0
_BASELINE_STEP_S = 0.35


def breathing_frequency(
    series: Series, diastolic: np.ndarray | None, pressure: Signal | None
) -> float | str:
    """Breaths a second, or the reason that they cannot be told."""
    duration_s = series.time_s[-1] - series.time_s[0]
    step_hz = 1 / (5 * duration_s)

    by_beat = [y for y in (series.y, diastolic) if y is not None]

    def votes(frequencies_hz: np.ndarray, harmonics: int) -> list[np.ndarray]:
        return [
            frequency_evidence(series.time_s, y, series.covariates, frequencies_hz, harmonics)
            for y in by_beat
        ]

    frequencies_hz = np.arange(SLOWEST_HZ, FASTEST_HZ, step_hz)
    scanned = votes(frequencies_hz, 2)
    if pressure is not None and not series.covariates.size:
        scanned.append(_baseline_evidence(pressure, series.time_s, frequencies_hz))
    evidence = _pooled(scanned)
    best = int(evidence.argmax())
    if evidence[best] < _LEAST_EVIDENCE or best in (0, len(evidence) - 1):
        return NO_BREATHING
    rivals = np.abs(frequencies_hz - frequencies_hz[best]) > 1 / duration_s
    if evidence[best] - evidence[rivals].max() < _LEAST_LEAD:
        return AMBIGUOUS_RATE
    fine_hz = frequencies_hz[best] + step_hz * np.linspace(-1, 1, 17)
    fine = _pooled(votes(fine_hz, 3))
    # Breathing outside the range shows inside it as a harmonic, a subharmonic or their alias.
    outside_hz = np.append(np.arange(SLOWEST_HZ / 2, SLOWEST_HZ, step_hz), 2 * fine_hz)
    if _pooled(votes(outside_hz, 3)).max() > fine.max() + _LEAST_LEAD:
        return AMBIGUOUS_RATE
    return float(fine_hz[fine.argmax()])


def _pooled(votes: list[np.ndarray]) -> np.ndarray:
    """Each signal carries the breath or not, at even odds: a silent one vetoes nothing."""
    return (np.logaddexp(votes, 0) - np.log(2)).sum(axis=0)


def _baseline_evidence(
    pressure: Signal, beat_s: np.ndarray, frequencies_hz: np.ndarray
) -> np.ndarray:
    """From the pressure averaged over one beat's length, which slides between the beats."""
    around = pressure.between(beat_s[0], beat_s[-1])
    present = np.isfinite(around.values)
    time_s, running = around.time_s[present], np.cumsum(around.values[present])
    half_s = float(np.median(np.diff(beat_s))) / 2
    centres_s = np.arange(time_s[0] + half_s, time_s[-1] - half_s, _BASELINE_STEP_S)
    level = np.interp(centres_s + half_s, time_s, running) - np.interp(
        centres_s - half_s, time_s, running
    )
    no_covariates = np.empty((len(centres_s), 0))
    evidence = frequency_evidence(centres_s, level, no_covariates, frequencies_hz, 1)
    # The averages overlap, so they count as no more than the beats do.
    return evidence * min(1.0, len(beat_s) / len(centres_s))
