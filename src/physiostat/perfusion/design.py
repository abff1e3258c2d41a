"""The GARIX+ regression. With y = logit OER and x each of log CI, log Hb, log SaO2 and T:

y[t+1] − y[t] = η0 + η1 log VO2i[t] + η2 T[t]                   disequilibrium
              + Σ_{n=1..N} β_n (y[t−n+1] − y[t−n])              autoregressive
              + Σ_x Σ_{n=0..N} γ_xn (x[t−n+1] − x[t−n]) + ε     exogenous
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from physiostat.perfusion.segments import Segments
from physiostat.stats.gam.splines import Spline, dense

TERM_GROUPS = ("disequilibrium", "autoregressive", "exogenous")
TERM_GROUP_WORDS = (
    "Disequilibrium is the pull towards demand, autoregressive is extraction's own recent "
    "changes, and exogenous is the changes in flow, Hb, SaO2 and temperature."
)
_STATE_NAMES = ("log_ci", "log_hb", "log_sao2", "temp")
_ONE_DAY_Y = 1 / 365.25


@dataclass(frozen=True)
class Terms:
    """The columns: intercept, log VO2i, temperature terms, body terms, β, then γ by variable.

    knots_c: log demand is a natural cubic spline of temperature with these knots.
    bend_c: log demand is a line that bends at this temperature.
    by_body: log demand also depends on log age, log weight and their product.
    """

    lags: int
    knots_c: tuple[float, ...] = ()
    bend_c: float | None = None
    by_body: bool = False

    @cached_property
    def names(self) -> list[str]:
        temperature = [f"temp_spline{n}" for n in range(1, len(self.knots_c))] or ["temp"]
        temperature += ["temp_above_bend"] * (self.bend_c is not None)
        body = ["log_age", "log_weight", "log_age_x_log_weight"] * self.by_body
        own = [f"d_logit_oer_{n}" for n in range(1, self.lags + 1)]
        set_ = [f"d_{name}_{n}" for name in _STATE_NAMES for n in range(self.lags + 1)]
        return ["intercept", "log_vo2i", *temperature, *body, *own, *set_]

    @cached_property
    def groups(self) -> tuple[slice, slice, slice]:
        """The columns of each of `TERM_GROUPS`."""
        own = self.names.index("d_logit_oer_1")
        return slice(0, own), slice(own, own + self.lags), slice(own + self.lags, len(self.names))

    def body_columns(self, body: np.ndarray) -> np.ndarray:
        """From (rows, 2) age and weight. A child under a day old counts as one day."""
        if not self.by_body:
            return np.empty((len(body), 0))
        age, weight = np.log(np.maximum(body[:, 0], _ONE_DAY_Y)), np.log(body[:, 1])
        return np.column_stack([age, weight, age * weight])

    def demand_columns(self, temp_c: np.ndarray, body: np.ndarray) -> np.ndarray:
        """The temperature terms and the body terms."""
        columns = [self._spline(temp_c) if self.knots_c else temp_c]
        if self.bend_c is not None:
            columns.append(np.maximum(temp_c - self.bend_c, 0))
        return np.column_stack([*columns, self.body_columns(body)])

    def _spline(self, temp_c: np.ndarray) -> np.ndarray:
        """A column for each knot but the first, whose value the intercept holds."""
        spline = Spline(np.array(self.knots_c), cyclic=False)
        return dense(spline.rows(temp_c), spline.width) @ spline.from_values[:, 1:]

    def matrix(self, segments: Segments) -> np.ndarray:
        """[X y], with a row for each of `segments.rows(lags)`."""
        rows = segments.rows(self.lags)
        demand, own, exogenous = self.groups
        columns = np.empty((len(self.names) + 1, len(rows)))
        columns[0], columns[1] = 1, np.log(segments.vo2i[rows])
        columns[2 : demand.stop] = self.demand_columns(segments.temp_c[rows], segments.body[rows]).T
        lagged = segments.changes.take(rows + 1 - np.arange(self.lags + 1)[:, None], axis=1)
        columns[own], columns[-1] = lagged[0, 1:], lagged[0, 0]
        columns[exogenous] = lagged[1:].reshape(4 * (self.lags + 1), len(rows))
        return columns.T

    def gram(self, segments: Segments) -> np.ndarray:
        """[X y]'[X y]."""
        matrix = self.matrix(segments)
        return matrix.T @ matrix
