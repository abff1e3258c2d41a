"""A term as the solver sees it: a sparse local basis, a change of basis, and diagonal penalties.

Every penalty here can be made diagonal once and for all, which leaves a step of REML with
nothing dearer to do than one Cholesky factor and its inverse.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csr_array

from physiostat.errors import InputError
from physiostat.stats.gam.splines import LocalRows, Spline

Data = Mapping[str, np.ndarray]


class Margin(Protocol):
    """A local basis in one variable."""

    def rows(self, data: Data) -> LocalRows: ...


@dataclass(frozen=True, eq=False)
class SplineMargin:
    x: str
    spline: Spline

    def rows(self, data: Data) -> LocalRows:
        return self.spline.rows(np.asarray(data[self.x], dtype=float))


@dataclass(frozen=True, eq=False)
class LineMargin:
    x: str
    centre: float

    def rows(self, data: Data) -> LocalRows:
        values = np.asarray(data[self.x], dtype=float)[:, None] - self.centre
        return np.zeros(values.shape, dtype=int), values


@dataclass(frozen=True, eq=False)
class LevelMargin:
    """An indicator for each of the sorted `levels`. With `takes_new`, other values get none."""

    x: str
    levels: np.ndarray
    takes_new: bool = False

    def rows(self, data: Data) -> LocalRows:
        values = np.asarray(data[self.x])
        index = np.searchsorted(self.levels, values).clip(max=len(self.levels) - 1)
        known = self.levels[index] == values
        if not (self.takes_new or known.all()):
            new, levels = str(values[~known][0]), ", ".join(map(str, self.levels[:20]))
            raise InputError(f"{self.x} is {new!r}; the model was fitted to: {levels}.")
        return index[:, None], known[:, None].astype(float)


@dataclass(frozen=True, eq=False)
class Block:
    """Design matrix = (row-wise product of the margins' bases) · (⊗ transforms).

    penalties: (smoothing parameters, size), each row the diagonal of one penalty.
    min_sp: the floor under each of its smoothing parameters.
    only: a grouping variable and one level of it; the design matrix is zero in other rows.
    """

    term: str
    margins: tuple[Margin, ...]
    transforms: tuple[np.ndarray, ...]
    penalties: np.ndarray
    min_sp: float = 0.0
    only: tuple[str, Any] | None = None

    @property
    def width(self) -> int:
        return math.prod(len(transform) for transform in self.transforms)

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.penalties.shape[1]

    def basis(self, data: Data) -> csr_array:
        """The local basis, (rows, width)."""
        covered = np.ones(len(next(iter(data.values()))), dtype=bool)
        if self.only:
            covered = data[self.only[0]] == self.only[1]
            data = take_rows(data, np.flatnonzero(covered))
        columns, values = self.margins[0].rows(data)
        for margin, transform in zip(self.margins[1:], self.transforms[1:], strict=True):
            inner, factors = margin.rows(data)
            shape = len(columns), columns.shape[1] * inner.shape[1]
            columns = (columns[:, :, None] * len(transform) + inner[:, None]).reshape(shape)
            values = (values[:, :, None] * factors[:, None]).reshape(shape)
        starts = np.append(0, np.cumsum(covered) * values.shape[1])
        return csr_array((values.ravel(), columns.ravel(), starts), (len(covered), self.width))

    def values(self, data: Data, coef: np.ndarray) -> np.ndarray:
        """The design matrix times `coef`, without forming it."""
        return self.basis(data) @ _kronecker_times(self.transforms, coef[:, None])[:, 0]

    def reduce(self, local: np.ndarray) -> np.ndarray:
        """Rows indexed by the local basis, (width, m), as rows indexed by coefficient."""
        return _kronecker_times([transform.T for transform in self.transforms], local)


def _kronecker_times(factors: Sequence[np.ndarray], matrix: np.ndarray) -> np.ndarray:
    """(⊗ factors) @ matrix, one factor at a time."""
    count, done = matrix.shape[1], 1
    for factor in factors:
        matrix = factor @ matrix.reshape(done, factor.shape[1], -1)
        done *= len(factor)
    return matrix.reshape(done, count)


def take_rows(data: Data, rows: slice | np.ndarray) -> Data:
    return {name: values[rows] for name, values in data.items()}
