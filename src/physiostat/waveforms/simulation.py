"""A simulated monitor recording with a known pulse pressure variation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.errors import check_choice, check_range
from physiostat.io.provenance import Provenance
from physiostat.report.page import Plot, Section
from physiostat.report.theme import new_figure
from physiostat.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RHYTHMS = ("sinus", "af")
_MEAN_PP_MMHG, _DIASTOLIC_MMHG = 48.0, 62.0
_RISE_S, _TRANSIT_S = 0.13, 0.16
_LABELS = {
    "abp_mmHg": "ABP (mmHg)",
    "cvp_mmHg": "CVP (mmHg)",
    "ecg_mV": "ECG (mV)",
    "paw_cmH2O": "Airway (cmH2O)",
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SimulationResult(Result):
    """`data` is the recording; `beats` and `inspiration_s` are the truth behind it."""

    title = "A simulated monitor recording"
    data: pl.DataFrame
    beats: pl.DataFrame
    inspiration_s: np.ndarray
    truth: dict[str, Any]

    def tables(self) -> dict[str, pl.DataFrame]:
        return {"recording": self.data, "true_beats": self.beats}

    def _findings(self) -> dict[str, Any]:
        return {"truth": self.truth}

    def _headline(self) -> list[str]:
        return [f"{self.data.height:,} samples and {self.beats.height:,} beats in recording.csv"]

    def _figure(self) -> "Figure":
        shown = self.data.filter(pl.col("time_s") < 12)
        figure, axes = new_figure(len(_LABELS), height=6, sharex=True)
        for panel, (name, label) in zip(axes, _LABELS.items(), strict=True):
            panel.plot(shown["time_s"], shown[name], linewidth=1)
            panel.set_ylabel(label)
        axes[-1].set_xlabel("Time (s)")
        return figure

    def _sections(self) -> list[Section]:
        return [Section("", [*self._headline(), Plot(self._figure(), "The first seconds.")])]


def _bump(x: np.ndarray, centre: float, width: float) -> np.ndarray:
    return np.exp(-0.5 * ((x - centre) / width) ** 2)


def respiratory_effect(
    position: np.ndarray, sharpness: float = 1.0, peak: float = 0.3
) -> np.ndarray:
    """A rise in inspiration and a later dip, with mean 0 and range 1 over the breath."""

    def shape(x: np.ndarray) -> np.ndarray:
        rise = np.exp(sharpness * (np.cos(2 * np.pi * (x - peak)) - 1))
        return rise - 0.7 * np.exp(sharpness * (np.cos(2 * np.pi * (x - peak - 0.35)) - 1))

    whole = shape(np.arange(200) / 200)
    return (shape(position) - whole.mean()) / np.ptp(whole)


def simulate_beats(
    rng: np.random.Generator,
    duration_s: float,
    ppv_pct: float,
    heart_rate: float,
    rr_per_min: float,
    noise_pct: float = 1.0,
    rhythm: str = "sinus",
    sharpness: float = 1.0,
) -> pl.DataFrame:
    """`time_s, resp_pos, pp_mmHg` and the two preceding intervals; breaths begin at time 0."""
    mean_s, af = 60 / heart_rate, rhythm == "af"
    count = int(1.5 * duration_s / mean_s) + 12
    if af:
        intervals = mean_s * (0.55 + rng.gamma(4, 0.45 / 4, count))
    else:
        intervals = mean_s * (1 + 0.012 * rng.standard_normal(count))
    time_s = np.cumsum(intervals[1:]) - intervals[1] * rng.uniform(0.2, 0.8)
    position = time_s * rr_per_min / 60 % 1
    # In fibrillation a long filling time, and a short one before it, make a stronger beat.
    filling = (1 - np.exp(-1.8 * intervals[1:] / mean_s)) * (intervals[:-1] / mean_s) ** -0.2
    level = filling / filling[time_s < duration_s].mean() if af else 1.0
    drift = 0.015 * np.sin(2 * np.pi * (time_s / rng.uniform(25, 90) + rng.uniform()))
    breathing = ppv_pct / 100 * respiratory_effect(position, sharpness)
    noise = noise_pct / 100 * rng.standard_normal(len(time_s))
    return pl.DataFrame(
        {
            "time_s": time_s,
            "resp_pos": position,
            "pp_mmHg": _MEAN_PP_MMHG * (level + breathing + drift + noise),
            "rr0_s": intervals[1:],
            "rr1_s": intervals[:-1],
        }
    ).filter(pl.col("time_s") < duration_s)


def simulate(
    *,
    duration_s: float = 300.0,
    rate_hz: float = 125.0,
    ppv_pct: float = 12.0,
    heart_rate: float = 76.0,
    rr_per_min: float = 14.0,
    rhythm: str = "sinus",
    dicrotic: float = 0.12,
    artefacts: bool = False,
    seed: int = 0,
) -> SimulationResult:
    """Arterial and venous pressure, ECG and airway pressure of a ventilated patient.

    dicrotic: the height of the dicrotic wave, as a share of the pulse pressure.
    artefacts: add a flush at 35% of the recording and a zeroing at 70%.
    """
    check_range("duration_s", duration_s, 10, 3 * 86_400)
    check_range("rate_hz", rate_hz, 50, min(2000, 4e7 / duration_s))
    check_range("ppv_pct", ppv_pct, 0, 60)
    check_range("heart_rate", heart_rate, 30, 180)
    check_range("rr_per_min", rr_per_min, 5, 60)
    check_choice("rhythm", rhythm, RHYTHMS)
    rng = np.random.default_rng(seed)
    beats = simulate_beats(rng, duration_s, ppv_pct, heart_rate, rr_per_min, rhythm=rhythm)
    time_s = np.arange(int(duration_s * rate_hz)) / rate_hz
    position = time_s * rr_per_min / 60 % 1
    breath_s = 60 / rr_per_min
    inflation = np.where(
        position < 1 / 3, 0.25 + 2.25 * position, np.exp(-(position - 1 / 3) * breath_s / 0.2)
    )
    abp = _arterial(time_s, beats, dicrotic) + rng.normal(0, 0.1, len(time_s))
    if artefacts:
        abp[(time_s > 0.35 * duration_s) & (time_s < 0.35 * duration_s + 2)] = 300.0
        abp[(time_s > 0.7 * duration_s) & (time_s < 0.7 * duration_s + 8)] = 0.0
    qrs_s = beats["time_s"].to_numpy() - _TRANSIT_S
    since_p = time_s + 0.15 - qrs_s[np.maximum(np.searchsorted(qrs_s, time_s + 0.15) - 1, 0)]
    ecg = (
        _bump(since_p, 0.15, 0.012)
        + 0.2 * _bump(since_p, 0.4, 0.05)
        + 0.1 * _bump(since_p, 0.04, 0.02)
    )
    venous = (
        2.5 * _bump(since_p, 0.14, 0.05)
        - _bump(since_p, 0.34, 0.06)
        + 1.5 * _bump(since_p, 0.53, 0.07)
    )
    chest = respiratory_effect(position, 1.5)
    data = pl.DataFrame(
        {
            "time_s": time_s.round(6),
            "abp_mmHg": abp.round(2),
            "cvp_mmHg": (
                8 + venous * (1 + 0.3 * chest) + 2.5 * chest + rng.normal(0, 0.1, len(time_s))
            ).round(2),
            "ecg_mV": (ecg + rng.normal(0, 0.01, len(time_s))).round(3),
            "paw_cmH2O": (5 + 14 * inflation + rng.normal(0, 0.05, len(time_s))).round(2),
        }
    ).with_columns(simulated=True)
    return SimulationResult(
        data=data,
        beats=beats.with_columns(qrs_s=qrs_s, simulated=True),
        inspiration_s=np.arange(0, duration_s, breath_s),
        truth={
            "ppv_pct": ppv_pct,
            "heart_rate": heart_rate,
            "rr_per_min": rr_per_min,
            "rhythm": rhythm,
        },
        provenance=Provenance(simulated=True),
    )


def _arterial(time_s: np.ndarray, beats: pl.DataFrame, dicrotic: float) -> np.ndarray:
    """Each beat rises by exactly its pulse pressure, then decays to the next trough."""
    onset_s = beats["time_s"].to_numpy()
    length_s = np.diff(onset_s, append=onset_s[-1] + 2)
    trough = _DIASTOLIC_MMHG + 3 * respiratory_effect(beats["resp_pos"].to_numpy(), peak=0.2)
    index = np.maximum(np.searchsorted(onset_s, time_s, "right") - 1, 0)
    since = np.maximum(time_s - onset_s[index], 0)
    late = np.clip((since - _RISE_S) / (length_s[index] - _RISE_S), 0, 1)
    fall = np.exp(-1.2 * late) * (1 - late) * (1 + 2.2 * late * np.exp(-12 * late))
    ejection = since / np.sqrt(np.minimum(length_s[index] / 0.8, 1))  # Shorter at fast rates.
    fall += (
        dicrotic
        * (_bump(ejection, 0.42, 0.04) - _bump(ejection, 0.31, 0.03))
        * np.minimum(1, 8 * (1 - late))
    )
    shape = np.where(since < _RISE_S, np.abs(np.sin(np.pi / 2 * since / _RISE_S)) ** 1.5, fall)
    base = trough[index] + late * np.diff(trough, append=trough[-1])[index]
    return base + beats["pp_mmHg"].to_numpy()[index] * shape
