"""What `fit` returns."""

from dataclasses import astuple, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import polars as pl

from physiostat.io.models import SavedModel
from physiostat.perfusion import fit_report
from physiostat.perfusion.design import TERM_GROUPS
from physiostat.perfusion.dynamics import adaptation_time_min, slow_half_life_min
from physiostat.perfusion.model import GarixModel
from physiostat.perfusion.physiology import KIRKLIN_Q10, kirklin_vo2i
from physiostat.perfusion.static import StaticModel
from physiostat.report.page import Section
from physiostat.result import Result
from physiostat.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FitResult(Result):
    """`pooled` is the paper's estimate, and is `model` itself under the published preset.

    r2: of the next minute's change, out of sample, with its spread over the repeats.
    scatter: (2, points), temperature and VO2i of a random sample of minutes.
    minutes_modelled: the valid minutes, less those that serve only as a segment's history.
    A table is None where there are too few operations for it.
    """

    title: ClassVar[str] = "Oxygen demand on bypass"
    model: GarixModel
    pooled: GarixModel
    static: StaticModel
    r2: Estimate
    importance: pl.DataFrame | None
    lag_comparison: pl.DataFrame | None
    bands: pl.DataFrame
    by: str | None
    subgroups: pl.DataFrame | None
    autocorrelation: pl.DataFrame
    operations: pl.DataFrame
    scatter: np.ndarray
    minutes_valid: int
    minutes_modelled: int

    @property
    def k(self) -> Estimate:
        return self.model.k

    @property
    def q10(self) -> Estimate:
        return self.model.q10

    @property
    def operations_used(self) -> int:
        return int((self.operations["valid_min"] > 0).sum())

    @cached_property
    def adaptation_min(self) -> float:
        return adaptation_time_min(self.model)

    @cached_property
    def demand(self) -> pl.DataFrame:
        """tVO2i by temperature, with the other three curves beside it."""
        table = self.model.demand_table()
        temp_c = table["temp_c"].to_numpy()
        return table.with_columns(
            pooled=np.array([self.pooled.demand(t).estimate for t in temp_c]),
            static=self.static.vo2i(temp_c),
            kirklin=kirklin_vo2i(temp_c),
        )

    @cached_property
    def coefficients(self) -> pl.DataFrame:
        terms = self.model.terms
        rows = [
            (name, label, *astuple(self.model.coefficient(name)))
            for label, group in zip(TERM_GROUPS, terms.groups, strict=True)
            for name in terms.names[group]
        ]
        table = pl.DataFrame(rows, ["term", "term_group", "estimate", "low", "high"], orient="row")
        model = self.model
        se = model.draws.std(axis=0) if model.levels else np.sqrt(np.diag(model.cov))
        return table.with_columns(se=pl.when(pl.col("estimate").is_not_nan()).then(se))

    def tables(self) -> dict[str, pl.DataFrame]:
        tables = {
            "demand": self.demand,
            "coefficients": self.coefficients,
            "importance": self.importance,
            "lags": self.lag_comparison,
            "bands": self.bands,
            "subgroups": self.subgroups,
            "autocorrelation": self.autocorrelation,
            "operations": self.operations,
        }
        return {name: table for name, table in tables.items() if table is not None}

    def _saved_model(self) -> SavedModel:
        return self.model.saved()

    def _findings(self) -> dict[str, Any]:
        model, levels = self.model, self.model.levels
        return {
            "preset": "default" if levels else "published",
            "lags": model.terms.lags,
            "k": model.k,
            "q10": model.q10,
            "q10_identified": not model.q10_problem,
            "q10_problem": model.q10_problem or None,
            "tvo2i_at_37": model.demand(37),
            "demand_sd": model.level_sd,
            "sensor_sd_pct": levels.sensor_sd_pct if levels else None,
            "sigma": model.sigma,
            "adaptation_min": self.adaptation_min,
            "slow_half_life_min": slow_half_life_min(model),
            "oer_90th_centile": model.usual_oer[1],
            "r2_out_of_sample": self.r2,
            "published": {"k": self.pooled.k, "q10": self.pooled.q10},
            "static": self.static,
            "kirklin_q10": KIRKLIN_Q10,
            "importance": self.importance,
            "bands": self.bands,
            "subgroups": self.subgroups,
            "operations": self.operations_used,
            "minutes_valid": self.minutes_valid,
            "minutes_modelled": self.minutes_modelled,
        }

    def _headline(self) -> list[str]:
        model = self.model
        q10 = f"not identified: {model.q10_problem}" if model.q10_problem else f"{model.q10:.2f}"
        lines = [
            f"GARIX+({model.terms.lags}) on {self.operations_used:,} operations, "
            f"{self.minutes_valid:,} minutes",
            f"Q10 {q10}",
            f"k {model.k:.3f} per minute",
        ]
        if model.levels:
            lines.append(f"Pooled, as published: Q10 {self.pooled.q10:.2f}, k {self.pooled.k:.3f}")
        return lines

    def _figure(self) -> "Figure":
        return fit_report.demand_figure(self)

    def _sections(self) -> list[Section]:
        return fit_report.sections(self)
