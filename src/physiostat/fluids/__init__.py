"""Fluid-responsiveness studies: their design, their analysis, and the physiology behind them."""

from physiostat.lazy import lazy_names

_HOMES = {
    "challenge": "mini_challenge",
    "ChallengeResult": "mini_challenge",
    "simulate": "planning",
    "SimulationResult": "planning",
    "predict": "prediction",
    "PredictionResult": "prediction",
    "agree": "comparison",
    "AgreementResult": "comparison",
    "sample_size": "power",
    "SampleSizeResult": "power",
    "ventilator": "ventilator_fit",
    "VentilatorResult": "ventilator_fit",
    "open_model": "model",
    "VentilatorModel": "model",
    "convert": "conversion",
    "ConversionResult": "conversion",
    "simulate_ventilator": "ventilator_simulation",
    "VentilatorSimulationResult": "ventilator_simulation",
    "venous_return": "circulation",
    "VenousReturnResult": "circulation",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
