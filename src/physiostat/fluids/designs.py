"""The three ways to score a mini-fluid challenge, and what measurement error does to each."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from physiostat.stats.estimate import Estimate

Volumes = Mapping[str, np.ndarray]
_SIMULATED_PATIENTS = 1_000_000


@dataclass(frozen=True)
class Design:
    """The outcome is the change from `start` to `sv_full`.

    error_sign: how the error that it shares with the mini-response correlates the two.
    """

    name: str
    title: str
    start: str
    error_sign: int
    verdict: str

    def outcome_pct(self, volumes: Volumes) -> np.ndarray:
        return change_pct(volumes[self.start], volumes["sv_full"])


# The least misleading comes first.
DESIGNS = (
    Design("independent", "Independent remainder", "sv_baseline2", 0, "unbiased"),
    Design("remainder", "Remainder", "sv_mini", -1, "biased downwards"),
    Design("coupled", "Full response", "sv_baseline", 1, "biased upwards"),
)


def designs_for(volumes: Volumes) -> list[Design]:
    return [design for design in DESIGNS if design.start in volumes]


def change_pct(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    # Rounded, so that 60 to 69 mL is 15% and not just under or over it.
    return (100 * (after - before) / before).round(9)


def mini_response_pct(volumes: Volumes) -> np.ndarray:
    return change_pct(volumes["sv_baseline"], volumes["sv_mini"])


def error_from_repeats(first: np.ndarray, second: np.ndarray) -> float:
    """The SD of one log measurement, from two of the same state."""
    return float(np.log(second / first).std(ddof=1) / math.sqrt(2))


def largest_error(volumes: Volumes) -> float:
    """The largest SD of one log measurement that three measurements a patient allow.

    Two orthonormal contrasts of the three have covariance Σ_true + σ² I, so σ² is at most the
    smaller eigenvalue, and equals it when the true mini-response is a fixed share of the whole.
    Sampling pushes the eigenvalues apart; the gap that chance would give is taken off.
    """
    logs = np.log([volumes[name] for name in ("sv_baseline", "sv_mini", "sv_full")])
    contrasts = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])
    small, large = np.linalg.eigvalsh(np.cov(contrasts @ logs))
    half_gap_squared = ((large - small) / 2) ** 2 - 2 * small * large / (logs.shape[1] - 1)
    return math.sqrt(max(0, (small + large) / 2 - math.sqrt(max(0, half_gap_squared))))


def error_only_auc(
    design: Design, volumes: Volumes, responders: int, error_sd: float, rng: np.random.Generator
) -> Estimate:
    """The AUC of studies like this one in which only the shared error links test and outcome.

    The log mini-response x and log outcome y keep their observed SDs, with correlation
    ρ = ±σ² / (SD x · SD y), at most ½ in size. The interval holds 95% of such studies.
    """
    mini = np.log(volumes["sv_mini"] / volumes["sv_baseline"])
    outcome = np.log(volumes["sv_full"] / volumes[design.start])
    spread = mini.std(ddof=1) * outcome.std(ddof=1)
    rho = design.error_sign * min(0.5, error_sd**2 / spread) if spread else 0.0
    patients = mini.size
    shape = (int(np.clip(_SIMULATED_PATIENTS // patients, 100, 4000)), patients)
    outcomes = np.sort(rng.standard_normal(shape), axis=1)
    tests = rho * outcomes + math.sqrt(1 - rho**2) * rng.standard_normal(shape)
    is_responder = tests.argsort(axis=1) >= patients - responders
    wins = is_responder @ np.arange(patients) - responders * (responders - 1) / 2
    areas = wins / (responders * (patients - responders))
    return Estimate.from_draws(areas, areas.mean() if rho else 0.5)
