"""Pulse pressure variation and venous waveforms, by additive models."""

from physiostat.lazy import lazy_names

_HOMES = {
    "ppv": "analysis",
    "PpvResult": "ppv_result",
    "ppv_cohort": "cohort",
    "PpvCohortResult": "cohort",
    "PpvStream": "stream",
    "cvp": "venous.analysis",
    "CvpResult": "venous.result",
    "simulate": "simulation",
    "SimulationResult": "simulation",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
