"""Multi-site clinical risk models: cohort, development, validation, explanation and use."""

from physiostat.lazy import lazy_names

_HOMES = {
    "cohort": "cohorts.building",
    "develop": "development",
    "predict": "prediction",
    "simulate": "simulation",
    "CohortResult": "cohorts.result",
    "DevelopmentResult": "developed",
    "PredictionResult": "prediction",
    "SimulationResult": "simulation",
    "shap_values": "explanation",
    "open_model": "model",
    "RiskModel": "model",
    "Feature": "columns",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
