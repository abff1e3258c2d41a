"""Forecasts for one patient, which improve as their measured VO2 arrives."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np
import polars as pl

from physiostat.rehab.breaths import run_starts
from physiostat.rehab.model import Vo2Model
from physiostat.rehab.terms import VO2, design

# Tied times come from a coarse clock. Taken as they are, they would upset a smoothed model,
# which has almost no noise to explain two values at one moment.
_SHORTEST_BREATH_S = 0.4


@dataclass(frozen=True)
class Run:
    """Consecutive breaths of one session, as the filter takes them.

    rows: (n, state), what multiplies the state. unknown: the terms that have no value.
    log_vo2: NaN where none was measured.
    """

    rows: np.ndarray
    unknown: np.ndarray
    elapsed_s: np.ndarray
    log_vo2: np.ndarray

    @classmethod
    def of(cls, model: Vo2Model, values: Mapping[str, np.ndarray]) -> "Run":
        """values: `elapsed_s`, VO2 and the model's inputs."""
        terms = design(model.terms, values, model.centres)
        unknown = np.isnan(terms[0])
        terms[:, unknown] = 0.0
        rows = np.ones((len(terms), len(model.terms) + 4))
        rows[:, :-4], rows[:, -3] = terms, terms[:, 1]
        return cls(rows, unknown, values["elapsed_s"], np.log(values[VO2]))

    def __getitem__(self, part: slice) -> "Run":
        return Run(self.rows[part], self.unknown, self.elapsed_s[part], self.log_vo2[part])


def sessions_of(model: Vo2Model, frame: pl.DataFrame) -> Iterator[Run]:
    """Each session of screened, smoothed breaths."""
    columns = {name: frame[name].to_numpy() for name in (*model.centres, VO2, "elapsed_s")}
    starts = run_starts(frame["series"].to_numpy())
    for first, last in zip(starts, starts[1:], strict=False):
        yield Run.of(model, {name: values[first:last] for name, values in columns.items()})


class PatientFilter:
    """What is known about one patient.

    The state is β, the patient's level and slope, the session's level, and its drift.
    """

    def __init__(self, model: Vo2Model) -> None:
        self.model = model
        count, variances = len(model.terms), model.variances
        self._mean = np.r_[model.coefficients, np.zeros(4)]
        self._covariance = np.diag(
            np.r_[np.zeros(count), variances["patient"], variances["slope"], 0, 0]
        )
        self._covariance[:count, :count] = model.covariance
        self._last_s: float | None = None

    def new_session(self) -> None:
        self._last_s = None

    def _gaps_s(self, run: Run) -> np.ndarray:
        """The time before each breath. A session's first breath draws its level and drift anew."""
        if self._last_s is None:
            model = self.model
            effects = (model.coefficients**2 + np.diag(model.covariance)) * model.term_squares
            self._mean[-2:] = self._covariance[-2:] = self._covariance[:, -2:] = 0
            self._covariance[-2, -2] = model.variances["session"] + effects[run.unknown].sum()
            self._covariance[-1, -1] = model.variances["ou"]
            self._last_s = run.elapsed_s[0]
        return np.maximum(np.diff(run.elapsed_s, prepend=self._last_s), _SHORTEST_BREATH_S)

    def advance(self, run: Run) -> np.ndarray:
        """Learn from these breaths. Gives log VO2's mean and SD, (2, n), from those before each."""
        # Loading compiled code takes longer than a prediction that learns nothing.
        from physiostat.stats.kalman import forecast

        model = self.model
        decays = np.exp(-model.phi_per_s * self._gaps_s(run))
        self._last_s = run.elapsed_s[-1]
        mean, variance = forecast(
            self._mean, self._covariance, run.rows, run.log_vo2, decays,
            model.variances["ou"], model.variances["noise"],
        )  # fmt: skip
        return np.array([mean, np.sqrt(variance)])

    def _look_ahead(self, run: Run) -> np.ndarray:
        """What `advance` gives where nothing is measured: the drift decays, and the rest stays."""
        rows, variances = run.rows.copy(), self.model.variances
        rows[:, -1] = kept = np.exp(-self.model.phi_per_s * self._gaps_s(run).cumsum())
        variance = np.einsum("ni,ni->n", rows @ self._covariance, rows)
        variance += (1 - kept**2) * variances["ou"] + variances["noise"]
        return np.array([rows @ self._mean, np.sqrt(variance)])

    def after(self, sessions: Sequence[Run]) -> "PatientFilter":
        """A copy that has seen these whole sessions, whose order makes no difference."""
        known = copy(self)
        known._mean, known._covariance = self._mean.copy(), self._covariance.copy()
        for session in sessions:
            known.advance(session)
            known.new_session()
        return known

    def forecast(self, session: Run, calibrate_s: float) -> np.ndarray:
        """Log VO2's mean and SD, (2, n), using what was measured in the first `calibrate_s`."""
        known, given = self.after([]), int(np.searchsorted(session.elapsed_s, calibrate_s))
        parts = [known.advance(session[:given])] if given else []
        if given < len(session.rows):
            parts.append(known._look_ahead(session[given:]))
        return np.hstack(parts)
