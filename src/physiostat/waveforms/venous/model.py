"""The decomposition of one section.

pressure = α + f(time since the P wave) + f(position in the breath) + f(both) + f(time) + ε
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from physiostat.stats.estimate import Z95, Estimate
from physiostat.stats.gam.fit import fit_gam
from physiostat.stats.gam.model import INTERCEPT, AdditiveFit
from physiostat.stats.gam.terms import Adaptive, Cubic, Cyclic, Interaction, Term
from physiostat.waveforms.venous.samples import Samples, without_gross_artefacts, without_odd_beats

# Each part's name in the output, and its term's name in the model.
PARTS = {
    "cardiac": "cardiac_s",
    "resp": "resp_pos",
    "interaction": "cardiac_s:resp_pos",
    "trend": "time_s",
}
END_EXPIRATION = 0.95
BREATH_POSITIONS = (0.15, 0.3, 0.5, END_EXPIRATION)
_GRID = 201
_DRAWS = 1000
_FOLDS = 12


@dataclass(frozen=True)
class Settings:
    published: bool
    adaptive: bool
    ar1: float | Literal["estimate"]
    gamma: float

    def terms(self, samples: Samples) -> list[Term]:
        resp = Adaptive("resp_pos", 60, ends=(0, 1)) if self.adaptive else Cyclic("resp_pos", 30)
        cardiac_k, resp_k = (40, 30) if self.published else (24, 18)
        return [
            Cubic("cardiac_s", 40),
            resp,
            Interaction(Cubic("cardiac_s", cardiac_k), Cyclic("resp_pos", resp_k)),
            Cubic("time_s", 10 if self.published else _trend_knots(samples)),
        ]


def _trend_knots(samples: Samples) -> int:
    """A knot every breath and a half at most: a trend any freer could mimic the breath."""
    return int(np.clip(samples.frame["breath"].n_unique() / 1.5, 3, 150))


def _variables(samples: Samples) -> dict[str, np.ndarray]:
    return {name: samples[name] for name in ("cardiac_s", "resp_pos", "time_s")}


def _folds(samples: Samples) -> np.ndarray:
    return np.unique(samples["breath"], return_inverse=True)[1] % _FOLDS


def screened(samples: Samples) -> Samples:
    samples = without_gross_artefacts(samples)
    rough = [
        Cubic("cardiac_s", 20),
        Cyclic("resp_pos", 15),
        Interaction(Cubic("cardiac_s", 8), Cyclic("resp_pos", 6)),
        Cubic("time_s", _trend_knots(samples)),
    ]
    variables, pressure = _variables(samples), samples["cvp_mmHg"]
    residual = pressure - fit_gam(variables, pressure, rough).predict(variables)
    return without_odd_beats(samples, residual)


@dataclass(frozen=True, eq=False)
class SectionFit:
    """The fitted model of one section, and what is read from it."""

    samples: Samples
    model: AdditiveFit
    seed: int

    @classmethod
    def of(cls, samples: Samples, settings: Settings, seed: int) -> "SectionFit":
        model = fit_gam(
            _variables(samples),
            samples["cvp_mmHg"],
            settings.terms(samples),
            gamma=settings.gamma,
            ar1=settings.ar1,
            starts=samples.starts,
            # Beats differ in shape from breath to breath, which AR(1) noise does not describe.
            folds=None if settings.published else _folds(samples),
        )
        return cls(samples, model, seed)

    @property
    def span_s(self) -> tuple[float, float]:
        return float(self.samples["time_s"][0]), float(self.samples["time_s"][-1])

    @cached_property
    def beat_s(self) -> float:
        """The median beat's length."""
        return float(np.median(self.samples.lengths_s("beat")))

    @cached_property
    def fitted(self) -> pl.DataFrame:
        variables = _variables(self.samples)
        parts = {f"{p}_mmHg": self.model.predict(variables, term) for p, term in PARTS.items()}
        total = self.model.intercept + sum(parts.values())
        return pl.DataFrame(
            {
                "time_s": variables["time_s"],
                "fitted_mmHg": total,
                **parts,
                "observed_mmHg": self.samples["cvp_mmHg"],
                "residual_mmHg": self.samples["cvp_mmHg"] - total,
                "cardiac_s": variables["cardiac_s"],
                "resp_pos": variables["resp_pos"],
            }
        )

    def grid(self, part: str) -> dict[str, np.ndarray]:
        """Where a part is drawn and measured. Few beats outlast the median, so it stops there."""
        ends = {"cardiac": (0, self.beat_s), "resp": (0, 1), "trend": self.span_s}[part]
        return {PARTS[part]: np.linspace(*ends, _GRID)}

    def curve(self, part: str) -> pl.DataFrame:
        """`x, effect_mmHg, low_mmHg, high_mmHg`. The trend includes the mean."""
        grid = self.grid(part)
        terms = [PARTS[part], INTERCEPT] if part == "trend" else PARTS[part]
        return self._band(grid[PARTS[part]], grid, terms)

    def beat_at(self, position: float) -> pl.DataFrame:
        """The expected beat if the breath stood still at `position`, without the trend."""
        grid = self.grid("cardiac")
        terms = [INTERCEPT, *(PARTS[part] for part in ("cardiac", "resp", "interaction"))]
        return self._band(grid["cardiac_s"], {**grid, "resp_pos": position}, terms)

    @cached_property
    def beat_shapes(self) -> dict[float, pl.DataFrame]:
        return {position: self.beat_at(position) for position in BREATH_POSITIONS}

    def _band(self, x: np.ndarray, data: dict[str, Any], terms: str | list[str]) -> pl.DataFrame:
        centre = self.model.predict(data, terms)
        reach = Z95 * self.model.standard_error(data, terms)
        return pl.DataFrame(
            {"x": x, "effect_mmHg": centre, "low_mmHg": centre - reach, "high_mmHg": centre + reach}
        )

    @cached_property
    def measures(self) -> dict[str, Estimate]:
        model = self.model
        measures = {"mean_mmHg": self._level((np.arange(50) + 0.5) / 50)}
        if self.samples.knows_inspiration:
            measures["end_expiratory_mmHg"] = self._level(np.array([END_EXPIRATION]))
        draws = model.draws(_DRAWS, np.random.default_rng(self.seed))
        for part in ("cardiac", "resp"):
            columns = model.columns(PARTS[part])
            design = model.design(self.grid(part), PARTS[part])[:, columns]
            curve = design @ model.coef[columns]
            extremes = design[curve.argmax()] - design[curve.argmin()]
            se = max(
                np.ptp(draws[:, columns] @ design.T, axis=1).std(),
                np.linalg.norm(model.jackknife[:, columns] @ extremes),
            )
            measures[f"{part}_range_mmHg"] = Estimate.from_se(np.ptp(curve), float(se))
        return measures

    def _level(self, positions: np.ndarray) -> Estimate:
        """The mean over whole beats at these positions in the breath.

        The intercept would also count the broken beat and breath at each end of the section.
        """
        lengths_s = np.sort(self.samples.lengths_s("beat"))
        # Equal shares of the time that all beats together spend at each `cardiac_s`.
        steps_s = np.diff(lengths_s, prepend=0)
        spent_s = np.cumsum([0, *(steps_s * np.arange(len(lengths_s), 0, -1))])
        cardiac_s = np.interp((np.arange(200) + 0.5) / 200, spent_s / spent_s[-1], [0, *lengths_s])
        model = self.model
        weights = model.design({"cardiac_s": cardiac_s}, [INTERCEPT, "cardiac_s"]).mean(axis=0)
        weights += model.design({"resp_pos": positions}, "resp_pos").mean(axis=0)
        if len(positions) == 1:
            both = {"cardiac_s": cardiac_s, "resp_pos": positions}
            weights += model.design(both, PARTS["interaction"]).mean(axis=0)
        se = max(
            np.sqrt(weights @ model.covariance @ weights), np.linalg.norm(model.jackknife @ weights)
        )
        return Estimate.from_se(weights @ model.coef, float(se))

    def findings(self) -> dict[str, Any]:
        fitted, samples = self.fitted, self.samples
        residual = fitted["residual_mmHg"].to_numpy()
        linked = ~samples.starts[1:]
        return {
            "start_s": self.span_s[0],
            "end_s": self.span_s[1],
            **self.measures,
            "intercept_mmHg": self.model.intercept,
            "interaction_sd_mmHg": float(fitted["interaction_mmHg"].to_numpy().std()),
            "n_samples": fitted.height,
            "n_beats": samples.frame["beat"].n_unique(),
            "n_breaths": samples.frame["breath"].n_unique(),
            "hr_per_min": 60 / self.beat_s,
            "rr_per_min": 60 / float(np.median(samples.lengths_s("breath"))),
            "n_coefficients": len(self.model.coef),
            "edf": {part: self.model.edf[term] for part, term in PARTS.items()},
            "ar1": self.model.ar1,
            "rmse_mmHg": float(np.sqrt(np.mean(residual**2))),
            "r2": float(1 - residual.var() / samples["cvp_mmHg"].var()),
            "residual_lag1": float(np.corrcoef(residual[1:][linked], residual[:-1][linked])[0, 1]),
            "converged": self.model.converged,
        }


def change(first: Estimate, second: Estimate) -> Estimate:
    """Second minus first, of independent estimates with symmetric intervals."""
    reach = np.hypot(first.high - first.estimate, second.high - second.estimate)
    return Estimate.from_se(second.estimate - first.estimate, reach / Z95)
