"""The terms of an additive model. Knots, constraints and the scale of penalties follow mgcv."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from physiostat.errors import InputError, check_range
from physiostat.stats.gam.blocks import Block, Data, LevelMargin, LineMargin, SplineMargin
from physiostat.stats.gam.splines import Spline, b_splines, dense, quantile_knots

MAX_KNOTS = 1_000
MAX_COEFFICIENTS = 4_000
_ROWS_AT_ONCE = 20_000


def check_coefficients(count: int) -> None:
    if count > MAX_COEFFICIENTS:
        raise InputError(
            f"The model has {count:,} coefficients; the limit is {MAX_COEFFICIENTS:,}. "
            "Lower k, or use fewer levels."
        )


class Term(ABC):
    @property
    @abstractmethod
    def name(self) -> str:
        """What results call this term."""

    @property
    def numbers(self) -> tuple[str, ...]:
        """The numeric variables that it reads."""
        return ()

    @property
    def factors(self) -> tuple[str, ...]:
        """The grouping variables that it reads."""
        return ()

    @abstractmethod
    def blocks(self, data: Data) -> list[Block]: ...


@dataclass(frozen=True)
class Linear(Term):
    """b · (x − mean x)."""

    x: str

    @property
    def name(self) -> str:
        return self.x

    @property
    def numbers(self) -> tuple[str, ...]:
        return (self.x,)

    def blocks(self, data: Data) -> list[Block]:
        _distinct(data, self.x)
        margin = LineMargin(self.x, float(data[self.x].mean()))
        return [Block(self.name, (margin,), (np.eye(1),), np.zeros((0, 1)))]


@dataclass(frozen=True)
class _Grouping(Term):
    x: str

    @property
    def name(self) -> str:
        return self.x

    @property
    def factors(self) -> tuple[str, ...]:
        return (self.x,)


class Factor(_Grouping):
    """Each level's difference from the first in sorted order."""

    def blocks(self, data: Data) -> list[Block]:
        levels = _levels(data, self.x)
        transform, penalties = np.eye(len(levels))[:, 1:], np.zeros((0, len(levels) - 1))
        return [Block(self.name, (LevelMargin(self.x, levels),), (transform,), penalties)]


class RandomIntercept(_Grouping):
    """An offset for each level, drawn from one normal distribution. A new level predicts 0."""

    def blocks(self, data: Data) -> list[Block]:
        levels = _levels(data, self.x)
        margin = LevelMargin(self.x, levels, takes_new=True)
        return [Block(self.name, (margin,), (np.eye(len(levels)),), np.ones((1, len(levels))))]


@dataclass(frozen=True)
class _Smooth(Term):
    """by: a grouping variable; each level gets its own curve and smoothness.
    min_sp: a floor under the smoothing parameters, on mgcv's scale.
    """

    _: KW_ONLY
    by: str | None = None
    min_sp: float = 0.0

    @property
    def name(self) -> str:
        return ":".join(self.numbers) + (f" by {self.by}" if self.by else "")

    @property
    def factors(self) -> tuple[str, ...]:
        return (self.by,) if self.by else ()

    @abstractmethod
    def _block(self, data: Data) -> Block: ...

    def blocks(self, data: Data) -> list[Block]:
        check_range("min_sp", self.min_sp, 0, 1e12)
        block = replace(self._block(data), min_sp=self.min_sp)
        if not self.by:
            return [block]
        levels = _levels(data, self.by)
        check_coefficients(len(levels) * block.size)
        return [replace(block, only=(self.by, level)) for level in levels]


@dataclass(frozen=True, eq=False)
class _Centred:
    """A spline that sums to zero over the data.

    free: orthonormal combinations of knot values that meet the constraint.
    row_norms: the absolute sum of each row of the design, before and after the constraint.
    """

    margin: SplineMargin
    free: np.ndarray
    row_norms: np.ndarray

    @classmethod
    def of(cls, name: str, spline: Spline, data: Data) -> "_Centred":
        columns, values = spline.rows(data[name])
        sums = np.bincount(columns.ravel(), values.ravel(), spline.width) @ spline.from_values
        free = np.linalg.qr(sums[:, None], mode="complete")[0][:, 1:]
        norms = []
        for start in range(0, len(values), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            design = dense((columns[rows], values[rows]), spline.width) @ spline.from_values
            norms.append([np.abs(design).sum(axis=1), np.abs(design @ free).sum(axis=1)])
        return cls(SplineMargin(name, spline), free, np.hstack(norms))

    def diagonalised(self, penalty: np.ndarray, unpenalised: int) -> tuple[np.ndarray, np.ndarray]:
        """The change of basis that makes `penalty` diagonal, and that diagonal."""
        diagonal, rotation = np.linalg.eigh(self.free.T @ penalty @ self.free)
        diagonal = np.maximum(diagonal, 1e-15 * diagonal[-1])
        diagonal[:unpenalised] = 0
        return self.margin.spline.from_values @ self.free @ rotation, diagonal

    def rescaling(self, penalty: np.ndarray) -> float:
        """‖X‖∞² / ‖S‖₁, which frees smoothing parameters from the units of x."""
        return float(self.row_norms[0].max() ** 2 / np.linalg.norm(penalty, 1))


@dataclass(frozen=True)
class _Curve(_Smooth):
    x: str
    k: int = 10

    @property
    def numbers(self) -> tuple[str, ...]:
        return (self.x,)

    @abstractmethod
    def _spline(self, data: Data) -> Spline: ...

    def _penalty(self, spline: Spline) -> tuple[np.ndarray, int]:
        """The penalty on knot values, and the directions it leaves free besides a constant."""
        return spline.roughness(), int(not spline.cyclic)

    def _block(self, data: Data) -> Block:
        spline = self._spline(data)
        centred = _Centred.of(self.x, spline, data)
        penalty, unpenalised = self._penalty(spline)
        transform, diagonal = centred.diagonalised(penalty, unpenalised)
        scaled = diagonal[None] * centred.rescaling(penalty) if diagonal.any() else np.zeros((0, 1))
        return Block(self.name, (centred.margin,), (transform,), scaled)


@dataclass(frozen=True)
class Cubic(_Curve):
    """A natural cubic spline with `k` knots at quantiles, penalised by ∫ f''².

    shrink: penalise the straight line a little too, so that the term can vanish.
    """

    shrink: bool = False

    def _spline(self, data: Data) -> Spline:
        check_range("k", self.k, 3, MAX_KNOTS)
        unique = _distinct(data, self.x)
        return Spline(quantile_knots(unique, min(self.k, len(unique))), cyclic=False)

    def _penalty(self, spline: Spline) -> tuple[np.ndarray, int]:
        penalty = spline.roughness()
        if not self.shrink or len(penalty) < 3:
            return penalty, 1
        line = spline.knots - spline.knots.mean()
        weakest = np.linalg.eigvalsh(penalty)[2]
        extra = 0.1 * np.outer(line, line) / (line @ line) + 0.01 / len(line)
        return penalty + weakest * extra, 0


@dataclass(frozen=True)
class Cyclic(_Curve):
    """A cubic spline that joins up smoothly at `ends`, with `k` knots at quantiles."""

    ends: tuple[float, float] = (0.0, 1.0)

    def _spline(self, data: Data) -> Spline:
        check_range("k", self.k, 4, MAX_KNOTS)
        return _cyclic_spline(data, self.x, self.k, self.ends)


@dataclass(frozen=True)
class Adaptive(_Curve):
    """A spline whose smoothness changes along x, for a curve with sharp and flat parts.

    The penalty is Σ w(i) (second difference of the knot values at i)², with w a spline of
    `penalties` coefficients, each a smoothing parameter. With `ends`, the curve is cyclic.
    """

    k: int = 40
    penalties: int = 5
    ends: tuple[float, float] | None = None

    def _spline(self, data: Data) -> Spline:
        check_range("penalties", self.penalties, 4, 30)
        check_range("k", self.k, self.penalties + 4, MAX_KNOTS)
        if self.ends is not None:
            return _cyclic_spline(data, self.x, self.k, self.ends)
        unique = _distinct(data, self.x)
        return Spline(np.linspace(unique[0], unique[-1], min(self.k, len(unique))), cyclic=False)

    def _block(self, data: Data) -> Block:
        spline = self._spline(data)
        if len(spline.knots) < self.penalties + 4:
            return super()._block(data)
        centred = _Centred.of(self.x, spline, data)
        differences = np.diff(np.eye(len(centred.free)), 2, axis=0)
        weights = self._weights(len(differences))
        weights *= [[centred.rescaling((differences.T * w) @ differences)] for w in weights]
        # The coefficients become the second differences themselves, and one free slope.
        constrained = differences @ centred.free
        slope = np.linalg.svd(constrained)[2][-1]
        transform = (
            spline.from_values @ centred.free @ np.linalg.inv(np.vstack([slope, constrained]))
        )
        return Block(self.name, (centred.margin,), (transform,), np.pad(weights, ((0, 0), (1, 0))))

    def _weights(self, count: int) -> np.ndarray:
        along, size = np.linspace(0, 1, count), self.penalties
        if self.ends is not None:
            return dense(Spline(np.linspace(0, 1, size + 1), cyclic=True).rows(along), size).T
        knots = -0.001 + 1.002 * np.arange(-3, size + 1) / (size - 3)
        return dense(b_splines(knots, along), size).T


@dataclass(frozen=True)
class Interaction(_Smooth):
    """What two variables do together beyond their own curves, which are separate terms.

    The tensor product of two centred splines, with a smoothing parameter for each direction.
    """

    first: Cubic | Cyclic
    second: Cubic | Cyclic

    def __post_init__(self) -> None:
        for margin in (self.first, self.second):
            if not isinstance(margin, Cubic | Cyclic) or margin.by or margin.min_sp:
                raise InputError(
                    f"An interaction's margin is {margin!r}; it must be a Cubic or a Cyclic term, "
                    "with any by and min_sp given to the interaction itself."
                )

    @property
    def numbers(self) -> tuple[str, ...]:
        return self.first.x, self.second.x

    def _block(self, data: Data) -> Block:
        terms = self.first, self.second
        splines = [term._spline(data) for term in terms]
        margins = [_Centred.of(t.x, s, data) for t, s in zip(terms, splines, strict=True)]
        check_coefficients(margins[0].free.shape[1] * margins[1].free.shape[1])
        design_norm = (margins[0].row_norms[1] * margins[1].row_norms[1]).max() ** 2
        transforms, penalties = [], []
        for axis, (term, spline, margin) in enumerate(zip(terms, splines, margins, strict=True)):
            penalty, unpenalised = term._penalty(spline)
            transform, diagonal = margin.diagonalised(penalty, unpenalised)
            transforms.append(transform)
            if diagonal.any():
                factors = [np.ones(other.free.shape[1]) for other in margins]
                factors[axis] = diagonal / np.linalg.norm(margin.free.T @ penalty @ margin.free, 1)
                penalties.append(design_norm * np.kron(factors[0], factors[1]))
        size = transforms[0].shape[1] * transforms[1].shape[1]
        bases = tuple(margin.margin for margin in margins)
        return Block(self.name, bases, tuple(transforms), np.reshape(penalties, (-1, size)))


def _distinct(data: Data, name: str) -> np.ndarray:
    unique = np.unique(data[name])
    if len(unique) < 2:
        raise InputError(f"{name} has the same value in every row, so it can explain nothing.")
    return unique


def _levels(data: Data, name: str) -> np.ndarray:
    levels = _distinct(data, name)
    check_coefficients(len(levels))
    return levels


def _cyclic_spline(data: Data, name: str, k: int, ends: tuple[float, float]) -> Spline:
    unique = _distinct(data, name)
    if unique[0] < ends[0] or unique[-1] > ends[1]:
        raise InputError(
            f"{name} runs from {unique[0]:g} to {unique[-1]:g}, outside the cycle's ends, "
            f"{ends[0]:g} and {ends[1]:g}. Set ends to where the cycle starts and stops."
        )
    unique = np.union1d(unique, ends)
    return Spline(quantile_knots(unique, max(4, min(k, len(unique)))), cyclic=True)
