"""When each breath begins, and where in its breath a moment lies."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from physiostat.errors import InputError
from physiostat.io.columns import Column
from physiostat.io.provenance import Provenance
from physiostat.io.signals import TIME, Recording, Signal, read_beside
from physiostat.io.tables import Source, locate_columns, source_name
from physiostat.waveforms.columns import AIRWAY_FLOW, BREATH_CHANNELS, CO2, IMPEDANCE

SHORTEST_BREATH_S, LONGEST_BREATH_S = 0.6, 15.0
_ENVELOPE_S = 14.0
_NAMES = {"paw": "airway pressure", "flow": "airway flow", "co2": "CO2", "resp": "impedance"}


@dataclass(frozen=True)
class Breaths:
    """Rising times at which inspiration begins, and what they came from."""

    start_s: np.ndarray
    source: str
    provenance: Provenance = Provenance()

    def locate(self, time_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Position in the breath, 0 to 1, and that breath's length; NaN outside any breath."""
        edges = np.concatenate([[np.nan], self.start_s, [np.nan]])
        index = np.searchsorted(self.start_s, time_s, "right")
        length_s = edges[index + 1] - edges[index]
        length_s[length_s > LONGEST_BREATH_S] = np.nan
        return (time_s - edges[index]) / length_s, length_s


def breath_channels(chosen: Mapping[str, str]) -> list[Column]:
    """The respiratory channels to look for: only those that the user named, if any."""
    return [column for column in BREATH_CHANNELS if column.name in chosen] or list(BREATH_CHANNELS)


def breaths_in(signals: Mapping[str, Signal]) -> Breaths | None:
    """From the best respiratory channel among `signals` that shows breaths, if any is there."""
    found = None
    for name in (column.name for column in BREATH_CHANNELS if column.name in signals):
        found = Breaths(find_inspirations(signals[name], name), _NAMES[name])
        if len(found.start_s) > 2:
            break
    return found


def read_breaths(source: Source, main: Recording, columns: Mapping[str, str]) -> Breaths:
    """From a respiratory signal or a list of inspiration times, on the clock of `main`."""
    recording = read_beside(main, source, breath_channels(columns), columns)
    breaths = breaths_in(recording.signals)
    if breaths is None and recording.table is not None:
        breaths = Breaths(recording.table[TIME.name].to_numpy(), "inspiration times")
        if len(breaths.start_s) > 1 and np.median(np.diff(breaths.start_s)) < SHORTEST_BREATH_S:
            headers = ", ".join(map(repr, locate_columns(source, [TIME])[0]))
            raise InputError(
                f"{source_name(source)}: its times are too close to be breaths, and none of "
                f"{headers} is a known signal. "
                "Name one with --column paw=HEADER (or flow, co2, resp)."
            )
    if breaths is None or len(breaths.start_s) < 2:
        raise InputError(
            f"{source_name(source)}: fewer than two breaths were found. It must hold inspiration "
            "times, or a channel of airway pressure (paw), flow, co2 or impedance (resp)."
        )
    return replace(breaths, provenance=recording.provenance)


def find_inspirations(signal: Signal, channel: str) -> np.ndarray:
    """The foot of each rise through the signal's local range; for CO2, of each fall."""
    from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

    present = np.isfinite(signal.values)
    if present.sum() < 20:
        return np.empty(0)
    time_s, values = signal.time_s[present], signal.values[present]
    rate_hz = round(signal.rate_hz)
    # Impedance carries the heartbeat too.
    width = 2 * int(rate_hz * (0.25 if channel == IMPEDANCE.name else 0.02)) + 1
    values = uniform_filter1d(-values if channel == CO2.name else values, width, mode="nearest")
    span = max(3, int(_ENVELOPE_S * rate_hz))
    high, low = maximum_filter1d(values, span), minimum_filter1d(values, span)
    if channel == AIRWAY_FLOW.name:
        above, below = values > 0.3 * high, values < 0.1 * low
    else:
        above, below = values > low + 0.45 * (high - low), values < low + 0.3 * (high - low)
    decided = np.flatnonzero(above ^ below)
    turns = np.flatnonzero(np.diff(above[decided].astype(np.int8), prepend=1))
    falls, rises = decided[turns[::2]], decided[turns[1::2]]
    starts = []
    for fall, rise in zip(falls, rises, strict=False):
        first = max(fall, rise - int(1.5 * rate_hz) - 1)
        foot = first + _foot(values[first : rise + 1], channel, rate_hz)
        if time_s[rise] - time_s[max(foot - 1, 0)] < 2 * (rise - foot + 2) / signal.rate_hz:
            starts.append(time_s[foot])
    start_s = np.array(starts)
    return start_s[np.diff(start_s, prepend=-np.inf) >= SHORTEST_BREATH_S]


def _foot(rising: np.ndarray, channel: str, rate_hz: float) -> int:
    """Back from a tenth of the rise, to where the signal last stopped climbing."""
    if channel == AIRWAY_FLOW.name:
        resting = 0.0
    else:
        resting = rising.min() if channel == IMPEDANCE.name else np.quantile(rising, 0.35)
    height = rising[-1] - resting
    foot = int(np.flatnonzero(rising <= max(resting + 0.1 * height, rising.min()))[-1])
    earliest = max(foot - round(0.14 * rate_hz), 0)
    while foot > earliest and (rising[foot] - rising[foot - 1]) * rate_hz > 0.3 * height:
        foot -= 1
    return foot
