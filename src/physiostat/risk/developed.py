"""The result of `risk develop`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.io.models import SavedModel
from physiostat.report.page import Section
from physiostat.result import Result
from physiostat.risk import figures, report, tripod
from physiostat.risk.assembly import Fitted
from physiostat.risk.dataset import Dataset
from physiostat.risk.explanation import Explanation, shap_values
from physiostat.risk.folds import FINAL
from physiostat.risk.model import RiskModel
from physiostat.risk.plan import Plan
from physiostat.risk.screening import GIVEAWAY
from physiostat.risk.validation import HeldOut
from physiostat.stats.calibration import calibration_curve, net_benefit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EXPLAINED_ROWS, _PUBLISHED_EXPLAINED_ROWS, _BACKGROUND_ROWS = 200, 5_000, 16


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DevelopmentResult(Result):
    """fitted: what each outer fold's training rows gave, and last the final model.
    site: each row's position in `sites`.
    """

    title = "Risk model development"
    model: RiskModel
    plan: Plan
    data: Dataset
    fitted: Mapping[str, Fitted]
    held: HeldOut
    site: np.ndarray
    sites: pl.DataFrame
    subgroups: pl.DataFrame
    features: pl.DataFrame
    cautions: tuple[str, ...]

    @property
    def final(self) -> Fitted:
        return self.fitted[FINAL]

    @cached_property
    def explained(self) -> tuple[np.ndarray, Explanation]:
        """Patients' rows, and their SHAP values against a background of other patients."""
        x = self.data.sample.x[:, self.final.selection.kept]
        rng = np.random.default_rng(self.plan.seed)
        # The cost grows with the features, so beyond 25 of them fewer patients are drawn.
        most = _PUBLISHED_EXPLAINED_ROWS if self.plan.published else _EXPLAINED_ROWS
        rows = x[rng.permutation(len(x))[: max(40, most * 25 // max(x.shape[1], 25))]]
        # Few rows can stand for all if they are spread evenly over the held-out risks.
        ranks = (np.arange(_BACKGROUND_ROWS) + 0.5) / _BACKGROUND_ROWS * len(x)
        background = x[np.argsort(self.held.risk)[ranks.astype(int)]]
        return rows, shap_values(self.model, rows, background, orders=1, seed=self.plan.seed)

    def _decision_curve(self) -> pl.DataFrame:
        y = self.held.y
        top = min(0.95, max(float(np.quantile(self.held.risk, 0.98)), 2 * y.mean()))
        thresholds = top * np.arange(1, 61) / 60
        rules = {"model": self.held.risk, "baseline": self.held.baseline, "treat_all": 1 + 0 * y}
        benefits = {name: net_benefit(risk, y, thresholds) for name, risk in rules.items()}
        return pl.DataFrame({"threshold": thresholds, **benefits})

    def _fold_table(self) -> pl.DataFrame:
        return pl.DataFrame(
            {
                "held_out": name,
                "features": len(fit.selection.kept),
                "scaling": "robust" if fit.selection.robust else "z-score",
                "largest_vif": fit.selection.largest_vif,
                "algorithms": ", ".join(member.algorithm for member in fit.pipeline.members),
                "calibration": fit.pipeline.calibration.method,
                "threshold": fit.pipeline.threshold,
            }
            for name, fit in self.fitted.items()
        )

    def tables(self) -> dict[str, pl.DataFrame]:
        held, groups = self.held, calibration_curve(self.held.risk, self.held.y)
        tables = {
            "sites": self.sites,
            "features": self.features,
            "folds": self._fold_table(),
            "algorithms": pl.DataFrame(
                {"held_out": name, **row}
                for name, fit in self.fitted.items()
                for row in fit.algorithms
            ),
            "calibration": pl.DataFrame(
                {"n": n, "predicted": mean, "observed": r.estimate, "low": r.low, "high": r.high}
                for n, mean, r in groups
            ),
            "decision_curve": self._decision_curve(),
            "held_out": pl.DataFrame(
                {
                    "row": self.data.row,
                    "site": self.sites["site"].gather(self.site),
                    "outcome": held.y.astype(int),
                    "risk": held.risk,
                    "high_risk": held.high,
                    "baseline_risk": held.baseline,
                }
            ).sort("row"),
            "tripod_ai": tripod.checklist(self),
        }
        return tables | ({"subgroups": self.subgroups} if self.subgroups.height else {})

    def _findings(self) -> dict[str, Any]:
        model, selection = self.model, self.final.selection
        return {
            "outcome": model.outcome,
            "n": model.rows,
            "events": model.events,
            "sites": model.sites,
            "validated_by": model.validated_by,
            "validation": model.validation,
            "features": [feature.name for feature in model.features],
            "events_per_feature": min(model.events, model.rows - model.events) / selection.columns,
            "gives_outcome_away": self.features.filter(fault=GIVEAWAY)["feature"].to_list(),
            "algorithms": {member.algorithm: member.weight for member in model.pipeline.members},
            "calibration": model.pipeline.calibration.method,
            "threshold": model.threshold,
            "plan": self.plan,
            "cautions": self.cautions,
        }

    def _headline(self) -> list[str]:
        model, found = self.model, self.model.validation
        new_site = found["auroc_new_site"]
        return [
            f"{model.rows:,} rows, {model.events:,} events; validated by {model.validated_by}",
            f"AUROC {found['auroc']:.3f}; plain logistic baseline {found['baseline_auroc']:.3f}",
            *[f"At a new site: {new_site.low:.2f} to {new_site.high:.2f}"] * (new_site.low > 0),
            f"Brier score {found['brier']:.4f}; baseline {found['baseline_brier'].estimate:.4f}",
            f"Final model: {report.model_phrase(model)}",
            *self.cautions,
        ]

    def _figure(self) -> "Figure":
        return figures.forest(self.sites, self.model.validation)

    def _sections(self) -> list[Section]:
        return report.sections(self)

    def _saved_model(self) -> SavedModel:
        return self.model.saved()
