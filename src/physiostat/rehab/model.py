"""A fitted VO2 model, as it is saved, and its forecasts for one patient."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from physiostat.io.models import ModelSource, SavedModel, resolve_model
from physiostat.io.provenance import Provenance
from physiostat.rehab.terms import VENTILATOR, design
from physiostat.stats.kalman import forecast

KIND, VERSION = "rehab", 1
# Tied times come from a coarse clock. Taken as they are, they would upset a smoothed model,
# which has almost no noise to explain two values at one moment.
_SHORTEST_BREATH_S = 0.4
_ARRAYS = ("coefficients", "covariance", "term_squares")


@dataclass(frozen=True, eq=False)
class Vo2Model:
    """The posterior's moments. It holds no breath and no identifier.

    centres, ranges: each input's training mean on the model's scale, and range in its own unit.
    coefficients, covariance: of β, in the order of `terms`, for log mL/kg/min.
    term_squares: each characteristic term's mean square, for when a patient's is unknown.
    variances: posterior means, under `noise`, `ou`, `session`, `slope` and `patient`.
    smooth: the breaths in the rolling mean that the model was fitted to.
    """

    terms: tuple[str, ...]
    centres: Mapping[str, float]
    coefficients: np.ndarray
    covariance: np.ndarray
    term_squares: np.ndarray
    variances: Mapping[str, float]
    phi_per_s: float
    ranges: Mapping[str, tuple[float, float]]
    smooth: int
    patients: int
    simulated: bool = False
    path: Path | None = None

    def saved(self) -> SavedModel:
        apart = (*_ARRAYS, "simulated", "path")
        described = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in apart}
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        return SavedModel(KIND, VERSION, described, arrays, self.simulated)

    @property
    def provenance(self) -> Provenance:
        return Provenance(inputs=(self.path,) if self.path else (), simulated=self.simulated)

    @property
    def ventilator(self) -> list[str]:
        """The breath-by-breath inputs."""
        return [name for name in VENTILATOR if name in self.centres]


def open_model(model: ModelSource) -> Vo2Model:
    """From a saved model's folder, the results folder that holds it, or a fit."""
    return resolve_model(model, Vo2Model, KIND, VERSION, _restore)


def _restore(saved: SavedModel) -> Vo2Model:
    stored: dict[str, Any] = {**saved.fields, **saved.arrays}
    stored["terms"] = tuple(stored["terms"])
    return Vo2Model(**stored, simulated=saved.simulated, path=saved.path)


class PatientFilter:
    """What is known about one patient, as measured VO2 arrives.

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

    def _start_session(self, unknown_terms: np.ndarray) -> None:
        model = self.model
        effects = (model.coefficients**2 + np.diag(model.covariance)) * model.term_squares
        self._mean[-2:] = self._covariance[-2:] = self._covariance[:, -2:] = 0
        self._covariance[-2, -2] = model.variances["session"] + effects[unknown_terms].sum()
        self._covariance[-1, -1] = model.variances["ou"]

    def advance(self, values: Any, vo2_ml_kg_min: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and SD of log VO2 for the session's next breaths, each given those before it.

        values: `time_s` and the model's inputs, as a frame or a mapping of arrays.
        vo2_ml_kg_min: measurements to learn from; NaN where there is none.
        """
        model, times = self.model, np.asarray(values["time_s"])
        terms = design(model.terms, values, model.centres)
        unknown = np.isnan(terms[0])
        if self._last_s is None:
            self._start_session(unknown)
            self._last_s = times[0]
        rows = np.ones((len(terms), len(self._mean)))
        rows[:, :-4], rows[:, -3] = np.where(unknown, 0.0, terms), terms[:, 1]
        gaps_s = np.maximum(np.diff(times, prepend=self._last_s), _SHORTEST_BREATH_S)
        decays = np.exp(-model.phi_per_s * gaps_s)
        self._last_s = times[-1]
        mean, variance = forecast(
            self._mean, self._covariance, rows, np.log(vo2_ml_kg_min), decays,
            model.variances["ou"], model.variances["noise"],
        )  # fmt: skip
        return mean, np.sqrt(variance)
