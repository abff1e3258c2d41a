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
    "SimulationResult": "simulation",
    "FitResult": "fitting",
    "PredictionResult": "prediction",
    "ValidationResult": "validation",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
