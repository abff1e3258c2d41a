"""`fluids ventilator`: how tidal volume and respiratory rate change PPV, by method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.errors import check_range, is_published
from physiostat.fluids import ventilator_report
from physiostat.fluids.groups import as_names
from physiostat.fluids.model import Setting, VentilatorModel
from physiostat.fluids.ventilator_data import INTERCEPT, Study, arrange, read_long
from physiostat.fluids.ventilator_model import DF, Parameters
from physiostat.fluids.ventilator_sampler import Diagnostics, sample
from physiostat.io.models import SavedModel
from physiostat.io.tables import Source
from physiostat.report.page import Section
from physiostat.result import Result
from physiostat.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SAVED_DRAWS = 2000
_REPLICATES = 200


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class VentilatorResult(Result):
    """A converged fit. `replicates` (replicates × values) are the model's own data sets."""

    title = "Ventilator settings and PPV"
    study: Study
    posterior: Parameters
    diagnostics: Diagnostics
    replicates: np.ndarray

    def _ratios(self, draws: np.ndarray) -> dict[tuple[str, str], Estimate]:
        names = self.study.terms.names
        return {name: Estimate.from_draws(np.exp(draws[:, k])) for k, name in enumerate(names)}

    @property
    def effects(self) -> dict[tuple[str, str], Estimate]:
        """By (method, term): the ratio of PPV to that at the reference setting."""
        ratios = self._ratios(self.posterior.log_mean)
        return {name: ratio for name, ratio in ratios.items() if name[1] != INTERCEPT}

    @property
    def reference_ppv_pct(self) -> dict[str, Estimate]:
        """By method: the median patient's PPV at the reference setting."""
        ratios = self._ratios(self.posterior.log_mean)
        return {method: ratios[method, INTERCEPT] for method in self.study.terms.methods}

    @property
    def scales(self) -> dict[tuple[str, str], Estimate]:
        """The residual scale at the reference (`intercept`, in PPV points), and its ratios."""
        return self._ratios(self.posterior.log_scale)

    @property
    def contrasts(self) -> dict[tuple[str, str, str], Estimate]:
        """By (method, other method, term): the first's ratio over the other's."""
        draws = dict(zip(self.study.terms.names, self.posterior.log_mean.T, strict=True))
        return {
            (one, other, term): Estimate.from_draws(np.exp(draws[one, term] - draws[other, term]))
            for one, other in combinations(self.study.terms.methods, 2)
            for method, term in draws
            if method == one and (other, term) in draws
        }

    @property
    def predictive_coverage(self) -> float:
        """The share of the values inside their own 95% predictive interval."""
        low, high = np.quantile(self.replicates, [0.025, 0.975], axis=0, method="weibull")
        return float(np.mean((low <= self.study.ppv_pct) & (self.study.ppv_pct <= high)))

    def _findings(self) -> dict[str, Any]:
        terms, effects = self.study.terms, self.effects
        return {
            "values": self.study.ppv_pct.size,
            "patients": self.study.patients,
            "reference": {"vt_ml_per_kg": terms.reference_vt, "rr_per_min": terms.reference_rr},
            "reference_ppv_pct": self.reference_ppv_pct,
            "ratios": {
                method: {term: ratio for (m, term), ratio in effects.items() if m == method}
                for method in terms.methods
            },
            "patient_sd_log": Estimate.from_draws(self.posterior.patient_sd),
            **vars(self.diagnostics),
            "predictive_coverage": self.predictive_coverage,
        }

    def tables(self) -> dict[str, pl.DataFrame]:
        def table(ratios: Mapping[Any, Estimate], *keys: str) -> pl.DataFrame:
            rows = [(*name, r.estimate, r.low, r.high) for name, r in ratios.items()]
            return pl.DataFrame(rows, [*keys, "ratio", "low", "high"], orient="row")

        return {
            "effects": table(self.effects, "method", "term"),
            "contrasts": table(self.contrasts, "method", "versus", "term"),
            "scales": table(self.scales, "method", "term"),
        }

    @property
    def model(self) -> VentilatorModel:
        """What `save` keeps, and `convert` uses."""
        step = max(1, self.diagnostics.draws // _SAVED_DRAWS)
        return VentilatorModel(
            terms=self.study.terms,
            settings=tuple(Setting(*cell) for cell in self.study.cells.iter_rows()),
            log_mean=self.posterior.log_mean[::step].astype(np.float32),
            log_scale=self.posterior.log_scale[::step].astype(np.float32),
            patient_sd=self.posterior.patient_sd[::step].astype(np.float32),
            simulated=self.provenance.simulated,
        )

    def _saved_model(self) -> SavedModel:
        return self.model.saved()

    def _headline(self) -> list[str]:
        terms, effects, checks = self.study.terms, self.effects, self.diagnostics
        return [
            f"Ratio to the PPV at VT {terms.reference_vt:g} mL/kg and {terms.reference_rr:g}/min "
            f"({self.study.ppv_pct.size:,} values, {self.study.patients} patients)",
            *(f"{method} {term}: {ratio:.2f}" for (method, term), ratio in effects.items()),
            f"R-hat {checks.max_rhat:.3f}, smallest ESS {checks.min_ess:,.0f}, "
            f"{checks.divergences} divergences",
        ]

    def _figure(self) -> "Figure":
        return ventilator_report.effects_figure(self)

    def _sections(self) -> list[Section]:
        return ventilator_report.sections(self)


def ventilator(
    source: Source,
    *,
    columns: Mapping[str, str] | None = None,
    methods: str | Sequence[str] | None = None,
    reference_vt: float | None = None,
    reference_rr: float | None = None,
    draws: int = 2000,
    preset: str = "default",
    seed: int = 0,
) -> VentilatorResult:
    """Fit the Student-t mixed model. A fit that does not converge raises `InputError`.

    methods: by default all in the table; with `preset="published"`, `gam` and `classic`.
    draws: kept from each of four chains.
    """
    check_range("draws", draws, 20, 10_000)
    chosen = as_names([method.lower() for method in as_names(methods)])
    if is_published(preset):
        chosen = chosen or ["gam", "classic"]
    frame, provenance = read_long(source, columns or {}, chosen)
    study = arrange(frame, reference_vt, reference_rr)
    if copies := frame.height - frame.drop("ppv_pct").n_unique():
        provenance = provenance.noting(
            f"{copies} values repeat a patient, setting and method; each counts as a new reading."
        )
    rng = np.random.default_rng(seed)
    posterior, diagnostics = sample(study, draws, rng)
    return VentilatorResult(
        study=study,
        posterior=posterior,
        diagnostics=diagnostics,
        replicates=_replicate(study, posterior, rng),
        provenance=provenance,
    )


def _replicate(study: Study, posterior: Parameters, rng: np.random.Generator) -> np.ndarray:
    replicates = np.empty((_REPLICATES, study.ppv_pct.size), np.float32)
    for row, k in zip(replicates, rng.choice(posterior.patient_sd.size, _REPLICATES), strict=True):
        log_mean = (study.design @ posterior.log_mean[k])[study.cell]
        scale = np.exp(study.design @ posterior.log_scale[k])[study.cell]
        row[:] = np.exp(log_mean + posterior.patient[k, study.patient])
        row += scale * rng.standard_t(DF, row.size)
    return replicates
