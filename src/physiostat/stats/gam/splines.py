"""Natural and cyclic cubic splines, whose coefficients are their values at the knots.

Both are evaluated as B-splines, of which four are non-zero anywhere, so that cross-products
cost the same for each row however many knots there are.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# The non-zero entries of a sparse matrix, row by row: columns and values, both (n, w).
LocalRows = tuple[np.ndarray, np.ndarray]


def quantile_knots(unique: np.ndarray, count: int) -> np.ndarray:
    """`count` knots, spread evenly through the sorted `unique` values."""
    return np.interp(np.linspace(0, len(unique) - 1, count), np.arange(len(unique)), unique)


def b_splines(padded: np.ndarray, x: np.ndarray) -> LocalRows:
    """Cubic B-splines by de Boor's recursion. `padded` has three extra knots at each end."""
    first = np.searchsorted(padded[4:-4], x, side="right")
    near = padded[first + np.arange(1, 7)[:, None]]
    values = np.ones((1, len(x)))
    for degree in (1, 2, 3):
        left, right = near[3 - degree : 3], near[3 : 3 + degree]
        share = values / (right - left)
        values = np.zeros((degree + 1, len(x)))
        values[:-1] = (right - x) * share
        values[1:] += (x - left) * share
    return first[:, None] + np.arange(4), values.T


def dense(rows: LocalRows, width: int) -> np.ndarray:
    columns, values = rows
    cells = columns + width * np.arange(len(columns))[:, None]
    return np.bincount(cells.ravel(), values.ravel(), len(columns) * width).reshape(-1, width)


@dataclass(frozen=True, eq=False)
class Spline:
    """Cyclic from the first knot to the last, or natural and straight beyond them."""

    knots: np.ndarray
    cyclic: bool

    @property
    def width(self) -> int:
        """The number of B-splines."""
        return len(self.knots) - 1 if self.cyclic else len(self.knots) + 2

    @cached_property
    def _padded(self) -> np.ndarray:
        knots = self.knots
        if not self.cyclic:
            return np.concatenate([knots[[0, 0, 0]], knots, knots[[-1, -1, -1]]])
        period = knots[-1] - knots[0]
        return np.concatenate([knots[-4:-1] - period, knots, knots[1:4] + period])

    def rows(self, x: np.ndarray) -> LocalRows:
        low, high = self.knots[0], self.knots[-1]
        if self.cyclic:
            columns, values = b_splines(self._padded, low + (x - low) % (high - low))
            return columns % self.width, values
        inside = np.clip(x, low, high)
        columns, values = b_splines(self._padded, inside)
        if (beyond := x - inside).any():
            before = 3 * np.minimum(beyond, 0) / (self.knots[1] - low)
            after = 3 * np.maximum(beyond, 0) / (high - self.knots[-2])
            values += np.column_stack([-before, before, -after, after])
        return columns, values

    @cached_property
    def from_values(self) -> np.ndarray:
        """The matrix that turns values at the knots into B-spline coefficients."""
        knots = self.knots
        if self.cyclic:
            return np.linalg.inv(dense(self.rows(knots[:-1]), self.width))
        straight_ends = np.zeros((2, self.width))
        second, last_but_one = knots[min(2, len(knots) - 1)], knots[max(-3, -len(knots))]
        near = (knots[1] - knots[0]) / (second - knots[0])
        far = (knots[-1] - knots[-2]) / (knots[-1] - last_but_one)
        straight_ends[0, :3] = 1, -1 - near, near
        straight_ends[1, -3:] = far, -1 - far, 1
        conditions = np.vstack([dense(self.rows(knots), self.width), straight_ends])
        return np.linalg.inv(conditions)[:, :-2]

    def roughness(self) -> np.ndarray:
        """S, with b'Sb = ∫ f''(x)² dx for values b at the knots.

        S = D'B⁻¹D: Db are the changes of slope between knots, and B f'' = D b.
        """
        gaps = np.diff(self.knots)
        size = len(gaps) if self.cyclic else len(self.knots)
        identity = np.eye(size)
        left, right = identity[: len(gaps)], identity[np.arange(1, len(gaps) + 1) % size]
        steps, sums = right - left, right + left
        changes = (steps.T / gaps) @ steps
        overlaps = (sums.T * gaps) @ sums / 4 + (steps.T * gaps) @ steps / 12
        if not self.cyclic:
            changes, overlaps = changes[1:-1], overlaps[1:-1, 1:-1]
        return changes.T @ np.linalg.solve(overlaps, changes)
