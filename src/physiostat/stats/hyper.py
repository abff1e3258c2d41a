"""Integration over a few positive hyperparameters, in the manner of INLA.

Find the mode, measure the curvature, lay a design along its axes, and weight each point by the
exact density. The design is a lattice rather than a central composite one, and lies on the
square-root scale, where a standard deviation that may be zero is still close to Gaussian.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from physiostat.stats.estimate import Estimate

# Points (m, d) to log densities (m,); −inf where there is no mass.
LogDensity = Callable[[np.ndarray], np.ndarray]

_STEP = 4e-3
_LONGEST_STEP = 1.5
# A Korobov lattice. Its multiplier is the best for six dimensions by the P2 criterion.
_LATTICE_POINTS, _MULTIPLIER = 2039, 663
_MOST_ROUNDS = 8
# A logistic distribution of the first scale is a little wider than a standard normal one.
_LOGISTIC_SCALES = (0.6, 0.85)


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

    @classmethod
    def of(cls, points: np.ndarray, log_weights: np.ndarray) -> "WeightedPoints":
        weights = np.exp(log_weights - log_weights.max())
        return cls(points, weights / weights.sum())

    @property
    def effective_size(self) -> float:
        return float(1 / (self.weights**2).sum())

    def thinned(self, count: int) -> "WeightedPoints":
        """The same distribution on at most `count` of the points.

        A point's chance goes with the root of its weight, which keeps the tails for reweighting.
        """
        chances = np.sqrt(self.weights)
        chances = np.minimum(count * chances / chances.sum(), 1)
        kept = np.diff(np.floor(np.cumsum(np.r_[0.5, chances]))) > 0
        return WeightedPoints.of(self.points[kept], np.log(self.weights[kept] / chances[kept]))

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


def _lattice(size: int, round_: int) -> np.ndarray:
    """A rank-one lattice with standard logistic margins, shifted differently in each round."""
    axes, count = np.arange(size), _LATTICE_POINTS
    generator = [pow(_MULTIPLIER, axis, count) for axis in range(size)]
    shift = 37 * axes * (round_ + 1) + 0.5
    uniform = (np.arange(count)[:, None] * generator + shift) % count / count
    return np.log(uniform / (1 - uniform))


def _log_design_density(roots: np.ndarray, centre: np.ndarray, axes: np.ndarray) -> np.ndarray:
    distance = np.abs((roots - centre) @ np.linalg.inv(axes).T)
    return -(distance + 2 * np.log1p(np.exp(-distance))).sum(axis=1) - np.log(np.diag(axes)).sum()


def root_jacobian(points: np.ndarray) -> np.ndarray:
    """What to add to the log density of x to get that of √x, the scale on which designs lie."""
    return 0.5 * np.log(points).sum(axis=1)


def integrate(root_density: LogDensity, mode: Mode, wanted: int) -> WeightedPoints:
    """Every point at which a density with its `root_jacobian` was finite, in order, weighted.

    Designs are laid until the effective size is `wanted`.
    The first follows the mode's curvature and the others the moments found so far; every other
    one is wider, to reach the tails. All points are weighted against the mixture of the designs.
    """
    centre = np.sqrt(mode.point)
    covariance = mode.log_covariance * np.outer(centre, centre) / 4
    roots, log_density, designs = np.empty((0, len(centre))), np.empty(0), []
    for round_ in range(_MOST_ROUNDS):
        axes = np.linalg.cholesky(covariance) * _LOGISTIC_SCALES[round_ % 2]
        designs.append((centre, axes))
        new = centre + _lattice(len(centre), round_) @ axes.T
        new = new[(new > 0).all(axis=1)]
        values = root_density(new**2)
        roots = np.vstack([roots, new[np.isfinite(values)]])
        log_density = np.r_[log_density, values[np.isfinite(values)]]
        mixture = np.logaddexp.reduce([_log_design_density(roots, *design) for design in designs])
        found = WeightedPoints.of(roots, log_density - mixture)
        if found.effective_size > wanted:
            break
        trust = found.effective_size / (found.effective_size + len(centre))
        centre, spread = found.moments()
        covariance = trust * spread + (1 - trust) * covariance
    return WeightedPoints(roots**2, found.weights)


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
