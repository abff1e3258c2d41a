"""`fluids sample-size`: the patients needed to show that an AUC is above 0.5."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.errors import check_range
from physiostat.report.page import KeyFigures, Plot, Section
from physiostat.report.theme import INK, log_axis, new_figure
from physiostat.result import Result
from physiostat.stats.roc import cases_for_auc

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SampleSizeResult(Result):
    """`responders` and `non_responders` are unrounded; `enrol` rounds up and adds dropout."""

    title = "Sample size for an AUC"
    auc: float
    power: float
    alpha: float
    responder_share: float
    dropout_share: float

    def _total(self, auc: float, power: float) -> float:
        controls_per_case = 1 / self.responder_share - 1
        return cases_for_auc(auc, power, self.alpha, controls_per_case) / self.responder_share

    @property
    def total(self) -> float:
        return self._total(self.auc, self.power)

    @property
    def responders(self) -> float:
        return self.total * self.responder_share

    @property
    def non_responders(self) -> float:
        return self.total - self.responders

    @property
    def enrol(self) -> int:
        analysed = math.ceil(self.responders) + math.ceil(self.non_responders)
        return math.ceil(round(analysed / (1 - self.dropout_share), 9))

    def _findings(self) -> dict[str, Any]:
        assumed = ("auc", "power", "alpha", "responder_share", "dropout_share")
        found = ("responders", "non_responders", "total", "enrol")
        return {name: getattr(self, name) for name in found + assumed}

    def tables(self) -> dict[str, pl.DataFrame]:
        areas = np.unique(np.r_[np.arange(60, 96) / 100, self.auc])
        powers = sorted({0.8, 0.9, self.power})
        rows = [(area, power, self._total(area, power)) for power in powers for area in areas]
        return {"sample_sizes": pl.DataFrame(rows, ["auc", "power", "total"], orient="row")}

    def _headline(self) -> list[str]:
        return [
            f"Enrol {self.enrol}: {self.responders:.2f} responders and {self.non_responders:.2f} "
            f"non-responders, {self.total:.1f} in all before rounding and dropout"
        ]

    def _figure(self) -> "Figure":
        figure, axes = new_figure()
        for rows in self.tables()["sample_sizes"].partition_by("power"):
            axes.plot(rows["auc"], rows["total"], label=f"Power {rows['power'][0]:.0%}")
        axes.plot(self.auc, self.total, "o", color=INK)
        log_axis(axes, "y")
        axes.set(xlabel="True AUC", ylabel="Patients analysed")
        axes.legend()
        return figure

    def _sections(self) -> list[Section]:
        key = {
            "Patients to enrol": str(self.enrol),
            "Responders needed": f"{self.responders:.2f}",
            "Non-responders needed": f"{self.non_responders:.2f}",
        }
        assumed = (
            f"For {self.power:.0%} power to tell an AUC of {self.auc:g} from 0.5, at two-sided "
            f"α = {self.alpha:g}, when {self.responder_share:.0%} respond and "
            f"{self.dropout_share:.0%} drop out. Showing that a test beats chance takes far fewer "
            "patients than finding its threshold."
        )
        plot = Plot(self._figure(), "How the size depends on the AUC. The point is this plan.")
        return [Section("Answer", [KeyFigures(key), assumed, plot])]


def sample_size(
    *,
    auc: float = 0.8,
    power: float = 0.9,
    alpha: float = 0.05,
    responder_share: float = 0.5,
    dropout_share: float = 0.0,
) -> SampleSizeResult:
    """The size of a study that tells `auc` from 0.5 with this power, at two-sided `alpha`."""
    check_range("auc", auc, 0.501, 0.999)
    check_range("power", power, 0.5, 0.9999)
    check_range("alpha", alpha, 1e-6, 0.5)
    check_range("responder_share", responder_share, 0.001, 0.999)
    check_range("dropout_share", dropout_share, 0, 0.9)
    return SampleSizeResult(
        auc=auc,
        power=power,
        alpha=alpha,
        responder_share=responder_share,
        dropout_share=dropout_share,
    )
