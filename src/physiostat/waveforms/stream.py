"""PPV as the samples arrive."""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from physiostat.errors import InputError, check_choice, check_range
from physiostat.io.signals import Signal
from physiostat.waveforms.breaths import breaths_in
from physiostat.waveforms.columns import ABP, BREATH_CHANNELS
from physiostat.waveforms.track import Settings, track_of_pressure
from physiostat.waveforms.windows import analyse_windows, nth_bounds, window_bounds, window_table

# Beats and breaths are judged on their neighbours, which lie at most this far away.
CONTEXT_S = 40.0


class PpvStream:
    """Takes chunks of samples, and gives the windows that `ppv` gives for the whole recording.

    A window comes `CONTEXT_S` after its end. Only that much on each side of it is kept.
    resp_channel: `paw`, `flow`, `co2` or `resp`, if such a signal comes with the pressure.
    """

    def __init__(
        self,
        rate_hz: float,
        *,
        resp_channel: str | None = None,
        rr_per_min: float | None = None,
        window_s: float = 30.0,
        step_s: float = 10.0,
        model: str = "auto",
        preset: str = "default",
        seed: int = 0,
    ) -> None:
        check_range("rate_hz", rate_hz, 50, 20_000)
        check_choice("resp_channel", resp_channel, [None, *(c.name for c in BREATH_CHANNELS)])
        self._settings = Settings(window_s, step_s, rr_per_min, model, preset, seed)
        self._rate_hz, self._resp_channel = rate_hz, resp_channel
        self._samples = np.empty((1 if resp_channel is None else 2, 0))
        self._dropped = 0
        self._next_window = 0

    @property
    def samples_held(self) -> int:
        return self._samples.shape[1]

    def push(self, abp_mmHg: ArrayLike, resp: ArrayLike | None = None) -> pl.DataFrame:
        """Add the next samples, NaN where missing. Returns the windows that they complete."""
        parts = [
            np.atleast_1d(np.asarray(x, dtype=float)) for x in (abp_mmHg, resp) if x is not None
        ]
        if len(parts) != len(self._samples) or any(
            part.shape != (parts[0].size,) for part in parts
        ):
            raise InputError(
                "push takes a row of pressures and, with resp_channel, an equally long resp."
            )
        chunk = np.stack(parts)
        chunk[0, (chunk[0] < ABP.plausible[0]) | (chunk[0] > ABP.plausible[1])] = np.nan
        self._samples = np.concatenate([self._samples, chunk], axis=1)
        return self._emit(self._end_s - CONTEXT_S)

    def finish(self) -> pl.DataFrame:
        """The windows that remain when the recording has ended."""
        if not self._next_window and 0 < self._end_s < (self._settings.window_s or 0):
            self._next_window = 1
            return self._analyse(window_bounds(0.0, self._end_s, self._settings))
        return self._emit(self._end_s + 1e-6)

    @property
    def _end_s(self) -> float:
        return (self._dropped + self.samples_held) / self._rate_hz

    def _emit(self, until_s: float) -> pl.DataFrame:
        bounds = []
        while (following := nth_bounds(0.0, self._next_window, self._settings))[1] <= until_s:
            bounds.append(following)
            self._next_window += 1
        table = self._analyse(bounds)
        spent = min(
            int((following[0] - CONTEXT_S) * self._rate_hz) - self._dropped, self.samples_held
        )
        if spent > 0:
            self._samples, self._dropped = self._samples[:, spent:].copy(), self._dropped + spent
        return table

    def _analyse(self, bounds: list[tuple[float, float]]) -> pl.DataFrame:
        if not bounds:
            return window_table([], self._settings)
        time_s = (self._dropped + np.arange(self.samples_held)) / self._rate_hz
        signals = (
            {self._resp_channel: Signal(time_s, self._samples[-1])} if self._resp_channel else {}
        )
        pressure = Signal(time_s, self._samples[0])
        track = track_of_pressure(pressure, breaths_in(signals), self._settings, guessed=True)
        windows = analyse_windows([(track, *pair) for pair in bounds], self._settings)
        return window_table(windows, self._settings)
