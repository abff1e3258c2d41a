"""The models of pulse pressure in a window: ours, and the two published ones.

PP = α + f(position in the breath) + f(time) [+ f(last interval) + f(the one before)] + ε
PPV = 100 (max − min of the respiratory effect) / α
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from physiostat.stats.cycles import CycleFit, Series, cycle_draws, fit_cycles
from physiostat.stats.estimate import Estimate

CURVE_POSITIONS = np.linspace(0, 1, 101)
_PUBLISHED_DRAWS = 5000


@dataclass(frozen=True)
class PulseFit:
    """`parts` holds the terms at the beats. `draws` of the respiratory curve may be absent."""

    parts: CycleFit
    draws: np.ndarray | None = None

    @property
    def ppv_pct(self) -> Estimate:
        return Estimate(*(100 / self.parts.level * self.parts.span).tolist())


def fit_default(series: Sequence[Series], seed: int, jobs: int | None) -> list[PulseFit]:
    return [PulseFit(parts) for parts in fit_cycles(series, seed, jobs)]


def default_with_draws(series: Series, seed: int) -> PulseFit:
    return PulseFit(fit_cycles([series], seed)[0], cycle_draws(series, CURVE_POSITIONS, seed))


def fit_published(series: Series, intervals_s: np.ndarray | None, seed: int) -> PulseFit:
    """Enevoldsen's model or, given the two preceding intervals (beats, 2), Wyffels'."""
    from physiostat.stats.gam.fit import fit_gam
    from physiostat.stats.gam.gcv import gcv_residuals
    from physiostat.stats.gam.terms import Cubic, Cyclic, Term

    data = {"position": series.position, "time_s": series.time_s}
    terms: list[Term] = [Cyclic("position", 10, min_sp=2), Cubic("time_s", 10, min_sp=10)]
    if intervals_s is not None:
        terms = [Cyclic("position", 4), Cubic("time_s", 5, shrink=True)]
        for name, interval_s in zip(("rr0", "rr1"), intervals_s.T, strict=True):
            data[name] = gcv_residuals(series.position, interval_s)
            terms.append(Cubic(name, 10, shrink=True))
    fit = fit_gam(data, series.y, terms)
    circle = {"position": CURVE_POSITIONS}
    draws = (
        fit.draws(_PUBLISHED_DRAWS, np.random.default_rng(seed)) @ fit.design(circle, "position").T
    )
    span = Estimate.from_draws(np.ptp(draws, axis=1), np.ptp(fit.predict(circle, "position")))
    cycle, trend, fitted = (
        fit.predict(data, "position"),
        fit.predict(data, "time_s"),
        fit.predict(data),
    )
    parts = CycleFit(
        np.array([span.estimate, span.low, span.high]),
        fit.intercept,
        cycle,
        trend,
        fitted - fit.intercept - cycle - trend,
        series.y - fitted,
    )
    return PulseFit(parts, draws)
