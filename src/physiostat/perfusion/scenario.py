"""`perfusion whatif`: what a model expects of a plan."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import polars as pl

from physiostat.errors import check_range
from physiostat.io.limits import check_limit
from physiostat.io.models import ModelSource
from physiostat.io.tables import Source
from physiostat.perfusion import experiments, scenario_report
from physiostat.perfusion.columns import SETTING_LABELS, SETTINGS
from physiostat.perfusion.dynamics import STANDARD_STEP, run_model, settle_time_min
from physiostat.perfusion.experiments import FOX_TEMP_C, TARGET_OER, FoxExperiment, flow_for_demand
from physiostat.perfusion.model import GarixModel, open_model
from physiostat.perfusion.physiology import kirklin_hyperbola
from physiostat.perfusion.plans import Plan, expected_course, make_plan
from physiostat.report.page import Section
from physiostat.result import Result
from physiostat.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_RUN_MINUTES = 10_000_000
_TABLE_HB_G_DL = (7, 8, 9, 10, 11, 12)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class WhatIfResult(Result):
    """`response` has a row a minute; its `_low` and `_high` columns hold 95% of noisy runs.

    adaptation_min: from the last change until the gap stays within a tenth of its peak.
    flow: what meets demand at the plan's final Hb, SaO2 and temperature, extracting `target_oer`.
    flows: the same by temperature and Hb.
    cautions: where the plan leaves the range of the model's data.
    """

    title: ClassVar[str] = "Response to a perfusion plan"
    model: GarixModel
    response: pl.DataFrame
    adaptation_min: float
    target_oer: float
    flow: Estimate
    flows: pl.DataFrame
    surface: pl.DataFrame
    fox: FoxExperiment | None
    cautions: tuple[str, ...]

    @property
    def peak_gap_pct(self) -> float:
        gap = self.response["gap_pct"].to_numpy()
        return float(gap[np.abs(gap).argmax()])

    @property
    def gap_text(self) -> str:
        """Both ends, as a large surplus must not hide a shortfall."""
        gap = self.response["gap_pct"].to_numpy()
        return f"{gap.min():+z.0f}% to {gap.max():+z.0f}%"

    @property
    def adaptation_text(self) -> str:
        if np.isfinite(self.adaptation_min):
            return f"{self.adaptation_min:.0f} min"
        changes = self.response.select(SETTINGS).n_unique() > 1
        return "not within a day" if changes else "nothing changes"

    def tables(self) -> dict[str, pl.DataFrame]:
        tables = {"response": self.response, "flows": self.flows, "gap_surface": self.surface}
        tables |= {"fox": self.fox.curves} if self.fox else {}
        flag = {"simulated": True} if self.provenance.simulated else {}
        return {name: table.with_columns(**flag) for name, table in tables.items()}

    def _findings(self) -> dict[str, Any]:
        kirklin = dict(zip("ab", kirklin_hyperbola(FOX_TEMP_C), strict=True))
        fox = {name: getattr(self.fox, name, None) for name in ("a", "b", "r2", "elbow_flow")}
        return {
            "start": self.response.select(SETTINGS).row(0, named=True),
            "end": self.response.select(SETTINGS).row(-1, named=True),
            "peak_gap_pct": self.peak_gap_pct,
            "final_gap_pct": self.response["gap_pct"][-1],
            "adaptation_min": self.adaptation_min,
            "target_oer": self.target_oer,
            "flow_for_demand_l_min_m2": self.flow,
            "fox": fox if self.fox else None,
            "kirklin_at_20_c": kirklin,
            "cautions": self.cautions,
        }

    def _headline(self) -> list[str]:
        return [
            f"Oxygenation gap {self.gap_text}; adaptation {self.adaptation_text}",
            f"Flow that meets demand at OER {self.target_oer:g}: {self.flow:.2f} L/min/m2",
            *self.cautions,
        ]

    def _figure(self) -> "Figure":
        return scenario_report.response_figure(self)

    def _sections(self) -> list[Section]:
        return scenario_report.sections(self)


def _with_noise(
    model: GarixModel, plan: Plan, body: np.ndarray, runs: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    settings = plan.settings[:, None]
    shocks = rng.normal(0, model.sigma, (len(settings), runs))
    course = run_model(model, settings, model.log_demand(settings[..., 3], body), shocks)
    outputs = {"oer": course.oer, "vo2i": course.vo2i, "gap_pct": course.gap_pct}
    outputs["svo2_pct"] = settings[..., 2] * (1 - course.oer)
    return {
        f"{name}_{end}": np.quantile(values, share, axis=1)
        for name, values in outputs.items()
        for end, share in (("low", 0.025), ("high", 0.975))
    }


def _cautions(model: GarixModel, response: pl.DataFrame) -> tuple[str, ...]:
    ranges = [*model.ranges, model.usual_oer[[0, 2]]]
    cautions = [
        f"{label} leaves the range of the model's data ({low:g} to {high:g}), so this is an "
        "extrapolation."
        for name, label, (low, high) in zip(
            (*SETTINGS, "oer"), (*SETTING_LABELS, "OER"), ranges, strict=True
        )
        if not response[name].is_between(low, high).all()
    ]
    if short_min := (response["do2i"] < response["tvo2i"]).sum():
        cautions.append(f"For {short_min} minutes delivery is below demand: no OER can meet it.")
    return tuple(cautions)


def whatif(
    model: ModelSource,
    plan: Source | None = None,
    *,
    ci_l_min_m2: float | None = None,
    hb_g_dl: float | None = None,
    sao2_pct: float | None = None,
    temp_c: float | None = None,
    minutes: int | None = None,
    age_y: float | None = None,
    weight_kg: float | None = None,
    oer: float = TARGET_OER,
    runs: int = 500,
    columns: Mapping[str, str] | None = None,
    seed: int = 0,
) -> WhatIfResult:
    """The typical patient's response to a plan, and the model's standard experiments.

    plan: a table of `time_min` and any of the four settings. The patient is in equilibrium at
        the first row, and each value holds until the next is given.
    ci_l_min_m2, hb_g_dl, sao2_pct, temp_c: instead of a plan, one step to these values from the
        model's typical settings. With neither, flow rises by a fifth.
    minutes: how long to follow; by default, until two hours after the plan's last row.
    oer: the extraction at which the flow that meets demand is worked out.
    runs: how many noisy courses make the bands; 0 for none.
    """
    opened = open_model(model)
    step = dict(zip(SETTINGS, (ci_l_min_m2, hb_g_dl, sao2_pct, temp_c), strict=True))
    if plan is None and set(step.values()) == {None}:
        step["ci_l_min_m2"] = STANDARD_STEP * opened.baseline[0]
    made, body = make_plan(opened, plan, step, minutes, columns), opened.body(age_y, weight_kg)
    check_range("runs", runs, 0, 100_000)
    check_limit("runs times minutes", runs * len(made.settings), MAX_RUN_MINUTES)
    response = expected_course(opened, made, body)
    if runs:
        bands = _with_noise(opened, made, body, runs, np.random.default_rng(seed))
        response = response.with_columns(**bands)
    _, final_hb, final_sao2, final_c = made.settings[-1]
    patient: dict[str, Any] = {"age_y": age_y, "weight_kg": weight_kg}

    def flow(hb: float, temp: float) -> Estimate:
        return flow_for_demand(
            opened, hb_g_dl=hb, temp_c=temp, sao2_pct=final_sao2, oer=oer, **patient
        )

    coldest_c, warmest_c = map(round, opened.ranges[3])
    flows = [
        (temp, hb, *astuple(flow(hb, temp)))
        for temp in range(warmest_c, coldest_c - 1, -2)
        for hb in _TABLE_HB_G_DL
    ]
    has_fox = opened.knows_demand_at(FOX_TEMP_C) and opened.gamma[0].any()
    return WhatIfResult(
        model=opened,
        response=response,
        adaptation_min=settle_time_min(opened, made.settings, body),
        target_oer=oer,
        flow=flow(final_hb, final_c),
        flows=pl.DataFrame(
            flows, ["temp_c", "hb_g_dl", "ci_l_min_m2", "low", "high"], orient="row"
        ),
        surface=experiments.gap_surface(opened, made.settings[0], body),
        fox=experiments.fox_experiment(opened, seed=seed, **patient) if has_fox else None,
        cautions=_cautions(opened, response),
        provenance=opened.provenance + made.provenance,
    )
