"""Oxygen transport. Dissolved oxygen is ignored throughout."""

from typing import Any

import numpy as np

HUFNER_ML_G = 1.34
HB_G_DL_PER_HCT_PCT = 1 / 3


def body_surface_m2(height_cm: Any, weight_kg: Any) -> Any:
    """Mosteller's BSA = √(cm · kg / 3600)."""
    return (height_cm * weight_kg / 3600) ** 0.5


def delivery(ci_l_min_m2: Any, hb_g_dl: Any, sao2_pct: Any, hufner_ml_g: float) -> Any:
    """DO2i = 10 · H · CI · Hb · SaO2/100, in mL/min/m²."""
    return ci_l_min_m2 * hb_g_dl * sao2_pct * (hufner_ml_g / 10)


def logit(share: Any) -> Any:
    return np.log(share / (1 - share))


def expit(value: Any) -> Any:
    return np.exp(-np.logaddexp(0, -value))


def kirklin_hyperbola(temp_c: Any) -> tuple[Any, Any]:
    """a and b of VO2i = a · CI / (b + CI), from Kirklin's equation

    1/VO2i = 0.168 · 10^(−0.0387 T) + 0.0378 · 10^(−0.0253 T) / CI
    """
    plateau = 10 ** (0.0387 * temp_c) / 0.168
    return plateau, plateau * 0.0378 * 10 ** (-0.0253 * temp_c)


def kirklin_vo2i(temp_c: Any, ci_l_min_m2: Any = np.inf) -> Any:
    """Kirklin's VO2i in mL/min/m²; at unlimited flow unless one is given."""
    plateau, half_flow = kirklin_hyperbola(temp_c)
    return plateau / (1 + half_flow / ci_l_min_m2)


KIRKLIN_Q10 = float(kirklin_vo2i(30) / kirklin_vo2i(20))
