"""Statistical modelling for critical care. Research software, not a medical device."""

from physiostat.lazy import lazy_names

__version__ = "0.2.0"

_HOMES = {
    "waveforms": "",
    "fluids": "",
    "rehab": "",
    "perfusion": "",
    "risk": "",
    "stats": "",
    "gam": "",
    "InputError": "errors",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
