"""Forecasts for each patient from a fit to all the others."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from physiostat.rehab.breaths import run_starts
from physiostat.rehab.model import Vo2Model
from physiostat.rehab.patient import PatientFilter, Run, sessions_of
from physiostat.work import tracked

# What each forecast is told about the patient's measured VO2.
NOTHING, EARLIER, START, BOTH, CHECK = "nothing", "earlier", "start", "both", "check"


def _knowing_the_others(known: PatientFilter, sessions: Sequence[Run]) -> Iterator[PatientFilter]:
    """For each session, a filter that has seen all the others. Halving makes it n log n."""
    if len(sessions) == 1:
        yield known
        return
    first, second = sessions[: len(sessions) // 2], sessions[len(sessions) // 2 :]
    yield from _knowing_the_others(known.after(second), first)
    yield from _knowing_the_others(known.after(first), second)


def left_out_forecasts(
    frame: pl.DataFrame, models: Sequence[Vo2Model], calibrate_s: float, forecast_after_s: float
) -> dict[str, np.ndarray]:
    """The mean and SD of log VO2, (2, breaths), for each thing that a forecast may be told.

    START has the session's first `calibrate_s`, EARLIER the sessions before, and BOTH both.
    CHECK has the first `forecast_after_s` and all the patient's other sessions.
    """
    forecasts = {name: np.empty((2, len(frame))) for name in (NOTHING, EARLIER, START, BOTH, CHECK)}
    starts, row = run_starts(frame["group"].to_numpy()), 0
    for patient, model in enumerate(tracked(models, "Forecasting", len(models))):
        sessions = list(sessions_of(model, frame[starts[patient] : starts[patient + 1]]))
        stranger = familiar = PatientFilter(model)
        for session, informed in zip(
            sessions, _knowing_the_others(stranger, sessions), strict=True
        ):
            told = {
                NOTHING: (stranger, 0.0),
                EARLIER: (familiar, 0.0),
                START: (stranger, calibrate_s),
                BOTH: (familiar, calibrate_s),
                CHECK: (informed, forecast_after_s),
            }
            rows = slice(row, row := row + len(session.rows))
            for name, (known, seconds) in told.items():
                forecasts[name][:, rows] = known.forecast(session, seconds)
            if session is not sessions[-1]:
                familiar = familiar.after([session])
    return forecasts
