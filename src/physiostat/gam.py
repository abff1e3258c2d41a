"""Additive models of your own signals. docs/gam.md maps mgcv's terms to these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_choice
from physiostat.io.columns import Column
from physiostat.io.tables import Source, Table, read_table
from physiostat.report.page import Caution, KeyFigures, Plot, Rows, Section
from physiostat.report.theme import BLUE, COLOURS, GREY, band, new_figure
from physiostat.result import Result
from physiostat.stats.estimate import Z95, Estimate
from physiostat.stats.gam.fit import fit_gam, with_level_means
from physiostat.stats.gam.model import INTERCEPT, AdditiveFit, Choice
from physiostat.stats.gam.terms import (
    Adaptive,
    Cubic,
    Cyclic,
    Factor,
    Interaction,
    Linear,
    RandomIntercept,
    Term,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = [
    "Adaptive",
    "Cubic",
    "Cyclic",
    "Factor",
    "GamResult",
    "Interaction",
    "Linear",
    "RandomIntercept",
    "fit",
]
_MOST_LEVELS_DRAWN = 8
_MOST_POINTS = 3000


def fit(
    source: Source,
    response: str,
    terms: Sequence[Term],
    *,
    gamma: float = 1.0,
    ar1: float | Literal["estimate"] = 0.0,
    order: str | None = None,
    series: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> "GamResult":
    """Fit `response` = α + Σ terms + ε, with smoothness chosen by REML.

    gamma: above 1, smooth more.
    ar1: the correlation of each residual with the one before it, or "estimate".
    order: the column, such as time, by which rows follow each other; by default, as given.
    series: the column that tells independent series apart, such as the patient.
    """
    terms = with_level_means(terms)
    if any(response in term.numbers + term.factors for term in terms):
        raise InputError(f"{response} is the response, so it cannot also be in a term.")
    groups, times = [series] if series else [], [order] if order else []
    table = _read(source, terms, columns, [response, *times], groups)
    frame = table.frame
    if keys := groups + times:
        frame = frame.sort(keys, maintain_order=True)
    complete = pl.all_horizontal(pl.all().is_not_null())
    starts = ~complete.shift(fill_value=False)
    if series:
        starts |= pl.col(series) != pl.col(series).shift()
    if order:
        step = pl.col(order).diff()
        starts |= step > 1.75 * step.filter(step > 0).median()
        if ar1 and frame.select(keys).drop_nulls().is_duplicated().any():
            raise InputError(f"{order} repeats, so rows have no one order. Is series missing?")
    rows = frame.filter(complete)
    if rows.height < 3:
        raise InputError(f"Only {rows.height} rows have every variable; a model needs at least 3.")
    first = frame.select(starts.fill_null(True).filter(complete)).to_series().to_numpy()
    y = rows[response].to_numpy()
    if np.ptp(y) == 0:
        raise InputError(f"{response} has the same value in every row.")
    model = fit_gam(_arrays(rows), y, terms, gamma=gamma, ar1=ar1, starts=first)
    return GamResult(
        model=model,
        response=response,
        data=rows,
        residuals=y - model.predict(_arrays(rows)),
        starts=first,
        provenance=table.provenance.leaving_out("a missing value", frame.height - rows.height),
    )


def _read(
    source: Source,
    terms: Sequence[Term],
    columns: Mapping[str, str] | None,
    numbers: Sequence[str] = (),
    factors: Sequence[str] = (),
) -> Table:
    declared = {
        n: Column(n, kind="text") for n in [*factors, *(n for t in terms for n in t.factors)]
    }
    for name in [*numbers, *(name for term in terms for name in term.numbers)]:
        if declared.setdefault(name, Column(name)).kind == "text":
            raise InputError(f"{name} is used both as a number and as a grouping. Copy the column.")
    return read_table(source, list(declared.values()), columns, incomplete="keep")


def _arrays(frame: pl.DataFrame) -> dict[str, np.ndarray]:
    return {
        c.name: c.to_numpy().astype(str) if c.dtype == pl.String else c.to_numpy() for c in frame
    }


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GamResult(Result):
    """model: the coefficients, their covariance and draws, `edf`, `sp`, `scale` and `ar1`.

    data, residuals, starts: the rows used, in the order fitted, and which begin a series.
    """

    title = "Additive model"
    model: AdditiveFit
    response: str
    data: pl.DataFrame
    residuals: np.ndarray
    starts: np.ndarray

    def predict(
        self,
        source: Source | None = None,
        terms: Choice = None,
        *,
        columns: Mapping[str, str] | None = None,
    ) -> pl.DataFrame:
        """`estimate, se, low, high` (95%) for each row of `source`, or of the data.

        terms: one term's name, or several to add up, which may include "intercept".
        """
        frame = self.data
        if source is not None:
            needed = self.model.chosen(terms) or self.model.terms
            frame = _read(source, needed, columns).frame
        complete = frame.select(pl.all_horizontal(pl.all().is_not_null())).to_series().to_numpy()
        estimate, se = np.full((2, frame.height), np.nan)
        known = _arrays(frame.filter(complete))
        estimate[complete] = self.model.predict(known, terms)
        se[complete] = self.model.standard_error(known, terms)
        limits = {"low": estimate - Z95 * se, "high": estimate + Z95 * se}
        return pl.DataFrame({"estimate": estimate, "se": se, **limits}).fill_nan(None)

    def curve(self, term: str, points: int = 101) -> pl.DataFrame:
        """A term over the range of its variables, at each level: those, then as `predict`."""
        check_choice("term", term, [known.name for known in self.model.terms])
        grid = self._grid(self.model.chosen(term)[0], points)
        return _beside(grid, self.predict(grid, term))

    def _grid(self, term: Term, points: int) -> pl.DataFrame:
        axes = [self.data.select(pl.col(name).unique().sort()) for name in term.factors]
        for name in term.numbers:
            values = self.data[name].to_numpy()
            ends = term.ends if isinstance(term, Cyclic | Adaptive) else None
            low, high = ends or (values.min(), values.max())
            axes.append(pl.DataFrame({name: np.linspace(low, high, points)}))
        grid = axes[0]
        for axis in axes[1:]:
            grid = grid.join(axis, how="cross", maintain_order="left_right")
        return grid

    def tables(self) -> dict[str, pl.DataFrame]:
        arrays = _arrays(self.data)
        parts = {f"f({t.name})": self.model.predict(arrays, t.name) for t in self.model.terms}
        total = self.data[self.response].to_numpy() - self.residuals
        fitted = pl.DataFrame({"fitted": total, "residual": self.residuals, **parts})
        return {"fitted": _beside(self.data, fitted)}

    def _effects(self) -> dict[str, Estimate]:
        """The coefficients that mean something alone: the intercept, slopes and contrasts."""
        model = self.model
        labels = {0: INTERCEPT}
        for term in model.terms:
            columns = model.columns(term.name)
            if isinstance(term, Linear):
                labels[columns[0]] = f"{term.x}, per unit"
            elif isinstance(term, Factor):
                base, *levels = np.unique(_arrays(self.data.select(term.x))[term.x])
                names = (f"{term.x}: {level} − {base}" for level in levels)
                labels |= zip(columns, names, strict=True)
        se = np.sqrt(model.covariance.diagonal())
        return {label: Estimate.from_se(model.coef[i], se[i]) for i, label in labels.items()}

    def _findings(self) -> dict[str, Any]:
        model, residuals = self.model, self.residuals
        lagged = (residuals[1:] * residuals[:-1])[~self.starts[1:]].sum()
        return {
            "response": self.response,
            "n": self.data.height,
            "n_coefficients": len(model.coef),
            "effects": self._effects(),
            "edf": model.edf,
            "sp": dict(model.sp),
            "random_sd": {
                term.name: float(np.sqrt(model.scale / model.sp[term.name][0]))
                for term in model.terms
                if isinstance(term, RandomIntercept)
            },
            "residual_sd": float(np.sqrt(model.scale)),
            "r2": float(1 - residuals.var() / self.data[self.response].to_numpy().var()),
            "ar1": model.ar1,
            "residual_lag1": float(lagged / max(residuals @ residuals, 1e-300)),
            "converged": model.converged,
        }

    def _cautions(self, found: dict[str, Any]) -> list[str]:
        cautions = [] if found["converged"] else ["The choice of smoothness did not converge."]
        if not found["ar1"] and found["residual_lag1"] > max(0.2, 3 / np.sqrt(found["n"])):
            cautions.append(
                f"Neighbouring residuals correlate at {found['residual_lag1']:.2f}, so the bands "
                'are too narrow. Try ar1="estimate".'
            )
        return cautions

    def _headline(self) -> list[str]:
        found = self._findings()
        fit = f"{self.response}: {found['n']:,} rows, residual SD {found['residual_sd']:.3g}"
        return [
            fit + (f", AR(1) {found['ar1']:.3f}" if found["ar1"] else ""),
            *(f"{name}: edf {edf:.2f}" for name, edf in found["edf"].items()),
            *(f"{name}: {effect}" for name, effect in list(found["effects"].items())[:12]),
            *self._cautions(found),
        ]

    def _figure(self) -> "Figure":
        panels: list[tuple[Term, str | None]] = []
        for term in self.model.terms:
            split = isinstance(term, Interaction) and term.by
            panels += [(term, level) for level in (self._levels(term) if split else [None])]
        rows = len(panels) // 2 + 1
        figure, grid = new_figure(rows, 2, height=2.9 * rows, squeeze=False)
        for axes, (term, level) in zip(grid.flat, panels, strict=False):
            axes.set_title(term.name + (f": {level}" if level else ""))
            if isinstance(term, Interaction):
                self._draw_surface(axes, term, level)
            else:
                (self._draw_curves if term.numbers else self._draw_levels)(axes, term)
                axes.set_ylabel(f"Effect on {self.response}")
        stride = slice(None, None, len(self.residuals) // _MOST_POINTS + 1)
        fitted, last = self.data[self.response].to_numpy() - self.residuals, grid.flat[len(panels)]
        last.plot(fitted[stride], self.residuals[stride], ".", color=GREY, markersize=3)
        last.set(title="Residuals", xlabel=f"Fitted {self.response}", ylabel="Residual")
        for unused in grid.flat[len(panels) + 1 :]:
            unused.remove()
        return figure

    def _levels(self, term: Term) -> list[Any]:
        return self.data[term.factors[0]].unique().sort()[:_MOST_LEVELS_DRAWN].to_list()

    def _draw_curves(self, axes: "Axes", term: Term) -> None:
        x = term.numbers[0]
        grid = self._grid(term, 150)
        curve = self.predict(grid, term.name).select("estimate", "low", "high").to_numpy()
        for level, colour in zip(
            self._levels(term) if term.factors else [None], COLOURS, strict=False
        ):
            rows = (grid[term.factors[0]] == level).to_numpy() if term.factors else slice(None)
            centre, low, high = curve[rows].T
            band(axes, grid[x].to_numpy()[rows], centre, low, high, colour, level)
        if term.factors:
            axes.legend(title=term.factors[0])
        axes.set_xlabel(x)

    def _draw_levels(self, axes: "Axes", term: Term) -> None:
        grid = self._grid(term, 0)
        effects = self.predict(grid, term.name)
        x = grid.to_series().to_list() if grid.height <= 12 else list(range(1, grid.height + 1))
        axes.errorbar(x, effects["estimate"], Z95 * effects["se"], fmt="o", color=BLUE)
        axes.set_xlabel(term.name if grid.height <= 12 else f"{term.name}, in sorted order")

    def _draw_surface(self, axes: "Axes", term: Interaction, level: str | None) -> None:
        grid = self._grid(term, 60)
        grid = grid.filter(pl.col(term.by) == level) if term.by else grid
        x, y = (grid[name].to_numpy().reshape(60, 60) for name in term.numbers)
        surface = self.model.predict(_arrays(grid), term.name).reshape(60, 60)
        reach = np.abs(surface).max()
        mesh = axes.pcolormesh(
            x, y, surface, cmap="RdBu_r", vmin=-reach, vmax=reach, rasterized=True
        )
        axes.figure.colorbar(mesh, label=f"Effect on {self.response}")
        axes.set(xlabel=term.first.x, ylabel=term.second.x)

    def _sections(self) -> list[Section]:
        found = self._findings()
        key = {
            "Rows": f"{found['n']:,}",
            "Variance explained": f"{found['r2']:.1%}",
            "Residual SD": f"{found['residual_sd']:.3g}",
        } | ({"AR(1) coefficient": f"{found['ar1']:.3f}"} if found["ar1"] else {})
        effects = {
            "Effect": list(found["effects"]),
            "Estimate": list(map(str, found["effects"].values())),
        }
        edf = {"Term": list(found["edf"]), "Degrees of freedom": list(found["edf"].values())}
        caption = f"Each term with its 95% band, for up to {_MOST_LEVELS_DRAWN} levels of a group."
        return [
            Section("", [KeyFigures(key), *map(Caution, self._cautions(found))]),
            Section("Terms", [Plot(self._figure(), caption), Rows(pl.DataFrame(edf))]),
            Section("Coefficients", [Rows(pl.DataFrame(effects))]),
        ]


def _beside(ours: pl.DataFrame, added: pl.DataFrame) -> pl.DataFrame:
    """A user's column keeps its name where one of the `added` would take it."""
    return ours.hstack(added.rename(lambda name: f"{name}_gam" if name in ours else name))
