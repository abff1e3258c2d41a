"""A fitted additive model, as its user sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.errors import check_choice
from physiostat.gam.figures import MOST_LEVELS_DRAWN, term_panels
from physiostat.gam.variables import as_arrays, read_terms
from physiostat.io.tables import Source
from physiostat.report.page import Caution, KeyFigures, Plot, Rows, Section
from physiostat.result import Result
from physiostat.stats.estimate import Z95, Estimate
from physiostat.stats.gam.model import INTERCEPT, AdditiveFit, Choice
from physiostat.stats.gam.terms import (
    Adaptive,
    Cyclic,
    Factor,
    Linear,
    RandomIntercept,
    Term,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
            frame = read_terms(source, needed, columns).frame
        complete = frame.select(pl.all_horizontal(pl.all().is_not_null())).to_series().to_numpy()
        estimate, se = np.full((2, frame.height), np.nan)
        known = as_arrays(frame.filter(complete))
        estimate[complete] = self.model.predict(known, terms)
        se[complete] = self.model.standard_error(known, terms)
        limits = {"low": estimate - Z95 * se, "high": estimate + Z95 * se}
        return pl.DataFrame({"estimate": estimate, "se": se, **limits}).fill_nan(None)

    def curve(self, term: str, points: int = 101) -> pl.DataFrame:
        """A term over the range of its variables, at each level: those, then as `predict`."""
        check_choice("term", term, [known.name for known in self.model.terms])
        grid = self.grid(self.model.chosen(term)[0], points)
        return _beside(grid, self.predict(grid, term))

    def grid(self, term: Term, points: int) -> pl.DataFrame:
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
        arrays = as_arrays(self.data)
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
                base, *levels = np.unique(as_arrays(self.data.select(term.x))[term.x])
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
        return term_panels(self)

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
        caption = f"Each term with its 95% band, for up to {MOST_LEVELS_DRAWN} levels of a group."
        return [
            Section("", [KeyFigures(key), *map(Caution, self._cautions(found))]),
            Section("Terms", [Plot(self._figure(), caption), Rows(pl.DataFrame(edf))]),
            Section("Coefficients", [Rows(pl.DataFrame(effects))]),
        ]


def _beside(ours: pl.DataFrame, added: pl.DataFrame) -> pl.DataFrame:
    """A user's column keeps its name where one of the `added` would take it."""
    return ours.hstack(added.rename(lambda name: f"{name}_gam" if name in ours else name))
