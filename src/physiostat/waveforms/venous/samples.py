"""One section's samples, each placed in its heartbeat and its breath, and screened."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from physiostat.errors import InputError
from physiostat.io.provenance import Provenance
from physiostat.waveforms.venous.inputs import Inputs
from physiostat.waveforms.venous.pacing import FROM_PRESSURE, steady_breaths

P_WAVE_LEAD_S = 0.15
LOWEST_RATE_HZ = 40.0
FEWEST_BEATS, FEWEST_BREATHS = 12, 3
_LONGEST_BEAT_S = 3.0


@dataclass(frozen=True)
class Samples:
    """frame: `time_s, cvp_mmHg, cardiac_s, resp_pos, beat, beat_s, breath, breath_s`."""

    frame: pl.DataFrame
    rate_hz: float
    breath_source: str
    provenance: Provenance

    def __getitem__(self, name: str) -> np.ndarray:
        return self.frame[name].to_numpy()

    @property
    def knows_inspiration(self) -> bool:
        return self.breath_source != FROM_PRESSURE

    @property
    def starts(self) -> np.ndarray:
        """True where a sample comes after a gap."""
        return np.diff(self["time_s"], prepend=-np.inf) > 1.75 / self.rate_hz

    def lengths_s(self, cycle: str) -> np.ndarray:
        """The length of each `beat` or `breath`."""
        return self.frame.unique(cycle, maintain_order=True)[f"{cycle}_s"].to_numpy()

    def without(self, reason: str, unfit: pl.Expr | np.ndarray) -> "Samples":
        frame = self.frame.filter(~unfit)
        provenance = self.provenance.leaving_out(reason, self.frame.height - frame.height)
        beats = frame["beat"].n_unique()
        breaths = frame.select((1 / pl.col("breath_s")).fill_nan(0).sum()).item() / self.rate_hz
        if frame.is_empty() or beats < FEWEST_BEATS:
            raise InputError(_too_few(f"{beats} usable beats", FEWEST_BEATS, provenance))
        if frame["breath_s"].is_not_nan().all() and breaths < FEWEST_BREATHS - 0.01:
            raise InputError(_too_few(f"{breaths:.1f} usable breaths", FEWEST_BREATHS, provenance))
        return replace(self, frame=frame, provenance=provenance)


def _too_few(found: str, least: int, provenance: Provenance) -> str:
    counts = "; ".join(f"{reason} ({count:,})" for reason, count in provenance.left_out.items())
    cause = f"Samples left out: {counts}. " if counts else ""
    return (
        f"The section has {found}; it needs at least {least}. {cause}"
        "Choose a longer section, and check that all files are on one clock, in seconds."
    )


def place_samples(inputs: Inputs, span_s: tuple[float, float], rr_per_min: float | None) -> Samples:
    pressure = inputs.pressure.between(*span_s)
    time_s = pressure.time_s
    if np.nanmin(pressure.values) == np.nanmax(pressure.values):
        raise InputError("The pressure has the same value throughout the section.")
    if not LOWEST_RATE_HZ <= pressure.rate_hz <= 20_000:
        raise InputError(
            f"The pressure has {pressure.rate_hz:.3g} samples a second; it needs at least "
            f"{LOWEST_RATE_HZ:g}. If its times are not in seconds, give their unit: "
            "--column time_s=HEADER:UNIT."
        )
    onset_s = inputs.heartbeats.qrs_s - P_WAVE_LEAD_S
    inside_s = onset_s[(onset_s > time_s[0] - _LONGEST_BEAT_S) & (onset_s < time_s[-1])]
    if len(inside_s) < FEWEST_BEATS:
        raise InputError(_too_few(f"{len(inside_s)} heartbeats", FEWEST_BEATS, Provenance()))
    usual_s = float(np.median(np.diff(inside_s)))
    breaths = inputs.breaths or steady_breaths(pressure, usual_s, rr_per_min)
    edges_s = np.concatenate([[np.nan], onset_s, [onset_s[-1] + usual_s, np.nan]])
    beat = np.searchsorted(edges_s[1:-1], time_s, "right")
    position, breath_s = breaths.locate(time_s)
    frame = pl.DataFrame(
        {
            "time_s": time_s,
            "cvp_mmHg": pressure.values,
            # Knots follow the distinct values, which rounding error must not multiply.
            "cardiac_s": (time_s - edges_s[beat]).round(6),
            "resp_pos": position.round(8),
            "beat": beat,
            "beat_s": edges_s[beat + 1] - edges_s[beat],
            "breath": np.searchsorted(breaths.start_s, time_s, "right"),
            "breath_s": breath_s,
        }
    )
    return (
        Samples(frame, pressure.rate_hz, breaths.source, Provenance())
        .without("no pressure value", pl.col("cvp_mmHg").is_nan())
        .without("outside any heartbeat", ~(pl.col("beat_s").fill_nan(np.inf) <= _LONGEST_BEAT_S))
        .without("outside any breath", pl.col("resp_pos").is_nan())
    )


def without_gross_artefacts(samples: Samples) -> Samples:
    """Leave out what would spoil even a first fit: missed events, flushes and flat lines."""
    for cycle in ("beat", "breath"):
        lengths = samples.frame.group_by(cycle, maintain_order=True).agg(
            length=pl.col(f"{cycle}_s").first()
        )
        long = lengths.filter(pl.col("length") > 1.75 * _usual(pl.col("length"), 11))[cycle]
        samples = samples.without(
            f"in a pause, or next to a missed {cycle}", pl.col(cycle).is_in(long.implode())
        )
    pressure, swing, level = pl.col("cvp_mmHg"), pl.col("swing"), pl.col("level")
    beats = samples.frame.group_by("beat", maintain_order=True).agg(
        swing=pressure.max() - pressure.min(),
        level=pressure.mean(),
        whole=pl.len() > 0.5 * pl.col("beat_s").first() * samples.rate_hz,
    )
    departure = (level - _usual(level, 121)).abs()
    odd = (
        (swing > 4 * swing.median() + 2)
        | (pl.col("whole") & (swing <= 0.15 * swing.median()))
        | (departure > 8 * departure.median() + 3)
    )
    unfit = beats.filter(odd | odd.shift(1, fill_value=False) | odd.shift(-1, fill_value=False))
    reason = "in or next to a flush, a flat line or a jump"
    return samples.without(reason, pl.col("beat").is_in(unfit["beat"].implode()))


def without_odd_beats(samples: Samples, residual_mmHg: np.ndarray) -> Samples:
    """Leave out beats that a first fit misses by far more than the rest: ectopics and coughs."""
    miss = pl.col("miss")
    beats = (
        pl.DataFrame({"beat": samples["beat"], "miss": residual_mmHg**2})
        .group_by("beat")
        .agg(miss.mean().sqrt())
    )
    odd = beats.filter((miss > 4 * miss.median()) & (miss > 0.5))["beat"]
    return samples.without("in a beat unlike the others", pl.col("beat").is_in(odd.implode()))


def _usual(values: pl.Expr, count: int) -> pl.Expr:
    return values.rolling_median(count, center=True, min_samples=1)
