"""A fitted VO2 model, as it is saved."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from physiostat.io.models import ModelSource, SavedModel, resolve_model
from physiostat.io.provenance import Provenance
from physiostat.rehab.terms import VENTILATOR

KIND, VERSION = "rehab", 1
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
