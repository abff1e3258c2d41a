"""The Gaussian linear model with a quadratic penalty, from cross-products.

    y = X b + e,    e ~ N(0, scale · V),    b ~ N(0, scale · S⁻)

The additive models, the oxygen-uptake model and GARIX+ differ only in how they whiten by V
and build S. Directions that S leaves unpenalised have a flat prior, which gives REML.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular

LOG_2PI = float(np.log(2 * np.pi))


@dataclass(frozen=True)
class CrossProducts:
    """X'X (p, p), X'y (p,) and y'y of `n` whitened rows, with `log_det` = log|V|.

    Those of independent blocks add, so leaving a block out is a subtraction.
    """

    xx: np.ndarray
    xy: np.ndarray
    yy: float
    n: int
    log_det: float = 0.0

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, log_det: float = 0.0) -> "CrossProducts":
        return cls(x.T @ x, x.T @ y, float(y @ y), len(y), log_det)

    @classmethod
    def from_gram(cls, gram: np.ndarray, n: int, log_det: float = 0.0) -> "CrossProducts":
        """From [X y]'[X y]."""
        return cls(gram[:-1, :-1], gram[:-1, -1], float(gram[-1, -1]), n, log_det)

    def __add__(self, other: "CrossProducts") -> "CrossProducts":
        return self._combined(other, 1)

    def __sub__(self, other: "CrossProducts") -> "CrossProducts":
        return self._combined(other, -1)

    def _combined(self, other: "CrossProducts", sign: int) -> "CrossProducts":
        return CrossProducts(
            self.xx + sign * other.xx,
            self.xy + sign * other.xy,
            self.yy + sign * other.yy,
            self.n + sign * other.n,
            self.log_det + sign * other.log_det,
        )


@dataclass(frozen=True)
class PenalisedFit:
    """The posterior of b given V and S: N(coef, scale · (X'X + S)⁻¹).

    factor: the lower Cholesky factor of X'X + S.
    penalised_rss: |y − X coef|² + coef' S coef.
    """

    cross: CrossProducts
    coef: np.ndarray
    factor: np.ndarray
    penalised_rss: float

    @property
    def log_det(self) -> float:
        """log|X'X + S|."""
        return 2 * float(np.log(np.diag(self.factor)).sum())

    @cached_property
    def inverse(self) -> np.ndarray:
        """(X'X + S)⁻¹."""
        lower = np.tril(lapack.dpotri(self.factor, lower=True)[0])
        return lower + np.tril(lower, -1).T

    def reml_scale(self, unpenalised: int) -> float:
        """The scale that maximises the marginal likelihood."""
        return self.penalised_rss / (self.cross.n - unpenalised)

    def log_marginal(
        self, log_det_penalty: float, unpenalised: int, scale: float | None = None
    ) -> float:
        """log p(y) with b integrated out; at the best scale unless one is given.

        −2 log p = penalised_rss/scale + (n − m) log(2π scale) + log|V| + log|X'X + S| − log|S|₊

        with m `unpenalised` directions, and |S|₊ the product of S's positive eigenvalues.
        """
        scale = self.reml_scale(unpenalised) if scale is None else scale
        return -0.5 * float(
            self.penalised_rss / scale
            + (self.cross.n - unpenalised) * (LOG_2PI + np.log(scale))
            + self.cross.log_det
            + self.log_det
            - log_det_penalty
        )

    def draws(self, count: int, rng: np.random.Generator, scale: float = 1.0) -> np.ndarray:
        """Posterior draws of b, (count, p)."""
        noise = rng.standard_normal((len(self.coef), count))
        spread = solve_triangular(self.factor, noise, lower=True, trans="T", check_finite=False)
        return self.coef + np.sqrt(scale) * spread.T


def solve_penalised(cross: CrossProducts, penalty: np.ndarray | float = 0.0) -> PenalisedFit:
    """Minimise |y − X b|² + b' S b. Raises `LinAlgError` where b is not identified."""
    factor = cholesky(cross.xx + penalty, lower=True, overwrite_a=True, check_finite=False)
    coef = cho_solve((factor, True), cross.xy, check_finite=False)
    rss = max(cross.yy - float(coef @ cross.xy), 1e-14 * cross.yy, 1e-300)
    return PenalisedFit(cross, coef, factor, rss)
