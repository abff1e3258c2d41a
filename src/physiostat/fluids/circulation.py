"""`fluids venous-return`: veins and right atrium as two elastic compartments.

P = V / C in each,  Q = (P_v - P_ra) / R,  dV_v/dt = CO - Q + infusion,  dV_ra/dt = Q - CO.
CO is constant, or follows the Frank–Starling curve CO = CO_max P_ra / (P_half + P_ra).
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_range
from physiostat.io.provenance import Provenance
from physiostat.report.page import KeyFigures, Plot, Rows, Section
from physiostat.report.theme import BLUE, GREY, INK, ORANGE, RED, new_figure
from physiostat.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ML_S_PER_L_MIN = 1000 / 60
_POINTS_PER_PHASE = 200


@dataclass(frozen=True)
class SteadyState:
    volume_ml: float
    cardiac_output_l_min: float
    atrial_pressure_mmHg: float
    venous_pressure_mmHg: float
    filling_pressure_mmHg: float


@dataclass(frozen=True)
class Circulation:
    """`output_l_min` is a constant cardiac output; None gives the Frank–Starling curve."""

    venous_compliance_ml_mmHg: float
    atrial_compliance_ml_mmHg: float
    resistance_mmHg_min_l: float
    output_l_min: float | None
    max_output_l_min: float
    half_pressure_mmHg: float

    @property
    def compliance_ml_mmHg(self) -> float:
        return self.venous_compliance_ml_mmHg + self.atrial_compliance_ml_mmHg

    @property
    def guyton_resistance(self) -> float:
        """R' in Q = (P_filling - P_ra) / R'. It is less than R, as the atrium stores volume."""
        return self.resistance_mmHg_min_l * self.venous_compliance_ml_mmHg / self.compliance_ml_mmHg

    def output(self, atrial_mmHg: Any) -> Any:
        if self.output_l_min is not None:
            return np.full_like(atrial_mmHg, self.output_l_min)
        return self.max_output_l_min * atrial_mmHg / (self.half_pressure_mmHg + atrial_mmHg)

    def observe(self, venous_ml: Any, atrial_ml: Any) -> dict[str, Any]:
        venous = venous_ml / self.venous_compliance_ml_mmHg
        atrial = atrial_ml / self.atrial_compliance_ml_mmHg
        return {
            "venous_volume_ml": venous_ml,
            "atrial_volume_ml": atrial_ml,
            "venous_pressure_mmHg": venous,
            "atrial_pressure_mmHg": atrial,
            "venous_return_l_min": (venous - atrial) / self.resistance_mmHg_min_l,
            "cardiac_output_l_min": self.output(atrial),
        }

    def steady_state(self, volume_ml: float) -> SteadyState:
        """Solves P_ra + R' CO(P_ra) = P_filling = V / (C_v + C_ra): a line, or a quadratic."""
        filling = volume_ml / self.compliance_ml_mmHg
        if self.output_l_min is not None:
            atrial = filling - self.guyton_resistance * self.output_l_min
            if atrial < 0:
                raise InputError(
                    f"output_l_min is {self.output_l_min:g}; with {volume_ml:g} mL the veins can "
                    f"return at most {filling / self.guyton_resistance:.3g} L/min."
                )
        else:
            b = self.half_pressure_mmHg + self.guyton_resistance * self.max_output_l_min - filling
            atrial = (math.sqrt(b**2 + 4 * filling * self.half_pressure_mmHg) - b) / 2
        output = float(self.output(atrial))
        venous = atrial + self.resistance_mmHg_min_l * output
        return SteadyState(volume_ml, output, atrial, venous, filling)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class VenousReturnResult(Result):
    """before, after: the closed-form steady states without and with the bolus."""

    title = "Venous return model"
    circulation: Circulation
    course: pl.DataFrame
    before: SteadyState
    after: SteadyState
    bolus_s: tuple[float, float]

    @property
    def response_pct(self) -> float:
        return 100 * (self.after.cardiac_output_l_min / self.before.cardiac_output_l_min - 1)

    def _findings(self) -> dict[str, Any]:
        return {
            "steady_state": self.before,
            "steady_state_after_bolus": self.after,
            "response_pct": self.response_pct,
            "parameters": self.circulation,
        }

    def tables(self) -> dict[str, pl.DataFrame]:
        pressure = np.linspace(0, 1.1 * max(s.filling_pressure_mmHg for s in self._states), 200)
        curves = {
            f"venous_return_{name}_l_min": np.maximum(state.filling_pressure_mmHg - pressure, 0)
            / self.circulation.guyton_resistance
            for name, state in zip(("before", "after"), self._states, strict=True)
        }
        heart = {"cardiac_output_l_min": self.circulation.output(pressure)}
        guyton = pl.DataFrame({"atrial_pressure_mmHg": pressure, **heart, **curves})
        return {"course": self.course, "guyton": guyton}

    @property
    def _states(self) -> tuple[SteadyState, SteadyState]:
        return self.before, self.after

    def _headline(self) -> list[str]:
        return [
            f"With {s.volume_ml:g} mL: cardiac output {s.cardiac_output_l_min:.2f} L/min, "
            f"right atrial pressure {s.atrial_pressure_mmHg:.1f} mmHg"
            for s in dict.fromkeys(self._states)
        ]

    def _figure(self) -> "Figure":
        figure, axes = new_figure(height=3.8)
        pressure, heart, before, after = self.tables()["guyton"]
        axes.plot(pressure, heart, color=RED, label="Cardiac output")
        axes.plot(pressure, before, color=BLUE, label="Venous return")
        if self.after != self.before:
            axes.plot(pressure, after, "--", color=BLUE, label="Venous return after the bolus")
        for state in self._states:
            axes.plot(state.atrial_pressure_mmHg, state.cardiac_output_l_min, "o", color=INK)
        axes.set(xlabel="Right atrial pressure (mmHg)", ylabel="Flow (L/min)")
        figure.legend(loc="outside upper right", ncols=3)
        return figure

    def _course_figure(self) -> "Figure":
        figure, (pressures, flows) = new_figure(1, 2)
        for axes, column, colour, name in (
            (pressures, "venous_pressure_mmHg", BLUE, "Veins"),
            (pressures, "atrial_pressure_mmHg", ORANGE, "Right atrium"),
            (flows, "venous_return_l_min", BLUE, "Venous return"),
            (flows, "cardiac_output_l_min", RED, "Cardiac output"),
        ):
            axes.plot(self.course["time_s"], self.course[column], color=colour, label=name)
        for axes, name in ((pressures, "Pressure (mmHg)"), (flows, "Flow (L/min)")):
            if self.after != self.before:
                axes.axvspan(*self.bolus_s, color=GREY, alpha=0.15, linewidth=0, label="Bolus")
            axes.set(xlabel="Time (s)", ylabel=name)
            axes.legend()
        return figure

    def _sections(self) -> list[Section]:
        key = {
            "Cardiac output": f"{self.before.cardiac_output_l_min:.2f} L/min",
            "Right atrial pressure": f"{self.before.atrial_pressure_mmHg:.1f} mmHg",
            f"Output after {self.after.volume_ml - self.before.volume_ml:g} mL": (
                f"{self.response_pct:+.1f}%"
            ),
        }
        table = {
            "Steady state": [
                "Stressed volume (mL)",
                "Cardiac output (L/min)",
                "Right atrial pressure (mmHg)",
                "Venous pressure (mmHg)",
                "Mean filling pressure (mmHg)",
            ],
            "Before the bolus": [float(value) for value in vars(self.before).values()],
            "After": [float(value) for value in vars(self.after).values()],
        }
        guyton = Plot(self._figure(), "The Guyton diagram. Flow settles where the curves cross.")
        course = Plot(self._course_figure(), "From the moment that the heart starts.")
        return [
            Section("Answer", [KeyFigures(key), guyton, Rows(pl.DataFrame(table))]),
            Section("Time course", [course]),
        ]


def venous_return(
    *,
    volume_ml: float = 1050.0,
    venous_compliance_ml_mmHg: float = 110.0,
    atrial_compliance_ml_mmHg: float = 20.0,
    resistance_mmHg_min_l: float = 1.2,
    output_l_min: float | None = None,
    max_output_l_min: float = 10.0,
    half_pressure_mmHg: float = 3.0,
    start_atrial_ml: float | None = None,
    bolus_ml: float = 250.0,
    bolus_start_s: float = 30.0,
    bolus_duration_s: float = 60.0,
    duration_s: float | None = None,
) -> VenousReturnResult:
    """The time course and steady states around a bolus into the veins; negative is a bleed.

    volume_ml: the stressed volume of both compartments.
    output_l_min: a constant cardiac output, in place of the Frank–Starling curve.
    start_atrial_ml: the atrium's share at time 0. By default the two pressures start equal.
    duration_s: by default, until 30 s after the bolus.
    """
    check_range("volume_ml", volume_ml, 1, 20_000)
    check_range("venous_compliance_ml_mmHg", venous_compliance_ml_mmHg, 0.1, 2000)
    check_range("atrial_compliance_ml_mmHg", atrial_compliance_ml_mmHg, 0.1, 2000)
    check_range("resistance_mmHg_min_l", resistance_mmHg_min_l, 0.01, 100)
    check_range("max_output_l_min", max_output_l_min, 0.01, 60)
    check_range("half_pressure_mmHg", half_pressure_mmHg, 0.01, 50)
    check_range("bolus_ml", bolus_ml, 1 - volume_ml, 10_000)
    check_range("bolus_start_s", bolus_start_s, 0, 86_400)
    check_range("bolus_duration_s", bolus_duration_s, 0.1, 86_400)
    if output_l_min is not None:
        check_range("output_l_min", output_l_min, 0.01, 60)
    bolus_s = (bolus_start_s, bolus_start_s + bolus_duration_s)
    duration_s = bolus_s[1] + 30 if duration_s is None else duration_s
    check_range("duration_s", duration_s, bolus_s[1] if bolus_ml else 0.1, 200_000)
    circulation = Circulation(
        venous_compliance_ml_mmHg,
        atrial_compliance_ml_mmHg,
        resistance_mmHg_min_l,
        output_l_min,
        max_output_l_min,
        half_pressure_mmHg,
    )
    if start_atrial_ml is None:
        start_atrial_ml = volume_ml * atrial_compliance_ml_mmHg / circulation.compliance_ml_mmHg
    check_range("start_atrial_ml", start_atrial_ml, 0, volume_ml)
    before, after = (circulation.steady_state(volume_ml + added) for added in (0, bolus_ml))
    start_ml = np.array([volume_ml - start_atrial_ml, start_atrial_ml])
    course = _integrate(circulation, start_ml, bolus_ml, bolus_s, duration_s)
    if (course["venous_volume_ml"] < -1e-6).any():
        raise InputError(
            f"bolus_ml is {bolus_ml:g}, which empties the veins. Remove it more slowly."
        )
    return VenousReturnResult(
        circulation=circulation,
        course=course,
        before=before,
        after=after,
        bolus_s=bolus_s,
        provenance=Provenance(simulated=True),
    )


def _integrate(
    circulation: Circulation,
    volumes_ml: np.ndarray,
    bolus_ml: float,
    bolus_s: tuple[float, float],
    duration_s: float,
) -> pl.DataFrame:
    """Phase by phase, so that the solver never steps across the bolus's start or end."""
    from scipy.integrate import solve_ivp

    def rates(_: float, state: np.ndarray, infusion_ml_s: float) -> list[float]:
        now = circulation.observe(*state)
        filling = (now["venous_return_l_min"] - now["cardiac_output_l_min"]) * _ML_S_PER_L_MIN
        return [infusion_ml_s - filling, filling]

    times, states = [np.zeros(1)], [volumes_ml[:, None]]
    for phase in pairwise(sorted({0, duration_s, *(t for t in bolus_s if t < duration_s)})):
        infusion = bolus_ml / (bolus_s[1] - bolus_s[0]) if phase == bolus_s else 0.0
        times.append(np.linspace(*phase, _POINTS_PER_PHASE + 1)[1:])
        solved = solve_ivp(
            rates,
            phase,
            states[-1][:, -1],
            "LSODA",
            times[-1],
            args=(infusion,),
            rtol=1e-10,
            atol=1e-9,
        )
        states.append(solved.y)
    return pl.DataFrame(
        {"time_s": np.concatenate(times), **circulation.observe(*np.hstack(states))}
    )
