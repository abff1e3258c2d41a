"""`fluids simulate`: what a mini-fluid challenge study of a given design and size would find."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_choice, check_range
from physiostat.fluids.designs import Design, Volumes, designs_for, mini_response_pct
from physiostat.fluids.groups import flat_table
from physiostat.fluids.mini_challenge import DESIGNS_EXPLAINED, MIN_PATIENTS, response_figure
from physiostat.io.provenance import Provenance
from physiostat.report.page import KeyFigures, Plot, Rows, Section
from physiostat.report.theme import BLUE, GREY, INK, ORANGE, new_figure
from physiostat.result import Result
from physiostat.stats import roc
from physiostat.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BASELINE_ML, BASELINE_SD_ML = 75.0, 10.0
MAX_PATIENTS = 100_000
_LARGE_STUDY = 100_000
_FIGURE_PATIENTS = 1000


@dataclass(frozen=True)
class Scenario:
    """SV = baseline × (1 + share × response) + error; the share is 0, `mini_share`, then 1."""

    response_pct: float
    response_sd_pct: float
    mini_share: float
    error_ml: float
    design: str

    def draw(self, patients: int, rng: np.random.Generator) -> Volumes:
        baseline = rng.normal(BASELINE_ML, BASELINE_SD_ML, patients)
        response = rng.normal(self.response_pct, self.response_sd_pct, patients) / 100
        shares = {"sv_baseline": 0, "sv_mini": self.mini_share, "sv_full": 1}
        if self.design == "independent":
            shares["sv_baseline2"] = self.mini_share
        return {
            name: np.maximum(rng.normal(baseline * (1 + share * response), self.error_ml), 1)
            for name, share in shares.items()
        }


@dataclass(frozen=True)
class Outlook:
    """What studies of one design find.

    auc: in a very large study, with the range of 95% of studies of the planned size.
    auc_no_response: the same, when fluid does nothing and any rise counts as a response.
    power, false_alarms: the share of studies whose interval lies above 0.5, in those two worlds.
    """

    design: Design
    auc: Estimate
    power: float
    auc_no_response: Estimate
    false_alarms: float


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SimulationResult(Result):
    """data: one simulated study, which `challenge` reads."""

    title = "Plan of a mini-fluid challenge study"
    data: pl.DataFrame
    scenario: Scenario
    responder_pct: float
    studies: int
    outlooks: Mapping[str, Outlook]
    unresponsive: Volumes

    def _findings(self) -> dict[str, Any]:
        return {
            "truth": vars(self.scenario) | {"responder_pct": self.responder_pct},
            "patients": self.data.height,
            "studies": self.studies,
            **{f"auc_{name}": o.auc for name, o in self.outlooks.items()},
            "power": {name: o.power for name, o in self.outlooks.items()},
            "auc_no_response": {name: o.auc_no_response for name, o in self.outlooks.items()},
            "false_alarms": {name: o.false_alarms for name, o in self.outlooks.items()},
        }

    def tables(self) -> dict[str, pl.DataFrame]:
        plan = flat_table([vars(o) | {"design": name} for name, o in self.outlooks.items()])
        return {"data": self.data, "plan": plan}

    def _headline(self) -> list[str]:
        return [
            f"{o.design.title} ({o.design.verdict}): AUC {o.auc:.2f}; "
            f"{o.power:.0%} of studies of {self.data.height} find it above 0.5"
            for o in self.outlooks.values()
        ]

    def _figure(self) -> "Figure":
        volumes = {n: self.data[n].to_numpy() for n in self.data.columns if n.startswith("sv_")}
        return response_figure(volumes, self.responder_pct)

    def _regression_figure(self) -> "Figure":
        names = ("sv_baseline", "sv_mini", "sv_full")
        measured = np.array([self.unresponsive[name] for name in names])
        figure, (few, means) = new_figure(1, 2)
        few.plot(measured[:, :15], "o-", color=GREY, linewidth=0.8)
        few.set(title="15 patients", ylabel="Measured stroke volume (mL)")
        order = np.argsort(mini_response_pct(self.unresponsive))
        fifth = order.size // 5
        for chosen, colour, name in (
            (order[-fifth:], ORANGE, "Fifth with the largest rise"),
            (order[:fifth], BLUE, "Fifth with the largest fall"),
        ):
            means.plot((measured - measured.mean(0))[:, chosen].mean(1), "o-", c=colour, label=name)
        means.axhline(0, color=INK, linestyle=":")
        means.set(title="By apparent mini-response", ylabel="From the patient's own mean (mL)")
        means.legend(loc="upper right")
        means.margins(y=0.4)
        for axes in (few, means):
            axes.set_xticks(range(3), ["Baseline", "After mini", "After all"])
        return figure

    def _sections(self) -> list[Section]:
        outlooks, scenario = list(self.outlooks.values()), self.scenario
        lead = outlooks[0]
        key = {
            f"AUC: {lead.design.title.lower()} ({lead.design.verdict})": f"{lead.auc:.2f}",
            f"Power with {self.data.height} patients": f"{lead.power:.0%}",
        }
        table = {
            "Outcome": [f"{o.design.title} ({o.design.verdict})" for o in outlooks],
            "AUC [95% of studies]": [f"{o.auc:.2f}" for o in outlooks],
            "Studies above 0.5": [f"{o.power:.0%}" for o in outlooks],
            "AUC if fluid does nothing": [f"{o.auc_no_response:.2f}" for o in outlooks],
            "Then falsely above 0.5": [f"{o.false_alarms:.0%}" for o in outlooks],
        }
        assumed = (
            f"True response {scenario.response_pct:g}% (SD {scenario.response_sd_pct:g}%), "
            f"{scenario.mini_share:.0%} of it after the mini-challenge. Measurement error "
            f"{scenario.error_ml:g} mL (SD) on about {BASELINE_ML:g} mL. A responder rises by more "
            f"than {self.responder_pct:g}%; where fluid does nothing, by any amount."
        )
        counted = f"Of {self.studies} simulated studies, those whose 95% interval is above 0.5."
        regression = [
            Plot(
                self._regression_figure(),
                "Nobody responds here. A patient who seems to rise had, on average, a low "
                "baseline and a high second measurement; the third returns to the mean.",
            ),
            Plot(
                response_figure(self.unresponsive, 0),
                f"{_FIGURE_PATIENTS:,} patients who do not respond. Any slope is error alone.",
            ),
        ]
        one_study = Plot(self._figure(), "The study in data.csv. Responders are orange.")
        return [
            Section("Answer", [KeyFigures(key), assumed, Rows(pl.DataFrame(table), counted)]),
            Section("One such study", [DESIGNS_EXPLAINED, one_study]),
            Section("Regression to the mean", regression),
        ]


def simulate(
    *,
    patients: int = 100,
    response_pct: float = 15.0,
    response_sd_pct: float = 10.0,
    mini_share: float = 0.3,
    error_ml: float = 3.0,
    responder_pct: float = 15.0,
    design: str = "independent",
    seed: int = 0,
) -> SimulationResult:
    """Simulate one study, and many like it to find the AUC and power of each outcome.

    design: `independent` measures a second baseline after the mini-challenge; `common` does not.
    """
    check_range("patients", patients, MIN_PATIENTS, MAX_PATIENTS)
    check_range("response_pct", response_pct, -50, 100)
    check_range("response_sd_pct", response_sd_pct, 0, 50)
    check_range("mini_share", mini_share, 0, 1)
    check_range("error_ml", error_ml, 0, 20)
    check_range("responder_pct", responder_pct, 0, 100)
    check_choice("design", design, ("independent", "common"))
    if error_ml == response_sd_pct == 0:
        raise InputError("error_ml and response_sd_pct are both 0, so all patients are alike.")
    scenario = Scenario(response_pct, response_sd_pct, mini_share, error_ml, design)
    no_response = replace(scenario, response_pct=0, response_sd_pct=0)
    rng = np.random.default_rng(seed)
    volumes = scenario.draw(patients, rng)
    studies = int(np.clip(500_000 // patients, 40, 1000))
    expected = _repeat(scenario, patients, studies, responder_pct, rng)
    spurious = _repeat(no_response, patients, studies, 0, rng)
    return SimulationResult(
        data=pl.DataFrame({"patient": np.arange(patients) + 1, **volumes, "simulated": True}),
        scenario=scenario,
        responder_pct=responder_pct,
        studies=studies,
        outlooks={d.name: Outlook(d, *expected[d], *spurious[d]) for d in expected},
        unresponsive=no_response.draw(_FIGURE_PATIENTS, rng),
        provenance=Provenance(simulated=True),
    )


def _repeat(
    scenario: Scenario, patients: int, studies: int, responder_pct: float, rng: np.random.Generator
) -> dict[Design, tuple[Estimate, float]]:
    """Each design's AUC and power. A study with too few responders for an AUC finds nothing."""
    volumes = scenario.draw(max(patients * studies, _LARGE_STUDY), rng)
    mini = mini_response_pct(volumes)
    found = {}
    for design in designs_for(volumes):
        responds = design.outcome_pct(volumes) > responder_pct
        parts = (slice(start, start + patients) for start in range(0, patients * studies, patients))
        areas = [
            roc.auc_interval(mini[part], responds[part])
            for part in parts
            if 2 <= responds[part].sum() <= patients - 2
        ]
        area = Estimate(math.nan, math.nan, math.nan)
        if areas:
            area = Estimate.from_draws([a.estimate for a in areas], roc.auc(mini, responds))
        found[design] = area, sum(a.low > 0.5 for a in areas) / studies
    return found
