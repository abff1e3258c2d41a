"""The model's terms: products of logged, centred variables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

VO2, MEASURED = "vo2_ml_kg_min", "measured_ml_kg_min"
VENTILATOR = ("vt_l", "rr_per_min", "petco2_mmHg")
CHARACTERISTICS = {"age_y": "age", "bmi_kg_m2": "BMI", "gppaq": "GPPAQ", "sofa": "SOFA"}

# The likelihood needs the intercept first, tidal volume second, and characteristics last.
TERMS: dict[str, tuple[str, ...]] = {
    "intercept": (),
    "log_vt": ("vt_l",),
    "log_rr": ("rr_per_min",),
    "log_petco2": ("petco2_mmHg",),
    "log_vt_x_rr": ("vt_l", "rr_per_min"),
    "log_vt_x_petco2": ("vt_l", "petco2_mmHg"),
    "log_age": ("age_y",),
    "log_bmi": ("bmi_kg_m2",),
    "log_age_x_bmi": ("age_y", "bmi_kg_m2"),
    "gppaq": ("gppaq",),
    "log_sofa": ("sofa",),
}
# In the likelihood's order.
HYPERPARAMETERS = ("sd_noise", "sd_ou", "phi_per_s", "sd_session", "sd_slope", "sd_patient")
LABELS = {
    "intercept": "Intercept (log mL/kg/min)",
    "log_vt": "Tidal volume",
    "log_rr": "Respiratory rate",
    "log_petco2": "PetCO2",
    "log_vt_x_rr": "Tidal volume × rate",
    "log_vt_x_petco2": "Tidal volume × PetCO2",
    "log_age": "Age",
    "log_bmi": "BMI",
    "log_age_x_bmi": "Age × BMI",
    "gppaq": "GPPAQ, per category",
    "log_sofa": "SOFA + 1",
    "sd_noise": "SD from breath to breath",
    "sd_ou": "SD of drift in a session",
    "phi_per_s": "Decay of drift, φ (1/s)",
    "sd_session": "SD between sessions",
    "sd_slope": "SD of tidal-volume slope",
    "sd_patient": "SD between patients",
}


def terms_of(variables: Sequence[str]) -> list[str]:
    return [term for term, factors in TERMS.items() if set(factors) <= set(variables)]


def is_characteristic(term: str) -> bool:
    return any(factor in CHARACTERISTICS for factor in TERMS[term])


def transformed(name: str, values: Any) -> np.ndarray:
    """A variable on the model's scale. SOFA can be 0, and GPPAQ is a rank."""
    values = np.asarray(values, dtype=float)
    return values if name == "gppaq" else np.log(values + (name == "sofa"))


def design(terms: Sequence[str], values: Any, centres: Mapping[str, float]) -> np.ndarray:
    """The terms' columns, (n, p), from a frame or a mapping of arrays. Missing values give NaN."""
    centred = {
        name: transformed(name, values[name]) - centre
        for name, centre in centres.items()
        if name != VO2
    }
    matrix = np.ones((len(centred["vt_l"]), len(terms)))
    for position, term in enumerate(terms):
        for factor in TERMS[term]:
            matrix[:, position] *= centred[factor]
    return matrix


def recentring(terms: Sequence[str], shifts: Mapping[str, float]) -> np.ndarray:
    """B such that [X y] · B is [X y] with each variable's centre raised by its shift.

    (a − α)(b − β) = ab − β a − α b + α β
    """
    factors = [*(TERMS[term] for term in terms), (VO2,)]
    basis = np.zeros((len(factors), len(factors)))
    for column, product in enumerate(factors):
        for row, part in enumerate(factors):
            if set(part) <= set(product):
                basis[row, column] = np.prod([-shifts[f] for f in product if f not in part])
    return basis
