"""`risk simulate`: a cohort with the propofol protocol's 18 features, and each true risk.

Its size, event rate, share with COVID-19 and AUROC are close to the published cohort's.
The effects themselves are made up.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.errors import check_range
from physiostat.io.outputs import Content
from physiostat.io.provenance import Provenance
from physiostat.report.page import KeyFigures, Plot, Rows, Section
from physiostat.result import Result
from physiostat.risk.figures import rates_by_site
from physiostat.risk.study import READY_MADE
from physiostat.stats.calibration import risk_from_log_odds
from physiostat.stats.roc import auc

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OUTCOME = "hypertriglyceridaemia"
INTERCEPT, SITE_SD = -1.87, 0.15
EFFECTS = {
    "age, per 15 y over 60": -0.42,
    "dose, per mg/kg/h over 2": 0.40,
    "BMI, per 7 kg/m2 over 30, up to 42": 0.30,
    "COVID-19": 0.50,
    "COVID-19 × dose": 0.30,
    "diabetes": 0.20,
    "log glucose over 8 mmol/L": 0.35,
    "respiratory SOFA of 3 or 4": 0.25,
}
_MISSING = {"bmi_kg_m2": 0.03, "wbc_1e9_l": 0.02, "glucose_mmol_l": 0.02, "lactate_mmol_l": 0.08}
_MISSING |= {"sofa_hepatic": 0.05}
_SOFA_CUTS = {
    "respiratory": (-1.5, -1.0, -0.2, 0.7),
    "cns": (-1.0, -0.4, 0.1, 0.7),
    "cardiovascular": (-1.1, -0.1, 0.1, 0.6),
    "hepatic": (0.6, 1.1, 1.7, 2.1),
    "coagulation": (0.2, 0.8, 1.4, 2.0),
    "renal": (0.0, 0.6, 1.0, 1.4),
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SimulationResult(Result):
    title = "Propofol cohort"
    data: pl.DataFrame
    true_risk: np.ndarray

    def tables(self) -> dict[str, pl.DataFrame]:
        truth = self.data.select("patient_id", true_risk=self.true_risk)
        return {"cohort": self.data, "truth": truth}

    def _other_files(self) -> dict[str, Content]:
        return {"study.toml": (READY_MADE / "propofol.toml").read_bytes()}

    def _findings(self) -> dict[str, Any]:
        y = self.data[OUTCOME].to_numpy()
        return {
            "n": len(y),
            "events": y.sum(),
            "true_auroc": auc(self.true_risk, y) if 0 < y.mean() < 1 else np.nan,
            "true_parameters": {"intercept": INTERCEPT, "site_sd": SITE_SD, **EFFECTS},
        }

    def _headline(self) -> list[str]:
        return [
            "{n:,} patients, {events:,} events; true AUROC {true_auroc:.3f}".format(
                **self._findings()
            )
        ]

    def _figure(self) -> "Figure":
        sites = self.data.group_by("site").agg(n=pl.len(), events=pl.col(OUTCOME).sum())
        return rates_by_site(sites.sort("site"))

    def _sections(self) -> list[Section]:
        found = self._findings()
        key = {"Patients": f"{found['n']:,}", "Events": f"{found['events']:,}"}
        key["AUROC of the true risks"] = f"{found['true_auroc']:.2f}"
        effects = pl.DataFrame({"Term": list(EFFECTS), "Log odds ratio": list(EFFECTS.values())})
        plot = Plot(self._figure(), "Sites differ in their patients and in their underlying risk.")
        return [Section("Cohort", [KeyFigures(key), plot, Rows(effects, "The made-up effects.")])]


def _features(rng: np.random.Generator, case_mix: np.ndarray) -> dict[str, np.ndarray]:
    n = len(case_mix)
    severity = rng.normal(size=n)

    def skewed(median: Any, spread: float, most: float, digits: int = 1) -> np.ndarray:
        return (median * rng.lognormal(0, spread, n)).clip(max=most).round(digits)

    def flag(log_odds: np.ndarray) -> np.ndarray:
        return (rng.random(n) < risk_from_log_odds(log_odds)).astype(int)

    age = rng.normal(60 + 2 * case_mix, 15).clip(18, 100).round()
    bmi = skewed(29.5, 0.23, 85).clip(min=13)
    diabetes, covid = flag((age - 60) / 50 + (bmi - 30) / 15 - 0.9), flag(0.3 * case_mix - 1.3)
    sofa = {
        f"sofa_{organ}": np.digitize(
            0.5 * severity + 0.87 * rng.normal(size=n) + 0.5 * covid * (organ == "respiratory"),
            cuts,
        )
        for organ, cuts in _SOFA_CUTS.items()
    }
    return {
        "age_y": age,
        "sex": np.where(rng.random(n) < 0.38, "F", "M"),
        "bmi_kg_m2": bmi,
        "hypertension": flag((age - 58) / 20 + 0.5 * diabetes),
        "diabetes": diabetes,
        "charlson": rng.poisson(np.exp(0.9 + (age - 60) / 45)) + diabetes,
        **sofa,
        "covid19": covid,
        "wbc_1e9_l": skewed(12 * np.exp(0.1 * severity), 0.5, 150),
        "glucose_mmol_l": skewed(7.6 * 1.3**diabetes, 0.33, 55),
        "lactate_mmol_l": skewed(1.9 * np.exp(0.35 * severity), 0.55, 28),
        "propofol_mg_kg_h": skewed(1.9 * np.exp((60 - age) / 150 + 0.1 * covid), 0.38, 9, 2),
        "days_to_ventilation": skewed(0.15 * 4.0**covid, 1.3, 45, 2),
    }


def simulate(patients: int = 3922, sites: int = 4, *, seed: int = 0) -> SimulationResult:
    check_range("patients", patients, 1, 1_000_000)
    check_range("sites", sites, 1, min(patients, 2_000))
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(1, sites + 1)
    site = np.sort(np.r_[:sites, rng.choice(sites, patients - sites, p=shares / shares.sum())])
    values = _features(rng, rng.normal(size=sites)[site])
    dose, covid = values["propofol_mg_kg_h"] - 2, values["covid19"]
    terms = [
        (values["age_y"] - 60) / 15,
        dose,
        (np.minimum(values["bmi_kg_m2"], 42) - 30) / 7,
        covid,
        covid * dose,
        values["diabetes"],
        np.log(values["glucose_mmol_l"] / 8),
        values["sofa_respiratory"] >= 3,
    ]
    effects = np.array(list(EFFECTS.values())) @ np.array(terms)
    risk = risk_from_log_odds(INTERCEPT + rng.normal(0, SITE_SD, sites)[site] + effects)
    cohort = pl.DataFrame(
        {
            "patient_id": [f"sim{number + 1:07}" for number in range(patients)],
            "site": [f"S{number + 1:0{len(str(sites))}}" for number in site],
            **values,
            OUTCOME: (rng.random(patients) < risk).astype(int),
        }
    ).with_columns(
        *(pl.when(pl.Series(rng.random(patients) >= p)).then(name) for name, p in _MISSING.items()),
        simulated=True,
    )
    return SimulationResult(data=cohort, true_risk=risk, provenance=Provenance(simulated=True))
