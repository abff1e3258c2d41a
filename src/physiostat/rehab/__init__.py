"""Oxygen uptake and exercise intensity during rehabilitation of ventilated patients."""

from physiostat.lazy import lazy_names

_HOMES = {
    "simulate": "simulation",
    "fit": "fitting",
    "predict": "prediction",
    "validate": "validation",
    "Stream": "stream",
    "open_model": "model",
    "Vo2Model": "model",
    "SimulatedCohort": "simulation",
    "Vo2Fit": "fitting",
    "Prediction": "prediction",
    "Validation": "validation",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
