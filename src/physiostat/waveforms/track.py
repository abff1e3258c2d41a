"""One patient's beats, with all that is known of them before any window is cut."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_choice, check_range, is_published
from physiostat.io.signals import Signal
from physiostat.waveforms.beats import GAP, OK, find_beats, off_line_stretches
from physiostat.waveforms.breaths import Breaths
from physiostat.waveforms.rhythm import mark_ectopics, with_intervals

SINUS, AF = "sinus", "af"
FROM_TABLE, FROM_PRESSURE = "the table", "the pressure"


@dataclass(frozen=True)
class Settings:
    """`window_s` is None for one window over everything."""

    window_s: float | None = 30.0
    step_s: float = 10.0
    rr_per_min: float | None = None
    model: str = "auto"
    preset: str = "default"
    seed: int = 0

    def __post_init__(self) -> None:
        if isinstance(self.window_s, str):
            raise InputError(f"window is {self.window_s!r}; it must be seconds or 'all'.")
        if self.window_s is not None:
            check_range("window", self.window_s, 10, 3600)
        check_range("step", self.step_s, 0.5, 86_400)
        if self.rr_per_min is not None:
            check_range("rr", self.rr_per_min, 4, 100)
        check_choice("model", self.model, ("auto", SINUS, AF))
        is_published(self.preset)

    @property
    def published(self) -> bool:
        return is_published(self.preset)


@dataclass(frozen=True)
class Track:
    """Beats, and the pressure that they came from unless they were given as a table.

    beats: `time_s, pp_mmHg, status, rhythm, rr0_s, rr1_s`, and `resp_pos` if breaths are known.
    breaths_are_a_guess: nobody chose the respiratory channel, so a window in which it fails
        falls back on the pressure.
    """

    beats: pl.DataFrame
    breaths_from: str
    pressure: Signal | None = None
    breaths_are_a_guess: bool = False

    @cached_property
    def numbers(self) -> dict[str, np.ndarray]:
        return {c.name: c.to_numpy(writable=True) for c in self.beats if c.dtype.is_float()}

    @cached_property
    def labels(self) -> dict[str, np.ndarray]:
        return {name: self.beats[name].to_numpy().astype(str) for name in ("status", "rhythm")}

    @cached_property
    def stretch_edges(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        return {} if self.pressure is None else off_line_stretches(self.pressure)

    @property
    def extent_s(self) -> tuple[float, float]:
        """From the first sample or beat to just after the last."""
        if self.pressure is None:
            return self.beats["time_s"][0], self.beats["time_s"][-1] + 1e-6
        time_s = self.pressure.time_s
        return float(time_s[0]), float(time_s[-1] + 1 / round(self.pressure.rate_hz))


def track_of_pressure(
    pressure: Signal, breaths: Breaths | None, settings: Settings, guessed: bool = False
) -> Track:
    beats = mark_ectopics(with_intervals(find_beats(pressure)), settings.published)
    return Track(*_with_positions(beats, breaths, settings), pressure, guessed)


def track_of_beats(beats: pl.DataFrame, breaths: Breaths | None, settings: Settings) -> Track:
    """The user's beats are all used: none is screened."""
    beats = with_intervals(beats.with_columns(status=pl.lit(OK), rhythm=pl.lit(OK)))
    beats = beats.with_columns(
        status=pl.when(pl.col("pp_mmHg").is_null()).then(pl.lit(GAP)).otherwise("status")
    )
    return Track(*_with_positions(beats, breaths, settings))


def _with_positions(
    beats: pl.DataFrame, breaths: Breaths | None, settings: Settings
) -> tuple[pl.DataFrame, str]:
    if settings.rr_per_min is not None:
        breath_s = 60 / settings.rr_per_min
        position = pl.col("time_s") / breath_s % 1
        return beats.with_columns(resp_pos=position, breath_s=breath_s), "the given rate"
    if breaths is not None:
        positions, lengths_s = map(pl.Series, breaths.locate(beats["time_s"].to_numpy()))
        return beats.with_columns(resp_pos=positions, breath_s=lengths_s), breaths.source
    return beats, FROM_TABLE if "resp_pos" in beats else FROM_PRESSURE
