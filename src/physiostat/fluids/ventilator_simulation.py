"""`fluids simulate-ventilator`: a study drawn from the ventilator model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.errors import check_range
from physiostat.fluids.ventilator_data import MAX_PATIENTS, MIN_PATIENTS
from physiostat.fluids.ventilator_model import DF
from physiostat.io.provenance import Provenance
from physiostat.report.page import Plot, Rows, Section
from physiostat.report.theme import BLUE, new_figure
from physiostat.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The settings and ratios of Enevoldsen et al.'s study.
PROTOCOL = [(10, 10), (8, 10), (6, 10), (4, 10), *((v, r) for r in (17, 24, 31) for v in (8, 6))]
RATIOS = {
    "gam": {"vt8": 0.82, "vt6": 0.64, "vt4": 0.49, "rr17": 0.92, "rr24": 0.87, "rr31": 0.81},
    "classic": {"vt8": 0.81, "vt6": 0.65, "vt4": 0.51, "rr17": 0.86, "rr24": 0.72, "rr31": 0.56},
}
REFERENCE_PPV_PCT = 8.0
REFERENCE_SCALE_PCT = 0.8


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class VentilatorSimulationResult(Result):
    """`data` is long, for `ventilator`; `wide` also has a response, for `predict` and `agree`."""

    title = "Simulated ventilator study"
    data: pl.DataFrame
    wide: pl.DataFrame
    patient_sd: float

    def _findings(self) -> dict[str, Any]:
        truth = {
            "ratios": RATIOS,
            "reference_ppv_pct": REFERENCE_PPV_PCT,
            "reference_scale_pct": REFERENCE_SCALE_PCT,
            "patient_sd_log": self.patient_sd,
        }
        return {"patients": self.wide["patient"].n_unique(), "truth": truth}

    def tables(self) -> dict[str, pl.DataFrame]:
        return {"data": self.data, "wide": self.wide}

    def _headline(self) -> list[str]:
        return [
            f"{self.wide['patient'].n_unique()} patients at {len(PROTOCOL)} settings, 2 methods"
        ]

    def _figure(self) -> "Figure":
        figure, panels = new_figure(1, 2, sharey=True)
        for axes, method in zip(panels, RATIOS, strict=True):
            values = self.wide[f"ppv_{method}"].to_numpy().reshape(-1, len(PROTOCOL))
            axes.plot(values[:30].T, color=BLUE, alpha=0.4, linewidth=0.8)
            axes.set_xticks(range(len(PROTOCOL)), [f"{vt}\n{rr}" for vt, rr in PROTOCOL])
            axes.set(title=method, xlabel="VT (mL/kg) over rate (/min)")
        panels[0].set_ylabel("PPV (%)")
        return figure

    def _sections(self) -> list[Section]:
        truth = pl.DataFrame([{"Method": method, **ratios} for method, ratios in RATIOS.items()])
        plot = Plot(self._figure(), "A line is a patient; up to 30 are drawn.")
        return [Section("The study", [plot, Rows(truth, "The true ratios.")])]


def simulate_ventilator(
    *, patients: int = 50, patient_sd: float = 0.5, seed: int = 0
) -> VentilatorSimulationResult:
    """Ten settings a patient. Those with a higher PPV are likelier to respond to fluid.

    patient_sd: the SD of log PPV between patients.
    """
    check_range("patients", patients, MIN_PATIENTS, MAX_PATIENTS)
    check_range("patient_sd", patient_sd, 0, 1)
    rng = np.random.default_rng(seed)
    standing = rng.standard_normal(patients)
    response_pct = 8 + 5 * standing + rng.normal(0, 5, patients)
    readings = {}
    for method, own in RATIOS.items():
        ratio = np.array([own.get(f"vt{vt}", 1) * own.get(f"rr{rr}", 1) for vt, rr in PROTOCOL])
        mean = REFERENCE_PPV_PCT * np.exp(patient_sd * standing)[:, None] * ratio
        noise = REFERENCE_SCALE_PCT * ratio * rng.standard_t(DF, mean.shape)
        readings[f"ppv_{method}"] = np.maximum(mean + noise, 0.01).ravel()
    vt, rr = np.tile(PROTOCOL, (patients, 1)).T
    patient = np.arange(patients).repeat(len(PROTOCOL))
    settings = {"patient": patient + 1, "vt_ml_per_kg": vt, "rr_per_min": rr}
    response = {"sv_response_pct": response_pct[patient], "responder": response_pct[patient] > 10}
    long = [
        pl.DataFrame({**settings, "method": m, "ppv_pct": readings[f"ppv_{m}"], "simulated": True})
        for m in RATIOS
    ]
    return VentilatorSimulationResult(
        data=pl.concat(long),
        wide=pl.DataFrame({**settings, **readings, **response, "simulated": True}),
        patient_sd=patient_sd,
        provenance=Provenance(simulated=True),
    )
