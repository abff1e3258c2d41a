"""`fluids convert`: a PPV at one ventilator setting as that expected at another."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from physiostat.errors import InputError, check_choice, check_range
from physiostat.fluids.drawing import draw_intervals, name_rows
from physiostat.fluids.model import Setting, open_model
from physiostat.fluids.ventilator_data import Terms
from physiostat.fluids.ventilator_model import DF
from physiostat.io.models import ModelSource
from physiostat.report.page import KeyFigures, Plot, Section
from physiostat.report.theme import GREY, new_figure
from physiostat.result import Result
from physiostat.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_READINGS_PER_DRAW = 50


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ConversionResult(Result):
    """expected_ppv_pct: the reading times the ratio, with the ratio's uncertainty.

    new_reading_pct: what one new reading would show, given the scatter of both readings.
    """

    title = "PPV at another ventilator setting"
    ppv_pct: float
    measured_at: Setting
    converted_to: Setting
    ratio: Estimate
    expected_ppv_pct: Estimate
    new_reading_pct: Estimate

    def _findings(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "provenance"}

    def _headline(self) -> list[str]:
        return [
            f"PPV {self.ppv_pct:g}% at {self.measured_at} corresponds to "
            f"{self.expected_ppv_pct:.1f}% at {self.converted_to}",
            f"A new reading there would fall between {self.new_reading_pct.low:.1f}% and "
            f"{self.new_reading_pct.high:.1f}% (95%)",
        ]

    def _figure(self) -> "Figure":
        figure, axes = new_figure(height=1.9)
        axes.plot(self.ppv_pct, 0, "o", color=GREY)
        draw_intervals(axes, [self.expected_ppv_pct, self.new_reading_pct], [1, 2])
        name_rows(axes, ["Measured", "Converted", "A new reading"])
        axes.set(xlabel="PPV (%)", xlim=(0, None))
        return figure

    def _sections(self) -> list[Section]:
        key = {
            "Converted PPV (%)": f"{self.expected_ppv_pct:.1f}",
            "A new reading (%)": f"{self.new_reading_pct:.1f}",
            "Ratio": f"{self.ratio:.2f}",
        }
        caption = (
            "95% intervals. The converted PPV takes the measured one as exact. For one patient, "
            "use the wider interval, which includes the scatter of both readings."
        )
        blocks = (KeyFigures(key), f"{self._headline()[0]}.", Plot(self._figure(), caption))
        return [Section("Answer", blocks)]


def convert(
    model: ModelSource,
    *,
    ppv_pct: float,
    vt: float,
    rr: float,
    to_vt: float | None = None,
    to_rr: float | None = None,
    method: str | None = None,
    to_method: str | None = None,
    seed: int = 0,
) -> ConversionResult:
    """Convert a PPV measured at `vt` (mL/kg) and `rr` (/min); by default, to the reference.

    Between the study's levels, log ratios are interpolated linearly. Beyond them is refused.
    method: needed if the model has several.
    """
    check_range("ppv_pct", ppv_pct, 0, 100)
    fitted = open_model(model)
    terms = fitted.terms
    if method is None and len(terms.methods) > 1:
        raise InputError(f"Say how the PPV was measured with --method: {', '.join(terms.methods)}.")
    start = Setting((method or terms.methods[0]).lower(), vt, rr)
    end = Setting(
        (to_method or start.method).lower(),
        terms.reference_vt if to_vt is None else to_vt,
        terms.reference_rr if to_rr is None else to_rr,
    )
    rows = np.array([_design_row(terms, start, ""), _design_row(terms, end, "to_")])
    log_means, scales = rows @ fitted.log_mean.T, np.exp(rows @ fitted.log_scale.T)
    ratio = np.exp(log_means[1] - log_means[0])
    rng = np.random.default_rng(seed)
    reading = _new_reading(ppv_pct, log_means[0], fitted.patient_sd, ratio, scales, rng)
    notes = [
        f"The study had no values at {setting}; the model fills it in from other settings."
        for setting in (start, end)
        if setting not in fitted.settings
    ]
    return ConversionResult(
        ppv_pct=ppv_pct,
        measured_at=start,
        converted_to=end,
        ratio=Estimate.from_draws(ratio),
        expected_ppv_pct=Estimate.from_draws(ppv_pct * ratio),
        new_reading_pct=reading,
        provenance=fitted.provenance.noting(*notes),
    )


def _design_row(terms: Terms, setting: Setting, prefix: str) -> np.ndarray:
    check_choice(f"{prefix}method", setting.method, terms.methods)
    weights = []
    for factor, value in (("vt", setting.vt_ml_per_kg), ("rr", setting.rr_per_min)):
        levels = sorted(terms.levels(setting.method, factor))
        check_range(prefix + factor, value, levels[0], levels[-1])
        shares = [np.interp(value, levels, unit) for unit in np.eye(len(levels))]
        weights.append(dict(zip(levels, shares, strict=True)))
    rows = [
        vt_share * rr_share * terms.row(setting.method, vt, rr)
        for vt, vt_share in weights[0].items()
        for rr, rr_share in weights[1].items()
    ]
    return np.sum(rows, axis=0)


def _new_reading(
    ppv_pct: float,
    log_mean: np.ndarray,
    patient_sd: np.ndarray,
    ratio: np.ndarray,
    scales: np.ndarray,
    rng: np.random.Generator,
) -> Estimate:
    """The posterior predictive reading of a new patient who has one reading so far.

    The patient's true level is proposed from the reading's own error, and weighted by how common
    that level is among patients (log-normal).
    """
    errors = scales[:, None] * rng.standard_t(DF, (2, _READINGS_PER_DRAW, ratio.size))
    level = np.maximum(ppv_pct - errors[0], 1e-9)
    log_weight = -(((np.log(level) - log_mean) / patient_sd) ** 2) / 2 - np.log(level * patient_sd)
    weights = np.exp(log_weight - log_weight.max()) * (errors[0] < ppv_pct)
    readings = np.maximum(level * ratio + errors[1], 0)
    points = np.quantile(readings, [0.5, 0.025, 0.975], weights=weights, method="inverted_cdf")
    return Estimate(*points.tolist())
