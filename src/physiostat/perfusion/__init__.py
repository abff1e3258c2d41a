"""Oxygen delivery, extraction and demand on cardiopulmonary bypass."""

from physiostat.lazy import lazy_names

_HOMES = {
    "simulate": "simulation",
    "SimulatedCohort": "simulation",
    "example_model": "simulation",
    "fit": "fitting",
    "PerfusionFit": "fit_result",
    "GarixModel": "model",
    "open_model": "model",
    "review": "cases",
    "CaseReview": "cases",
    "whatif": "scenario",
    "WhatIf": "scenario",
    "respond": "plans",
    "flow_for_demand": "experiments",
    "fox_experiment": "experiments",
    "kirklin_vo2i": "physiology",
    "kdigo": "kidney",
    "KidneyStages": "kidney",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
