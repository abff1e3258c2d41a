"""`risk predict`: score a table with a saved model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.errors import InputError
from physiostat.io.columns import Column
from physiostat.io.models import ModelSource
from physiostat.io.tables import Source, read_table
from physiostat.report.page import Block, Caution, KeyFigures, Plot, Rows, Section
from physiostat.result import Result
from physiostat.risk.columns import MISSING_CODES, SMALLEST_GROUP, Feature, feature_matrix
from physiostat.risk.figures import risk_histogram
from physiostat.risk.model import RiskModel, open_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PredictionResult(Result):
    """`predictions` has a row for each input row, in order."""

    title = "Predicted risks"
    model: RiskModel
    predictions: pl.DataFrame
    cautions: tuple[str, ...] = ()

    def tables(self) -> dict[str, pl.DataFrame]:
        return {"predictions": self.predictions}

    def _findings(self) -> dict[str, Any]:
        return {
            "outcome": self.model.outcome,
            "n": self.predictions.height,
            "mean_risk": self.predictions["risk"].mean(),
            "high_risk": self.predictions["high_risk"].sum(),
            "threshold": self.model.threshold,
            "rows_with_missing_values": (self.predictions["missing_features"] > 0).sum(),
            "cautions": self.cautions,
        }

    def _headline(self) -> list[str]:
        found = self._findings()
        return [
            f"{found['n']:,} rows; mean risk {found['mean_risk']:.1%}; "
            f"{found['high_risk']:,} at high risk ({found['threshold']:.1%} or more)",
            *self.cautions,
        ]

    def _figure(self) -> "Figure":
        return risk_histogram(self.predictions["risk"].to_numpy(), self.model.threshold)

    def _sections(self) -> list[Section]:
        model, found = self.model, self._findings()
        key = {
            "Patients": f"{found['n']:,}",
            "Mean risk": f"{found['mean_risk']:.1%}",
            f"At high risk ({model.threshold:.1%} or more)": f"{found['high_risk']:,}",
            "With missing values": f"{found['rows_with_missing_values']:,}",
        }
        names = {"row": "Row", "id": "ID", "risk": "Risk (%)", "high_risk": "High risk"}
        shown = self.predictions.with_columns(pl.col("risk") * 100).rename(
            names | {"missing_features": "Missing features"}, strict=False
        )
        about = (
            f"The outcome is {model.outcome}. The model was fitted to {model.rows:,} rows and "
            f"validated by {model.validated_by}: AUROC {model.validation['auroc']:.2f}."
        )
        plot = Plot(self._figure(), "The predicted risks.")
        blocks: list[Block] = [KeyFigures(key), *map(Caution, self.cautions), about, plot]
        blocks.append(Rows(shown, most=20))
        return [Section(model.title, blocks)]


def _compare_with_training(
    feature: Feature, values: np.ndarray, low: float, high: float
) -> list[str]:
    """Cautions for a number unlike the training rows' `low` to `high`. Blanks codes in `values`.

    With no declared range, this is all that stands between another unit and a confident risk.
    """
    cautions = []
    codes = [code for code in MISSING_CODES if code <= -99 and code < 2 * low]
    if not feature.range and (coded := np.isin(values, codes)).any():
        cautions.append(
            f"{feature.name}: {values[coded][0]:g} was read as not measured ({coded.sum()} rows)."
        )
        values[coded] = np.nan
    given, unusual = np.isfinite(values).sum(), ((values < low) | (values > high)).sum()
    found = (
        f"{feature.name}: {unusual} of {given} values are outside {low:.3g} to {high:.3g}, "
        "where the model's own patients lay."
    )
    if not feature.range and unusual >= SMALLEST_GROUP and 2 * unusual > given:
        raise InputError(
            f"{found} If they are in another unit, convert them; if they are codes, blank them."
        )
    return cautions + [f"{found} Check their unit."] * bool(4 * unusual > given)


def predict(
    model: ModelSource,
    source: Source,
    *,
    columns: Mapping[str, str] | None = None,
    id_column: str | None = None,
) -> PredictionResult:
    """The risk of each row. Cells may be blank, but each of the model's columns must be there.

    id_column: a column to copy to the output, as `id`.
    """
    opened = open_model(model)
    declared = [feature.column() for feature in opened.features]
    declared += [Column(id_column, kind="text")] if id_column else []
    table = read_table(source, declared, columns, incomplete="keep")
    x, faults = feature_matrix(table.frame, opened.features)
    cautions = []
    for j, (low, high) in opened.pipeline.preparation.coding.usual_ranges().items():
        cautions += _compare_with_training(opened.features[j], x[:, j], low, high)
    risk = opened.risk(x)
    predictions = pl.DataFrame(
        {
            "row": np.arange(1, len(x) + 1),
            **({"id": table.frame[id_column]} if id_column else {}),
            "risk": risk,
            "high_risk": risk >= opened.threshold,
            "missing_features": np.isnan(x).sum(axis=1),
        }
    )
    provenance = opened.provenance + table.provenance + faults
    return PredictionResult(
        model=opened, predictions=predictions, cautions=tuple(cautions), provenance=provenance
    )
