"""A fitted additive model: its posterior, and predictions term by term."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from physiostat.errors import InputError, check_choice
from physiostat.stats.gam.blocks import Block, Data, take_rows
from physiostat.stats.gam.terms import Factor, Term
from physiostat.stats.marginal import PenalisedFit

INTERCEPT = "intercept"
_CELLS_AT_ONCE = 2_000_000

# One term's name, several (among which may be `INTERCEPT`), or None for the whole model.
Choice = str | Sequence[str] | None


def read_variables(data: Mapping[str, ArrayLike], terms: Sequence[Term]) -> dict[str, np.ndarray]:
    """The variables that `terms` read, as arrays of one length. A single value is repeated."""
    numbers = [name for term in terms for name in term.numbers]
    variables = {}
    for name in dict.fromkeys([*numbers, *(name for term in terms for name in term.factors)]):
        if name not in data:
            raise InputError(f"The data have no {name!r}; they have: {', '.join(data)}.")
        values = np.atleast_1d(np.asarray(data[name], dtype=float if name in numbers else None))
        if name in numbers and not np.isfinite(values).all():
            raise InputError(f"{name} has missing or infinite values.")
        variables[name] = values
    lengths = {len(values) for values in variables.values()} - {1}
    if len(lengths) > 1:
        raise InputError(f"The variables differ in length: {sorted(lengths)}.")
    length = lengths.pop() if lengths else 1
    return {name: v if len(v) == length else v.repeat(length) for name, v in variables.items()}


@dataclass(frozen=True, eq=False, repr=False)
class AdditiveFit:
    """The coefficients are N(coef, covariance), given the smoothing parameters.

    blocks: each with its place in `coef`, whose first element is the intercept.
    coef_edf: the effective degrees of freedom of each coefficient.
    sp: each term's smoothing parameters on mgcv's scale, floors included.
    scale: the variance of the residuals.
    jackknife: J, (folds, p), with J'J the jackknife covariance; no rows without folds.
    """

    terms: tuple[Term, ...]
    blocks: tuple[tuple[Block, slice], ...]
    coef: np.ndarray
    posterior: PenalisedFit
    coef_edf: np.ndarray
    sp: Mapping[str, np.ndarray]
    scale: float
    ar1: float
    jackknife: np.ndarray
    converged: bool

    @property
    def intercept(self) -> float:
        return float(self.coef[0])

    @property
    def edf(self) -> dict[str, float]:
        """Effective degrees of freedom, by term."""
        return {t.name: float(self.coef_edf[self.columns(t.name)].sum()) for t in self.terms}

    @cached_property
    def covariance(self) -> np.ndarray:
        return self.scale * self.posterior.inverse

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Posterior draws of the coefficients, (count, p)."""
        return self.posterior.draws(count, rng, self.scale) + (self.coef - self.posterior.coef)

    def columns(self, terms: Choice) -> np.ndarray:
        """Where the coefficients of `terms` stand in `coef`."""
        names = self._names(terms)
        spans = [span for block, span in self.blocks if block.term in names]
        return np.r_[(slice(0, int(INTERCEPT in names)), *spans)]

    def design(self, data: Mapping[str, ArrayLike], terms: Choice = None) -> np.ndarray:
        """X, (rows, p), zero outside `terms`: `X @ draws.T` are draws of their sum."""
        names = self._names(terms)
        variables, count = self._read(data, names)
        design = np.zeros((count, len(self.coef)))
        design[:, 0] = INTERCEPT in names
        for block, span in self.blocks:
            if block.term in names:
                design[:, span] = block.reduce(block.basis(variables).T.toarray()).T
        return design

    def predict(self, data: Mapping[str, ArrayLike], terms: Choice = None) -> np.ndarray:
        """The sum of `terms`. `data` need hold only the variables that they read."""
        names = self._names(terms)
        variables, count = self._read(data, names)
        total = np.full(count, self.intercept * (INTERCEPT in names))
        for rows in _batches(count, 32):
            for block, span in self.blocks:
                if block.term in names:
                    total[rows] += block.values(take_rows(variables, rows), self.coef[span])
        return total

    def standard_error(self, data: Mapping[str, ArrayLike], terms: Choice = None) -> np.ndarray:
        """The posterior standard deviation of `predict`, or the jackknife's if that is larger."""
        variables, count = self._read(data, self._names(terms))
        variance = np.empty(count)
        for rows in _batches(count, len(self.coef)):
            design = self.design(take_rows(variables, rows), terms)
            columns = np.flatnonzero(design.any(axis=0))
            design, covariance = design[:, columns], self.covariance[np.ix_(columns, columns)]
            variance[rows] = np.maximum(
                np.einsum("ij,ij->i", design @ covariance, design),
                np.square(design @ self.jackknife[:, columns].T).sum(axis=1),
            )
        return np.sqrt(variance)

    def chosen(self, terms: Choice) -> list[Term]:
        """The terms that a choice names."""
        return [term for term in self.terms if term.name in self._names(terms)]

    def _names(self, terms: Choice) -> list[str]:
        known = [INTERCEPT, *(term.name for term in self.terms)]
        names = known if terms is None else [terms] if isinstance(terms, str) else list(terms)
        for name in names:
            check_choice("term", name, known)
        return names

    def _read(self, data: Mapping[str, ArrayLike], names: Sequence[str]) -> tuple[Data, int]:
        variables = read_variables(data, self.chosen(names))
        factors = {term.name for term in self.terms if isinstance(term, Factor)} & set(variables)
        for block, _ in self.blocks:
            if block.term in factors:
                block.basis(variables)  # Refuses a level that the model has not seen.
        return variables, max(map(len, variables.values()), default=1)


def _batches(count: int, width: int) -> list[slice]:
    size = max(1, _CELLS_AT_ONCE // width)
    return [slice(start, start + size) for start in range(0, count, size)]
