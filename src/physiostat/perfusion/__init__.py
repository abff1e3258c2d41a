"""Oxygen delivery, extraction and demand on cardiopulmonary bypass."""

from physiostat.lazy import lazy_names

_HOMES = {
    "simulate": "simulation",
    "SimulationResult": "simulation",
    "example_model": "simulation",
    "fit": "fitting",
    "FitResult": "fit_result",
    "GarixModel": "model",
    "open_model": "model",
    "review": "cases",
    "ReviewResult": "cases",
    "whatif": "scenario",
    "WhatIfResult": "scenario",
    "respond": "plans",
    "flow_for_demand": "experiments",
    "fox_experiment": "experiments",
    "kirklin_vo2i": "physiology",
    "kdigo": "kidney",
    "KdigoResult": "kidney",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
