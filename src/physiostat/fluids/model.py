"""A fitted ventilator model, as it is saved and opened."""

from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from physiostat.fluids.ventilator_data import Terms
from physiostat.io.models import ModelSource, SavedModel, resolve_model
from physiostat.io.provenance import Provenance

KIND, VERSION = "fluids-ventilator", 1
_ARRAYS = ("log_mean", "log_scale", "patient_sd")


@dataclass(frozen=True)
class Setting:
    method: str
    vt_ml_per_kg: float
    rr_per_min: float

    def __str__(self) -> str:
        return f"VT {self.vt_ml_per_kg:g} mL/kg, {self.rr_per_min:g}/min ({self.method})"


@dataclass(frozen=True, eq=False)
class VentilatorModel:
    """Draws of the posterior. It holds no patient's value, effect or identifier.

    settings: those that the study measured.
    log_mean, log_scale: β and γ, as draws × `terms.names`.
    patient_sd: τ, the SD of log PPV between patients.
    """

    terms: Terms
    settings: tuple[Setting, ...]
    log_mean: np.ndarray
    log_scale: np.ndarray
    patient_sd: np.ndarray
    simulated: bool = False
    path: Path | None = None

    def saved(self) -> SavedModel:
        described = vars(self.terms) | {"settings": [astuple(one) for one in self.settings]}
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        return SavedModel(KIND, VERSION, described, arrays, self.simulated)

    @property
    def provenance(self) -> Provenance:
        return Provenance(inputs=(self.path,) if self.path else (), simulated=self.simulated)


def open_model(model: ModelSource) -> VentilatorModel:
    """From a saved model's folder, the results folder that holds it, or a fit."""
    return resolve_model(model, VentilatorModel, KIND, VERSION, _restore)


def _restore(saved: SavedModel) -> VentilatorModel:
    fields = saved.fields
    names = tuple((method, term) for method, term in fields["names"])
    return VentilatorModel(
        Terms(names, fields["reference_vt"], fields["reference_rr"]),
        tuple(Setting(*setting) for setting in fields["settings"]),
        **saved.arrays,
        simulated=saved.simulated,
        path=saved.path,
    )
