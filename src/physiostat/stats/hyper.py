"""Integration over a few positive hyperparameters, in the manner of INLA.

Find the mode, measure the curvature, lay a design along its axes, and weight each point by the
exact density. The design is a Halton set rather than a central composite one, and lies on the
square-root scale, where a standard deviation that may be zero is still close to Gaussian.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from physiostat.stats.estimate import Estimate

# Points (m, d) to log densities (m,); −inf where there is no mass.
LogDensity = Callable[[np.ndarray], np.ndarray]

_STEP = 4e-3
_LONGEST_STEP = 1.5
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19)
# A logistic distribution of this scale is a little wider than a standard normal one.
_LOGISTIC_SCALE = 0.6


@dataclass(frozen=True)
class Mode:
    """A maximum, with the inverse curvature there on the log scale."""

    point: np.ndarray
    log_covariance: np.ndarray
    log_density: float
    converged: bool


@dataclass(frozen=True)
class WeightedPoints:
    """A distribution as points (m, d) with weights that add to 1."""

    points: np.ndarray
    weights: np.ndarray

    @property
    def effective_size(self) -> float:
        return float(1 / (self.weights**2).sum())

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean = self.weights @ self.points
        return mean, (self.weights * (self.points - mean).T) @ (self.points - mean)

    def marginal(self, axis: int) -> Estimate:
        """The median and central 95% of one coordinate."""
        order = np.argsort(self.points[:, axis])
        below = np.cumsum(self.weights[order]) - self.weights[order] / 2
        return Estimate(*np.interp([0.5, 0.025, 0.975], below, self.points[order, axis]).tolist())


def _derivatives(log_density: LogDensity, at: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Value, gradient and Hessian with respect to `at`, the log of the point."""
    size = len(at)
    first, second = np.array(list(combinations(range(size), 2)), dtype=int).reshape(-1, 2).T
    axes = _STEP * np.eye(size)
    steps = np.vstack([axes, axes[first] + axes[second]])
    values = log_density(np.exp(np.vstack([at, at + steps, at - steps])))
    up, down = np.split(values[1:], 2)
    bend = (up + down - 2 * values[0]) / _STEP**2
    hessian = np.diag(bend[:size])
    hessian[first, second] = hessian[second, first] = (bend[size:] - bend[first] - bend[second]) / 2
    return float(values[0]), (up - down)[:size] / (2 * _STEP), hessian


def find_mode(log_density: LogDensity, start: np.ndarray, tolerance: float = 1e-7) -> Mode:
    """Newton's method on the log scale, until a step would gain less than `tolerance`."""
    at = np.log(start)
    value, gradient, hessian = _derivatives(log_density, at)
    covariance = np.eye(len(at))
    for _ in range(100):
        if not np.isfinite(hessian).all():
            break
        curvatures, axes = np.linalg.eigh(-hessian)
        curvatures = np.maximum(np.abs(curvatures), 1e-3)
        covariance = (axes / curvatures) @ axes.T
        if gradient @ covariance @ gradient / 2 < tolerance:
            return Mode(np.exp(at), covariance, value, True)
        step = axes @ np.clip(gradient @ axes / curvatures, -_LONGEST_STEP, _LONGEST_STEP)
        for _ in range(12):
            with np.errstate(invalid="ignore"):
                trial = _derivatives(log_density, at + step)
            if trial[0] > value:
                break
            step /= 3
        else:
            break
        at, (value, gradient, hessian) = at + step, trial
    return Mode(np.exp(at), covariance, value, False)


@cache
def _design(count: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Halton points with logistic margins, in mirrored pairs, and their log density."""
    uniform = np.zeros((count // 2, size))
    for axis, base in enumerate(_PRIMES[:size]):
        index, place = np.arange(1, count // 2 + 1), 1.0
        while index.any():
            index, digit = np.divmod(index, base)
            place /= base
            uniform[:, axis] += digit * place
    uniform = np.vstack([uniform, 1 - uniform])
    logistic = _LOGISTIC_SCALE * np.log(uniform / (1 - uniform))
    return logistic, np.log(uniform * (1 - uniform)).sum(axis=1)


def on_root_scale(log_density: LogDensity) -> LogDensity:
    """The density of √x, as a function of x. `integrate` starts from its mode."""
    return lambda points: log_density(points) + 0.5 * np.log(points).sum(axis=1)


def integrate(root_density: LogDensity, mode: Mode, count: int) -> WeightedPoints:
    """Weighted points for a density `on_root_scale`, from a design of `count` points.

    While the weights are uneven, the design moves to the mean and covariance that they give.
    """
    centre = np.sqrt(mode.point)
    covariance = mode.log_covariance * np.outer(centre, centre) / 4
    offsets, log_design = _design(count, len(centre))
    rounds = []
    for _ in range(6):
        roots = centre + offsets @ np.linalg.cholesky(covariance).T
        inside = (roots > 0).all(axis=1)
        log_weights = root_density(roots[inside] ** 2) - log_design[inside]
        weights = np.exp(log_weights - log_weights.max())
        used = weights > 1e-12
        rounds.append(WeightedPoints(roots[inside][used], weights[used] / weights[used].sum()))
        if rounds[-1].effective_size > count / 2:
            break
        trust = rounds[-1].effective_size / (rounds[-1].effective_size + len(centre))
        centre, spread = rounds[-1].moments()
        covariance = trust * spread + (1 - trust) * covariance
    best = max(rounds, key=lambda design: design.effective_size)
    return WeightedPoints(best.points**2, best.weights)


def mixture_marginals(weights: np.ndarray, means: np.ndarray, sds: np.ndarray) -> list[Estimate]:
    """The median and central 95% of each column of a Gaussian mixture with (m, p) components."""
    from scipy.special import ndtr

    targets = np.array([0.5, 0.025, 0.975])[:, None]
    low, high = (
        np.tile(edge, (3, 1)) for edge in ((means - 3 * sds).min(0), (means + 3 * sds).max(0))
    )
    for _ in range(22):
        middle = (low + high) / 2
        short = weights @ ndtr((middle[:, None] - means) / sds) < targets
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return [Estimate(*column) for column in ((low + high) / 2).T.tolist()]
