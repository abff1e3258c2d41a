"""The synthetic rows that a saved model keeps, so that explaining a risk needs no patient."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from physiostat.errors import check_choice, check_range

if TYPE_CHECKING:
    from physiostat.risk.dataset import Dataset
    from physiostat.risk.privacy.budget import Secret

METHODS = {"marginals": "noised marginals", "ctgan": "DP-CTGAN"}
ROWS = 128
_GAN_MARGINALS_SHARE = 0.4
_LEVELS_SHARE_OF_DELTA = 0.5


@dataclass(frozen=True)
class Privacy:
    """How a background is made, and its budget."""

    method: str = "marginals"
    epsilon: float = 3.0
    delta: float = 1e-6

    def __post_init__(self) -> None:
        check_choice("background", self.method, METHODS)
        check_range("epsilon", self.epsilon, 0.1, 10)
        check_range("delta", self.delta, 1e-9, 1e-4)


@dataclass(frozen=True, eq=False)
class Background:
    """rows: a feature matrix of synthetic patients.

    unit: what the guarantee protects: a `patient` with all their rows, or one `row`.
    """

    rows: np.ndarray
    privacy: Privacy
    unit: str

    def __str__(self) -> str:
        return (
            f"{len(self.rows)} synthetic patients from {METHODS[self.privacy.method]}, with "
            f"ε = {self.privacy.epsilon:g} and δ = {self.privacy.delta:g} for each {self.unit}"
        )


def one_row_each(patient: np.ndarray, secret: "Secret") -> np.ndarray:
    """The index of one random row of each patient, so that repeat stays weigh no more."""
    order = np.argsort(secret.uniform(len(patient)))
    return order[np.unique(patient[order], return_index=True)[1]]


def private_background(
    data: "Dataset", kept: np.ndarray, privacy: Privacy, secret: "Secret | None" = None
) -> Background:
    """Synthetic rows for the data set's features at the positions `kept`.

    secret: for tests alone. A background whose noise can be repeated is not private.
    """
    from physiostat.risk.privacy import budget, ctgan, marginals

    secret = secret or budget.Secret()
    features = [data.features[j] for j in kept]
    x = data.sample.x[np.ix_(one_row_each(data.sample.patient, secret), kept)]
    declared = {name for name, entry in data.study.features.items() if entry.levels}
    # The levels of a yes-or-no feature say nothing about anyone.
    found = {f.name for f in features if f.levels not in ((), ("0", "1"))} - declared
    epsilon, delta = privacy.epsilon, privacy.delta * (1 - _LEVELS_SHARE_OF_DELTA)
    level_delta = (privacy.delta - delta) / (1 + math.exp(epsilon))
    mu = budget.affordable_mu(epsilon, delta)
    if privacy.method == "ctgan":
        mu *= math.sqrt(_GAN_MARGINALS_SHARE)
    shapes, patients = marginals.noised_marginals(x, features, found, mu, level_delta, secret)
    if privacy.method == "ctgan":
        noise = budget.affordable_noise(ctgan.SAMPLING_RATE, ctgan.STEPS, epsilon, delta, mu)
        rows = ctgan.train_gan(x, shapes, patients, noise, secret).sample(ROWS)
    else:
        rows = marginals.independent_rows(shapes, ROWS, secret.public_generator())
    return Background(rows, privacy, "patient" if data.study.patient else "row")
