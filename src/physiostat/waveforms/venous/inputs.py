"""The pressure, with the heartbeats and breaths that time it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from physiostat.errors import InputError
from physiostat.io.columns import Column
from physiostat.io.limits import check_limit
from physiostat.io.provenance import Provenance
from physiostat.io.signals import TIME, Recording, Signal, read_beside, read_channels
from physiostat.io.tables import Source, locate_columns, source_name
from physiostat.waveforms.breaths import Breaths, breath_channels, breaths_in, read_breaths
from physiostat.waveforms.columns import ABP, BREATH_CHANNELS, CVP, ECG
from physiostat.waveforms.venous.qrs import find_qrs

MAX_SAMPLES = 2_000_000
PULSE_DELAY_S = 0.15
_HEART_CHANNELS = (ECG, replace(ABP, required=False))
_SHORTEST_BEAT_S = 0.2
_MARGIN_S = 30.0


@dataclass(frozen=True)
class Heartbeats:
    qrs_s: np.ndarray
    source: str


@dataclass(frozen=True)
class Inputs:
    """`breaths` is None where nothing but the pressure itself can time them."""

    pressure: Signal
    heartbeats: Heartbeats
    breaths: Breaths | None
    provenance: Provenance


def read_inputs(
    source: Source,
    qrs: Source | None,
    resp: Source | None,
    columns: Mapping[str, str],
    spans_s: Sequence[tuple[float, float]],
    wants_breaths: bool,
) -> Inputs:
    """Heartbeats and breaths come from their own files if given, or else from `source`.

    spans_s: the sections that will be analysed; events are sought only around them.
    """
    heart = {c.name: columns[c.name] for c in _HEART_CHANNELS if c.name in columns}
    lungs = {c.name: columns[c.name] for c in BREATH_CHANNELS if c.name in columns}
    channels = [CVP]
    elsewhere: dict[str, str] = {}
    if qrs is None:
        channels += _HEART_CHANNELS
    else:
        elsewhere |= heart
    if resp is None and wants_breaths:
        channels += breath_channels(lungs)
    else:
        elsewhere |= lungs
    main = _read_main(source, channels, {k: v for k, v in columns.items() if k not in elsewhere})
    pressure, provenance = main.signals[CVP.name], main.provenance
    for span_s in spans_s:
        values = pressure.between(*span_s).values
        check_limit("samples in a section", len(values), MAX_SAMPLES, "Use --start and --end.")
        if np.isfinite(values).sum() < 100:
            whole_s = pressure.time_s
            runs = f"; it runs from {whole_s[0]:g} to {whole_s[-1]:g} s" if len(whole_s) else ""
            raise InputError(f"The pressure has fewer than 100 samples in the section{runs}.")
    span_s = min(spans_s)[0] - _MARGIN_S, max(spans_s)[1] + _MARGIN_S
    if main.table is not None:
        empty = main.table[CVP.name].null_count() - sum(
            count for reason, count in provenance.left_out.items() if CVP.name in reason
        )
        provenance = provenance.leaving_out("no pressure value", max(empty, 0))

    nearby = {name: signal.between(*span_s) for name, signal in main.signals.items()}
    if qrs is None:
        heartbeats = _heartbeats_in(nearby, source)
    else:
        heartbeats, read = _read_heartbeats(qrs, main, columns, span_s)
        provenance += read
    if heartbeats.source == "arterial pulse":
        provenance = provenance.noting(
            f"Each QRS was taken to be {1000 * PULSE_DELAY_S:.0f} ms before the foot of the "
            "arterial pulse. The true delay differs between patients, which shifts the cardiac "
            "curve along its axis, and within the breath, which adds to the interaction."
        )
    breaths = None
    if resp is not None:
        breaths = read_breaths(resp, main, columns)
        provenance += breaths.provenance
    elif (found := breaths_in(nearby)) and len(found.start_s) > 2:
        breaths = found
    return Inputs(pressure, heartbeats, breaths, provenance)


def _read_main(source: Source, channels: list[Column], columns: dict[str, str]) -> Recording:
    """The arterial pressure can be both the waveform to split and the source of heartbeats."""
    header = columns.get(CVP.name, "").partition(":")[0]
    if not header or ABP.unit_named_by(header) is None or ABP.name in columns:
        return read_channels(source, channels, columns)
    main = read_channels(source, [c for c in channels if c.name != ABP.name], columns)
    return replace(main, signals={**main.signals, ABP.name: main.signals[CVP.name]})


def _heartbeats_in(signals: Mapping[str, Signal], source: Source) -> Heartbeats:
    if ECG.name in signals and len(qrs_s := find_qrs(signals[ECG.name])) > 10:
        return Heartbeats(qrs_s, "ECG")
    if ABP.name in signals and len(signals[ABP.name].time_s) > 100:
        from physiostat.waveforms.beats import DAMPED, OK, find_beats

        beats = find_beats(signals[ABP.name])
        feet_s = beats["time_s"].filter(beats["status"].is_in([OK, DAMPED])).to_numpy()
        if len(feet_s) > 10:
            return Heartbeats(feet_s - PULSE_DELAY_S, "arterial pulse")
    raise InputError(
        f"{source_name(source)}: no heartbeats were found in the times asked for. Give --qrs a "
        "list of QRS times, an ECG or an arterial pressure, or name a channel with "
        "--column ecg=HEADER."
    )


def _read_heartbeats(
    source: Source, main: Recording, columns: Mapping[str, str], span_s: tuple[float, float]
) -> tuple[Heartbeats, Provenance]:
    recording = read_beside(main, source, _HEART_CHANNELS, columns)
    if recording.signals or recording.table is None:
        signals = {name: signal.between(*span_s) for name, signal in recording.signals.items()}
        return _heartbeats_in(signals, source), recording.provenance
    qrs_s = recording.table[TIME.name].to_numpy()
    if len(qrs_s) > 1 and np.median(np.diff(qrs_s)) < _SHORTEST_BEAT_S:
        headers = ", ".join(map(repr, locate_columns(source, [TIME])[0]))
        raise InputError(
            f"{source_name(source)}: its times are too close to be heartbeats, and none of "
            f"{headers} is a known signal. Name one with --column ecg=HEADER."
        )
    return Heartbeats(qrs_s, "QRS times"), recording.provenance
