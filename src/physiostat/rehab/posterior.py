"""The posterior of the VO2 model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from physiostat.errors import InputError
from physiostat.rehab import terms as model_terms
from physiostat.rehab.breaths import run_starts, smoothed
from physiostat.rehab.model import Vo2Model
from physiostat.rehab.terms import CHARACTERISTICS, HYPERPARAMETERS, VENTILATOR, VO2
from physiostat.stats import hyper
from physiostat.stats.estimate import Estimate
from physiostat.stats.nested import Conditionals, Fold, NestedData, NestedLikelihood

COEFFICIENT_VARIANCE = 10.0
# Penalised-complexity priors: each SD, and √φ, is exponential with a 1% chance of passing 1.
PRIOR_RATE = -np.log(0.01)
_EFFECTIVE_POINTS = 2500
_SCALE_LIMITS = (1e-5, 20.0)
# A saved model's ranges are rounded outwards to these steps, or to whole numbers.
_RANGE_STEPS = {"vt_l": 0.01, "age_y": 5}
_ROOT_PHI = HYPERPARAMETERS.index("phi_per_s")


@dataclass(frozen=True)
class Posterior:
    """A mixture: at each weighted setting of the scales, β is N(mean, root · root')."""

    terms: list[str]
    centres: dict[str, float]
    scales: hyper.WeightedPoints
    means: np.ndarray
    roots: np.ndarray

    @classmethod
    def of(
        cls,
        terms: list[str],
        centres: dict[str, float],
        scales: hyper.WeightedPoints,
        solved: Sequence[Conditionals],
    ) -> "Posterior":
        """`solved` holds the solutions at `scales`, in order."""
        means, roots = map(np.vstack, zip(*(part.coefficients() for part in solved), strict=True))
        used = scales.weights > 1e-12
        scales = hyper.WeightedPoints(scales.points[used], scales.weights[used])
        return cls(terms, centres, scales, means[used], roots[used])

    @property
    def names(self) -> list[str]:
        return [*self.terms, *HYPERPARAMETERS[: self.scales.points.shape[1]]]

    def as_parameters(self, scales: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Columns in the order of `names`: the intercept uncentred, and φ in place of √φ."""
        values = np.hstack([coefficients, scales])
        values[:, 0] += self.centres[VO2]
        values[:, len(self.terms) + _ROOT_PHI] **= 2
        return values

    @cached_property
    def marginals(self) -> dict[str, Estimate]:
        count, weights = len(self.terms), self.scales.weights
        values = self.as_parameters(self.scales.points, self.means)
        sds = np.linalg.norm(self.roots, axis=2)
        estimates = hyper.mixture_marginals(weights, values[:, :count], sds)
        points = hyper.WeightedPoints(values, weights)
        estimates += [points.marginal(axis) for axis in range(count, values.shape[1])]
        return dict(zip(self.names, estimates, strict=True))

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of the parameters."""
        count, weights = len(self.terms), self.scales.weights
        values = self.as_parameters(self.scales.points, self.means)
        mean, covariance = hyper.WeightedPoints(values, weights).moments()
        weighted = self.roots * weights[:, None, None]
        covariance[:count, :count] += np.tensordot(weighted, self.roots, ([0, 2], [0, 2]))
        return mean, covariance

    def model_fields(self) -> dict[str, Any]:
        """The part of a `Vo2Model` that the posterior decides."""
        (mean, covariance), count = self.moments(), len(self.terms)
        # Mean variances, so that a forecast has the variance of the posterior predictive.
        squares = (self.scales.weights @ self.scales.points**2).tolist()
        variances = dict.fromkeys(HYPERPARAMETERS, 0.0) | dict(
            zip(HYPERPARAMETERS, squares, strict=False)
        )
        return {
            "centres": {name: centre for name, centre in self.centres.items() if name != VO2},
            "coefficients": mean[:count],
            "covariance": covariance[:count, :count],
            "phi_per_s": variances.pop("phi_per_s"),
            "variances": {name.removeprefix("sd_"): value for name, value in variances.items()},
        }

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Joint draws of the scales and of β."""
        chosen = rng.choice(len(self.means), count, p=self.scales.weights)
        noise = rng.standard_normal((count, len(self.terms), 1))
        return self.scales.points[chosen], self.means[chosen] + (self.roots[chosen] @ noise)[..., 0]


def log_prior(scales: np.ndarray) -> np.ndarray:
    """Of the square roots of the scales, up to a constant."""
    return hyper.root_jacobian(scales) - PRIOR_RATE * scales.sum(axis=1)


def scale_density(
    likelihood: NestedLikelihood, fold: Fold | None = None, solved: list[Conditionals] | None = None
) -> hyper.LogDensity:
    """The hyperparameters' posterior. What it solves on the way is added to `solved`."""

    def log_posterior(scales: np.ndarray) -> np.ndarray:
        values = np.full(len(scales), -np.inf)
        inside = ((scales > _SCALE_LIMITS[0]) & (scales < _SCALE_LIMITS[1])).all(axis=1)
        try:
            conditionals = likelihood.solve(scales[inside], fold)
        except np.linalg.LinAlgError:
            raise _degenerate() from None
        values[inside] = conditionals.log_likelihood
        if solved is not None:
            solved.append(conditionals)
        return values + log_prior(scales)

    return log_posterior


def integrate_scales(
    likelihood: NestedLikelihood, mode: hyper.Mode, fold: Fold | None = None
) -> tuple[hyper.WeightedPoints, list[Conditionals]]:
    if not mode.converged and mode.point[0] < 10 * _SCALE_LIMITS[0]:
        raise _degenerate()
    solved: list[Conditionals] = []
    scales = hyper.integrate(scale_density(likelihood, fold, solved), mode, _EFFECTIVE_POINTS)
    if scales.effective_size < 10:
        raise InputError(
            "These breaths do not settle the model's variances. Check for repeated or "
            "interpolated rows, or add sessions."
        )
    return scales, solved


class Training:
    """Screened breaths, ready to fit. Finds the mode, from which every posterior starts."""

    def __init__(
        self, breaths: pl.DataFrame, *, smooth: int, petco2: bool, published: bool
    ) -> None:
        measured = [name for name in (*VENTILATOR, VO2) if petco2 or name != "petco2_mmHg"]
        self.screened, self.smooth = breaths, smooth
        self.frame = smoothed(breaths, measured, smooth)
        starts = run_starts(self.frame["series"].to_numpy())
        self.sessions = self.frame[starts[:-1]]
        self.absent = _absent_characteristics(self.sessions)
        variables = [*measured, *(name for name in CHARACTERISTICS if name not in self.absent)]
        self.terms = model_terms.terms_of(variables)
        group_starts = run_starts(self.sessions["group"].to_numpy())
        self.patients = len(group_starts) - 1
        # Each variable's sum over each patient's breaths, on the model's scale.
        self.sums = {
            name: np.add.reduceat(
                model_terms.transformed(name, self.frame[name]), starts[group_starts[:-1]]
            )
            for name in variables
        }
        self.centres = {name: float(s.sum() / len(breaths)) for name, s in self.sums.items()}
        varying = [term for term in self.terms if not model_terms.is_characteristic(term)]
        self.patient_terms = len(self.terms) - len(varying)
        columns = model_terms.design(varying, self.frame, {n: self.centres[n] for n in measured})
        data = NestedData(
            np.column_stack([columns, np.log(self.frame[VO2].to_numpy()) - self.centres[VO2]]),
            model_terms.design(self.terms[len(varying) :], self.sessions, self.centres),
            np.diff(self.frame["elapsed_s"].to_numpy(), prepend=0.0),
            starts,
            group_starts,
        )
        self.likelihood = NestedLikelihood(data, 1 / COEFFICIENT_VARIANCE)
        start = _starting_scales(data)[: len(HYPERPARAMETERS) - published]
        self.mode = hyper.find_mode(scale_density(self.likelihood), start, tolerance=0.01)
        self.likelihood.interpolate_around(self.mode.point)

    def posterior(self) -> Posterior:
        found = integrate_scales(self.likelihood, self.mode)
        return Posterior.of(self.terms, self.centres, *found)

    def model(self, posterior: Posterior, simulated: bool = False) -> Vo2Model:
        """What prediction needs."""
        squares = (self.likelihood.data.constants**2).mean(axis=0)
        return Vo2Model(
            terms=tuple(self.terms),
            term_squares=np.r_[np.zeros(len(self.terms) - len(squares)), squares],
            ranges={name: self._range(name) for name in self.centres if name != VO2},
            smooth=self.smooth,
            patients=self.patients,
            simulated=simulated,
            **posterior.model_fields(),
        )

    def _range(self, name: str) -> tuple[float, float]:
        """Rounded outwards, so that a saved model does not give the oldest patient's age."""
        per_unit, values = 1 / _RANGE_STEPS.get(name, 1), self.frame[name].to_numpy()
        low, high = np.floor(values.min() * per_unit), np.ceil(values.max() * per_unit)
        return float(low / per_unit), float(high / per_unit)


def _degenerate() -> InputError:
    return InputError(
        "VO2 is constant, or follows from the other columns with no noise. The model needs VO2 "
        "as measured for each breath."
    )


def _absent_characteristics(sessions: pl.DataFrame) -> dict[str, str]:
    """Those that cannot be in the model, with the reason."""
    absent = {}
    for name in CHARACTERISTICS:
        missing = sessions[name].null_count()
        if missing == len(sessions):
            absent[name] = "not in the data"
        elif missing:
            absent[name] = f"missing for {missing} of {len(sessions)} sessions"
        elif sessions[name].n_unique() == 1:
            absent[name] = "the same in every session"
    return absent


def _starting_scales(data: NestedData) -> np.ndarray:
    x, y = data.columns[:, :-1], data.columns[:, -1]
    residuals = y - x @ np.linalg.lstsq(x.T @ x, x.T @ y)[0]
    spread, jitter = residuals.std(), np.diff(residuals).std()
    if jitter < 10 * _SCALE_LIMITS[0]:
        raise _degenerate()
    return np.array([0.65 * jitter, 0.6 * spread, 0.1, 0.5 * spread, 0.08, 0.4 * spread])
