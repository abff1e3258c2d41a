"""A GARIX+ model: its coefficients, the demand that they imply, and its saved form.

k = −η1,    log tVO2i = −(η0 + η2 T + …) / η1,    Q10 = tVO2i(T + 10) / tVO2i(T)
"""

import math
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_range
from physiostat.io.models import ModelSource, SavedModel, resolve_model
from physiostat.io.provenance import Provenance
from physiostat.perfusion.columns import AGE, SETTINGS, WEIGHT
from physiostat.perfusion.design import Terms
from physiostat.perfusion.levels import level_columns, shrunk_intercepts
from physiostat.perfusion.physiology import HUFNER_ML_G
from physiostat.perfusion.segments import Segments
from physiostat.stats.estimate import Estimate

KIND, VERSION = "perfusion", 1
UNKNOWN = Estimate(math.nan, math.nan, math.nan)
PROFILE_SCORES = np.linspace(-3, 3, 25)
_DRAWS = 10_000
LEAST_TEMP_SPREAD_C = 0.5
_WIDEST_Q10_RATIO = 5
_ARRAYS = ("coef", "cov", "baseline", "ranges", "typical_body", "usual_oer")
_NUMBERS = ("df", "sigma", "temp_spread_c", "hufner_ml_g", "seed")


@dataclass(frozen=True)
class Levels:
    """How operations differ, on the scale of the regression's intercept.

    A segment's intercept has mean `level terms · coef − [1, body terms] · centre` and variance
    `ratio · σ²`. `sd` is its spread over all operations.
    profile: how the model's coefficients shift with `ratio` at each of `PROFILE_SCORES`.
    """

    coef: np.ndarray
    centre: np.ndarray
    ratio: float
    sd: float
    profile: np.ndarray
    sensor_sd_pct: Estimate
    sensor_capped: bool


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GarixModel:
    """`coef` and `cov` follow `terms.names`; a term that the data lacked has 0 in both.

    df: the degrees of freedom of `cov`, which leaves out `levels.profile`.
    baseline, ranges: the median (4,) and the central 99% (4, 2) of `SETTINGS` in the data.
    typical_body: the median age and weight, where demand depends on them.
    usual_oer: the 0.5th, 90th and 99.5th centiles of OER.
    temp_spread_c: the SD of the temperature from which Q10 was learnt.
    """

    terms: Terms
    coef: np.ndarray
    cov: np.ndarray
    df: int
    sigma: float
    baseline: np.ndarray
    ranges: np.ndarray
    typical_body: np.ndarray
    usual_oer: np.ndarray
    temp_spread_c: float
    levels: Levels | None = None
    hufner_ml_g: float = HUFNER_ML_G
    seed: int = 0
    provenance: Provenance = field(default_factory=Provenance)

    def __repr__(self) -> str:
        simulated = " (simulated data)" * self.provenance.simulated
        return f"GARIX+({self.terms.lags}){simulated}: k {self.k:.3f}, Q10 {self.q10:.2f}"

    @property
    def typical_settings(self) -> dict[str, float]:
        """The median flow, Hb, SaO2 and temperature, from which a plan starts."""
        return dict(zip(SETTINGS, self.baseline.tolist(), strict=True))

    @property
    def beta(self) -> np.ndarray:
        return self.coef[self.terms.groups[1]]

    @property
    def gamma(self) -> np.ndarray:
        """(4, lags + 1)."""
        return self.coef[self.terms.groups[2]].reshape(4, -1)

    @cached_property
    def draws(self) -> np.ndarray:
        """Monte Carlo draws of `coef`: a multivariate t, about a point on the levels' profile."""
        rng = np.random.default_rng(self.seed)
        values, vectors = np.linalg.eigh(self.cov)
        root = (vectors * values.clip(0) ** 0.5) @ vectors.T * (np.diag(self.cov) > 0)
        tails = np.sqrt(self.df / rng.chisquare(self.df, (_DRAWS, 1)))
        draws = self.coef + tails * rng.standard_normal((_DRAWS, len(root))) @ root
        if self.levels:
            scores = np.sort(rng.standard_normal(_DRAWS))
            draws += np.transpose(
                [np.interp(scores, PROFILE_SCORES, c) for c in self.levels.profile.T]
            )
        return draws

    def coefficient(self, name: str, sign: int = 1) -> Estimate:
        place = self.terms.names.index(name)
        value, se = sign * float(self.coef[place]), float(np.sqrt(self.cov[place, place]))
        if value == se == 0:
            return UNKNOWN
        if self.levels:
            return Estimate.from_draws(sign * self.draws[:, place], value)
        from scipy.special import stdtrit

        reach = float(stdtrit(self.df, 0.975)) * se
        return Estimate(value, value - reach, value + reach)

    @cached_property
    def k(self) -> Estimate:
        return self.coefficient("log_vo2i", sign=-1)

    @property
    def level_sd(self) -> float:
        """The SD of log demand between operations."""
        return self.levels.sd / -self.coef[1] if self.levels and self.has_demand else math.nan

    @property
    def has_demand(self) -> bool:
        """Demand is a ratio with k below the line, so it needs k to be clearly positive."""
        return self.k.low > 0

    def require_demand(self) -> None:
        if not self.has_demand:
            raise InputError(
                f"This model's k is {self.k:.3f}, not clearly above zero, so it gives no oxygen "
                "demand. Fit it to more or longer operations."
            )

    def body(self, age_y: float | None = None, weight_kg: float | None = None) -> np.ndarray:
        """A patient's age and weight; the typical patient's if neither is given."""
        if age_y is None and weight_kg is None:
            return self.typical_body
        if not self.terms.by_body:
            raise InputError("This model takes no age or weight. Fit it with --age-weight.")
        if age_y is None or weight_kg is None:
            raise InputError("Give both age_y and weight_kg, or neither.")
        check_range("age_y", age_y, *AGE.plausible)
        check_range("weight_kg", weight_kg, *WEIGHT.plausible)
        return np.array([age_y, weight_kg])

    @cached_property
    def _demand_coef(self) -> np.ndarray:
        return np.delete(self.coef[self.terms.groups[0]], 1) / -self.coef[1]

    @cached_property
    def _demand_draws(self) -> np.ndarray:
        """Of (α0, α1, …)."""
        eta = self.draws[:, self.terms.groups[0]]
        return np.delete(eta, 1, axis=1) / -eta[:, 1:2]

    def _demand_rows(self, temp_c: Any, body: np.ndarray | None) -> np.ndarray:
        flat = np.ravel(temp_c).astype(float)
        bodies = np.broadcast_to(self.typical_body if body is None else body, (len(flat), 2))
        return np.column_stack([np.ones(len(flat)), self.terms.demand_columns(flat, bodies)])

    def log_demand(self, temp_c: Any, body: np.ndarray | None = None) -> np.ndarray:
        """log tVO2i, in the shape of `temp_c`."""
        return (self._demand_rows(temp_c, body) @ self._demand_coef).reshape(np.shape(temp_c))

    def _exp_of(self, row: np.ndarray) -> Estimate:
        logs = Estimate.from_draws(self._demand_draws @ row, self._demand_coef @ row)
        return Estimate(*np.exp(np.clip([logs.estimate, logs.low, logs.high], -50, 50)).tolist())

    def knows_demand_at(self, temp_c: Any) -> Any:
        """Without a Q10, demand is known only near the usual temperature."""
        near = np.abs(temp_c - self.baseline[3]) <= 1
        return self.has_demand & (near | (not self.q10_problem))

    def demand(self, temp_c: float, body: np.ndarray | None = None) -> Estimate:
        """tVO2i in mL/min/m², for the typical patient."""
        known = self.knows_demand_at(temp_c)
        return self._exp_of(self._demand_rows(temp_c, body)[0]) if known else UNKNOWN

    def demand_table(self) -> pl.DataFrame:
        """tVO2i at each whole degree that the data span."""
        degrees = np.arange(round(self.ranges[3, 0]), round(self.ranges[3, 1]) + 1)
        rows = [(int(t), *asdict(self.demand(t)).values()) for t in degrees]
        return pl.DataFrame(rows, ["temp_c", "tvo2i", "low", "high"], orient="row")

    def q10_between(self, cold_c: float, warm_c: float) -> tuple[Estimate, str]:
        """The mean Q10 over a range; or `UNKNOWN`, and why the data cannot identify it."""
        if self.temp_spread_c < LEAST_TEMP_SPREAD_C or warm_c <= cold_c:
            where = " within operations" * (self.levels is not None)
            return UNKNOWN, f"temperature hardly varies{where} (SD {self.temp_spread_c:.2f} °C)"
        if not self.has_demand:
            return UNKNOWN, f"k is {self.k:.3f}, not clearly above zero"
        cold, warm = self._demand_rows([cold_c, warm_c], None)
        q10 = self._exp_of((warm - cold) * 10 / (warm_c - cold_c))
        if q10.high > _WIDEST_Q10_RATIO * q10.low:
            return UNKNOWN, f"its interval runs from {q10.low:.2g} to {q10.high:.3g}"
        return q10, ""

    @cached_property
    def _overall_q10(self) -> tuple[Estimate, str]:
        return self.q10_between(*self.ranges[3])

    @property
    def q10(self) -> Estimate:
        return self._overall_q10[0]

    @property
    def q10_problem(self) -> str:
        """Why Q10 is not identified; empty if it is."""
        return self._overall_q10[1]

    def residuals(self, segments: Segments) -> tuple[np.ndarray, np.ndarray]:
        """Each row's residual, and each segment's own intercept."""
        matrix, starts = self.terms.matrix(segments), segments.starts
        residuals = matrix[:, -1] - matrix[:, :-1] @ self.coef
        if self.levels is None:
            return residuals, np.zeros(len(starts))
        sizes = segments.length[starts] - self.terms.lags - 1
        body = np.c_[np.ones(len(starts)), self.terms.body_columns(segments.body[starts])]
        prior = level_columns(segments, self.terms.lags) @ self.levels.coef
        sums = np.add.reduceat(residuals, np.cumsum(sizes) - sizes)
        own = shrunk_intercepts(prior - body @ self.levels.centre, sums, sizes, self.levels.ratio)
        return residuals - np.repeat(own, sizes), own

    def own_levels(self, segments: Segments, operations: int) -> np.ndarray:
        """Each operation's log demand less the typical patient's; NaN if it has no segment."""
        totals, weights = np.zeros(operations), np.zeros(operations)
        for block in segments.split(np.arange(operations) // 200) if len(segments.oer) else []:
            owner, sizes = block.operation[block.starts], block.length[block.starts]
            np.add.at(totals, owner, sizes * self.residuals(block)[1])
            np.add.at(weights, owner, sizes)
        return totals / np.where(weights > 0, weights, np.nan) / -self.coef[1]

    def saved(self) -> SavedModel:
        fields = {name: getattr(self, name) for name in (*_NUMBERS, "terms", "levels")}
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        return SavedModel(KIND, VERSION, fields, arrays, self.provenance.simulated)


def open_model(model: ModelSource) -> GarixModel:
    """From a saved model's folder, the results folder that holds it, or a fit."""
    return resolve_model(model, GarixModel, KIND, VERSION, _restore)


def _restore(saved: SavedModel) -> GarixModel:
    terms, levels = saved.fields["terms"], saved.fields["levels"]
    if levels:
        arrays = {name: np.array(levels[name]) for name in ("coef", "centre", "profile")}
        levels = Levels(**levels | arrays | {"sensor_sd_pct": Estimate(**levels["sensor_sd_pct"])})
    parts: dict[str, Any] = {name: saved.fields[name] for name in _NUMBERS} | dict(saved.arrays)
    return GarixModel(
        terms=Terms(**terms | {"knots_c": tuple(terms["knots_c"])}),
        levels=levels,
        provenance=saved.provenance,
        **parts,
    )
