"""Additive models of your own signals. docs/gam.md maps mgcv's terms to these."""

from physiostat.gam.fitting import fit
from physiostat.gam.result import GamResult
from physiostat.stats.gam.terms import (
    Adaptive,
    Cubic,
    Cyclic,
    Factor,
    Interaction,
    Linear,
    RandomIntercept,
)

__all__ = [
    "Adaptive",
    "Cubic",
    "Cyclic",
    "Factor",
    "GamResult",
    "Interaction",
    "Linear",
    "RandomIntercept",
    "fit",
]
