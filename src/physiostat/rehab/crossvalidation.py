"""Forecasts for each patient from a fit to all the others."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from physiostat.rehab.model import PatientFilter, Vo2Model
from physiostat.rehab.posterior import Training
from physiostat.rehab.prediction import forecast_session, learn_from
from physiostat.work import run_tasks

# What each forecast is told about the patient's measured VO2.
NOTHING, EARLIER, START, BOTH, CHECK = "nothing", "earlier", "start", "both", "check"
# Starting a worker takes as long as this many fits.
_PATIENTS_PER_TASK = 50


def _fit_without(training: Training, patients: Sequence[int]) -> list[Vo2Model]:
    return [training.model(training.posterior(without=patient)) for patient in patients]


def left_out_models(
    training: Training, jobs: int | None = None, scheduler: str | None = None
) -> list[Vo2Model]:
    """For each patient, the model fitted without them."""
    everyone = range(training.patients)
    tasks = [
        everyone[first : first + _PATIENTS_PER_TASK] for first in everyone[::_PATIENTS_PER_TASK]
    ]
    fit_task = partial(_fit_without, training)
    done = run_tasks(fit_task, tasks, label="Leaving patients out", jobs=jobs, scheduler=scheduler)
    return [model for models in done for model in models]


def left_out_forecasts(
    frame: pl.DataFrame, models: Sequence[Vo2Model], calibrate_s: float, forecast_after_s: float
) -> dict[str, np.ndarray]:
    """The mean and SD of log VO2, (2, breaths), for each thing that a forecast may be told.

    START has the session's first `calibrate_s`, EARLIER the sessions before, and BOTH both.
    CHECK has the first `forecast_after_s` and all the patient's other sessions.
    """
    parts: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
    for model, patient in zip(models, frame.partition_by("group"), strict=True):
        sessions = patient.partition_by("series")
        stranger = familiar = PatientFilter(model)
        for number, session in enumerate(sessions):
            told = {
                NOTHING: (stranger, 0.0),
                EARLIER: (familiar, 0.0),
                START: (stranger, calibrate_s),
                BOTH: (familiar, calibrate_s),
                CHECK: (learn_from(familiar, sessions[number + 1 :]), forecast_after_s),
            }
            for name, (known, seconds) in told.items():
                parts.setdefault(name, []).append(forecast_session(known, session, seconds))
            familiar = learn_from(familiar, [session])
    return {name: np.hstack(forecasts) for name, forecasts in parts.items()}
