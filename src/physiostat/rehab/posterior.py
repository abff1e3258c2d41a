"""The posterior of the VO2 model, for all patients or for all but one."""

from dataclasses import dataclass, replace
from functools import cached_property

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
# The points in a design, and the effective number that is enough.
FIT_POINTS = (2039, 2500)
# A left-out fit needs only means and covariances, not the tails of each marginal.
FOLD_POINTS = (509, 200)
# One design usually serves, if it is wide enough to reach the tails by itself.
_FOLD_WIDENING = 1.25
_SCALE_LIMITS = (1e-5, 20.0)
_ROOT_PHI = HYPERPARAMETERS.index("phi_per_s")


@dataclass(frozen=True)
class Posterior:
    """A mixture: at each weighted setting of the scales, β is N(mean, root · root')."""

    terms: list[str]
    centres: dict[str, float]
    scales: hyper.WeightedPoints
    means: np.ndarray
    roots: np.ndarray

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
        within = self.roots @ self.roots.transpose(0, 2, 1)
        covariance[:count, :count] += np.tensordot(weights, within, 1)
        return mean, covariance

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Joint draws of the scales and of β."""
        chosen = rng.choice(len(self.means), count, p=self.scales.weights)
        noise = rng.standard_normal((count, len(self.terms), 1))
        return self.scales.points[chosen], self.means[chosen] + (self.roots[chosen] @ noise)[..., 0]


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
        self._patient_starts = starts[group_starts]
        logged = {name: model_terms.transformed(name, self.frame[name]) for name in variables}
        self._sums = {n: np.add.reduceat(v, self._patient_starts[:-1]) for n, v in logged.items()}
        self.centres = {name: float(values.mean()) for name, values in logged.items()}
        varying = [term for term in self.terms if not model_terms.is_characteristic(term)]
        self._constants = model_terms.design(
            self.terms[len(varying) :], self.sessions, self.centres
        )
        columns = model_terms.design(varying, self.frame, {n: self.centres[n] for n in measured})
        data = NestedData(
            np.column_stack([columns, logged[VO2] - self.centres[VO2]]),
            self._constants,
            np.diff(self.frame["elapsed_s"].to_numpy(), prepend=0.0),
            starts,
            group_starts,
        )
        self.likelihood = NestedLikelihood(data, 1 / COEFFICIENT_VARIANCE)
        start = _starting_scales(data)[: len(HYPERPARAMETERS) - published]
        self.mode = hyper.find_mode(self._density(None), start, tolerance=0.01)
        self.likelihood.interpolate_around(self.mode.point)

    @property
    def patients(self) -> int:
        return len(self._patient_starts) - 1

    def _density(
        self, fold: Fold | None, solved: list[Conditionals] | None = None
    ) -> hyper.LogDensity:
        """The hyperparameters' posterior. What it solves on the way is added to `solved`."""

        def log_posterior(scales: np.ndarray) -> np.ndarray:
            values = np.full(len(scales), -np.inf)
            inside = ((scales > _SCALE_LIMITS[0]) & (scales < _SCALE_LIMITS[1])).all(axis=1)
            try:
                conditionals = self.likelihood.solve(scales[inside], fold)
            except np.linalg.LinAlgError:
                raise _degenerate() from None
            values[inside] = conditionals.log_likelihood
            if solved is not None:
                solved.append(conditionals)
            return values - PRIOR_RATE * scales.sum(axis=1)

        return hyper.on_root_scale(log_posterior)

    def posterior(self, without: int | None = None) -> Posterior:
        """Leaving a patient out also takes them out of the centres and the hyperparameters."""
        fold, centres, mode, points = None, self.centres, self.mode, FIT_POINTS
        if without is not None:
            count = len(self.frame) - np.diff(self._patient_starts)[without]
            centres = {n: float(np.delete(s, without).sum() / count) for n, s in self._sums.items()}
            shifts = {name: centres[name] - self.centres[name] for name in centres}
            fold, points = Fold(without, model_terms.recentring(self.terms, shifts)), FOLD_POINTS
            mode = hyper.find_mode(self._density(fold), mode.point, tolerance=0.01)
            mode = replace(mode, log_covariance=mode.log_covariance * _FOLD_WIDENING**2)
        if not mode.converged and mode.point[0] < 10 * _SCALE_LIMITS[0]:
            raise _degenerate()
        solved: list[Conditionals] = []
        scales = hyper.integrate(self._density(fold, solved), mode, *points)
        if scales.effective_size < 10:
            raise InputError(
                "These breaths do not settle the model's variances. Check for repeated or "
                "interpolated rows, or add sessions."
            )
        means, roots = map(np.vstack, zip(*(part.coefficients() for part in solved), strict=True))
        used = scales.weights > 1e-12
        scales = hyper.WeightedPoints(scales.points[used], scales.weights[used])
        return Posterior(self.terms, centres, scales, means[used], roots[used])

    def model(self, posterior: Posterior, simulated: bool = False) -> Vo2Model:
        """What prediction needs. Its ranges and counts describe all the breaths."""
        mean, covariance = posterior.moments()
        count = len(self.terms)
        # Mean variances, so that a forecast has the variance of the posterior predictive.
        squares = (posterior.scales.weights @ posterior.scales.points**2).tolist()
        variances = dict.fromkeys(HYPERPARAMETERS, 0.0) | dict(
            zip(HYPERPARAMETERS, squares, strict=False)
        )
        phi_per_s = variances.pop("phi_per_s")
        return Vo2Model(
            terms=tuple(self.terms),
            centres={name: centre for name, centre in posterior.centres.items() if name != VO2},
            coefficients=mean[:count],
            covariance=covariance[:count, :count],
            term_squares=np.r_[
                np.zeros(count - self._constants.shape[1]), (self._constants**2).mean(axis=0)
            ],
            variances={name.removeprefix("sd_"): value for name, value in variances.items()},
            phi_per_s=phi_per_s,
            ranges=self._ranges,
            smooth=self.smooth,
            patients=self.patients,
            simulated=simulated,
        )

    @cached_property
    def _ranges(self) -> dict[str, tuple[float, float]]:
        """Rounded outwards, so that a saved model holds no patient's own value."""
        ranges = {}
        for name in (name for name in self.centres if name != VO2):
            per_unit, values = 100 if name == "vt_l" else 1, self.frame[name].to_numpy()
            low, high = np.floor(values.min() * per_unit), np.ceil(values.max() * per_unit)
            ranges[name] = (float(low / per_unit), float(high / per_unit))
        return ranges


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
