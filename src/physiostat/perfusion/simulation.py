"""A simulated paediatric cohort. Its coefficients are made up, and describe no patient."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import polars as pl

from physiostat.errors import check_range
from physiostat.io.limits import check_limit
from physiostat.io.provenance import Provenance
from physiostat.perfusion.columns import SETTINGS
from physiostat.perfusion.design import Terms
from physiostat.perfusion.dynamics import run_model
from physiostat.perfusion.model import GarixModel
from physiostat.perfusion.physiology import delivery, expit
from physiostat.perfusion.records import MAX_MINUTES, MAX_OPERATIONS
from physiostat.report.page import KeyFigures, Plot, Section
from physiostat.report.theme import new_figure
from physiostat.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TVO2I_AT_37 = 95.0
_BETA = [-0.18, -0.11, -0.07, -0.05, -0.035, -0.025, -0.015]
_GAMMA = [
    [-0.35, -0.32, -0.20, -0.13, -0.08, -0.05, -0.03, -0.02],
    [-0.35, -0.16, -0.09, -0.06, -0.04, -0.02, -0.01, -0.01],
    [4.0, 0, 0, 0, 0, 0, 0, 0],
    [0.030, 0.025, 0.018, 0.012, 0.008, 0.005, 0.003, 0.002],
]
_RUN_IN_MIN = 15  # Unrecorded, so that no record starts exactly in equilibrium.
_ARREST_BELOW_C = 21
_OXYGEN_DEBT = 0.5  # The jump in logit OER when flow restarts.


def example_model(k: float = 0.03, q10: float = 2.4) -> GarixModel:
    """The simulator's true model, which is marked as simulated."""
    slope = math.log(q10) / 10
    eta = [k * (math.log(TVO2I_AT_37) - 37 * slope), -k, k * slope]
    coef = np.r_[eta, _BETA, np.ravel(_GAMMA)]
    return GarixModel(
        terms=Terms(7),
        coef=coef,
        cov=np.zeros((len(coef), len(coef))),
        df=10**6,
        sigma=0.09,
        baseline=np.array([2.4, 10.0, 99.0, 32.0]),
        ranges=np.array([[0.25, 3.6], [6.0, 14.0], [95.0, 100.0], [18.0, 37.0]]),
        typical_body=np.ones(2),
        usual_oer=np.array([0.04, 0.31, 0.6]),
        temp_spread_c=4.0,
        provenance=Provenance(simulated=True),
    )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SimulationResult(Result):
    """`data` is the pump record, `patients` each operation's true level, `truth` the settings."""

    title: ClassVar[str] = "Simulated bypass cohort"
    data: pl.DataFrame
    patients: pl.DataFrame
    truth: dict[str, float]

    def tables(self) -> dict[str, pl.DataFrame]:
        return {"data": self.data, "patients": self.patients}

    def _findings(self) -> dict[str, Any]:
        return {"operations": self.patients.height, "rows": self.data.height, "truth": self.truth}

    def _headline(self) -> list[str]:
        return [
            f"{self.patients.height:,} operations and {self.data.height:,} minutes in data.csv",
            f"True k {self.truth['k']:g}, true Q10 {self.truth['q10']:g}",
        ]

    def _figure(self) -> "Figure":
        figure, panels = new_figure(3, height=5.5, sharex=True)
        labels = {"temp_c": "Temperature (°C)", "ci_l_min_m2": "Flow (L/min/m²)"}
        for name in self.patients["operation"].head(5):
            case = self.data.filter(pl.col("operation") == name)
            for axes, (column, label) in zip(
                panels, (labels | {"svo2_pct": "SvO2 (%)"}).items(), strict=True
            ):
                axes.plot(case["time_min"], case[column], linewidth=1)
                axes.set_ylabel(label)
        panels[-1].set_xlabel("Time on bypass (min)")
        return figure

    def _sections(self) -> list[Section]:
        figures = {
            "Operations": f"{self.patients.height:,}",
            "True k": f"{self.truth['k']:g}",
            "True Q10": f"{self.truth['q10']:g}",
            "SvO2 sensor noise (SD)": f"{self.truth['sensor_sd_pct']:g} points",
        }
        plot = Plot(self._figure(), "The first operations, a colour each.")
        return [Section("The cohort", [KeyFigures(figures), plot])]


def _wander(rng: np.random.Generator, shape: tuple[int, int], sd: float, keep: float) -> np.ndarray:
    """A stationary AR(1) down each column."""
    values = rng.normal(0, sd, shape)
    for t in range(1, shape[0]):
        values[t] = keep * values[t - 1] + math.sqrt(1 - keep**2) * values[t]
    return values


def _held(rng: np.random.Generator, shape: tuple[int, int], sd: float, every: float) -> np.ndarray:
    """Values that are drawn anew every `every` minutes, on average."""
    drawn_at = np.arange(shape[0])[:, None] * (rng.random(shape) < 1 / every)
    return np.take_along_axis(rng.normal(0, sd, shape), np.maximum.accumulate(drawn_at), axis=0)


def _settings(rng: np.random.Generator, phase: np.ndarray, coldest_c: np.ndarray) -> np.ndarray:
    """(minutes, operations, 4): cooling, a plateau, rewarming, and a flow that follows them."""
    shape, count = phase.shape, len(coldest_c)
    depth = np.interp(phase, [0.04, 0.3, 0.6, 0.92], [0, 1, 1, 0])
    warm_c = rng.normal(36, 0.4, count)
    temp_c = warm_c + depth * (coldest_c - warm_c) + _wander(rng, shape, 0.25, 0.9)
    flow = rng.normal(0, 0.1, count) + _held(rng, shape, 0.14, 12) + _wander(rng, shape, 0.02, 0.5)
    ci = 2.8 * np.exp(0.03 * (temp_c - 36) + flow)
    hb = 10.5 * np.exp(
        rng.normal(0, 0.09, count) + _held(rng, shape, 0.05, 35) + _wander(rng, shape, 0.03, 0.95)
    )
    sao2 = 100 - np.exp(_wander(rng, shape, 0.5, 0.9))
    return np.stack([ci, hb, sao2, temp_c], axis=-1)


def _spell(time: np.ndarray, start: np.ndarray, length: np.ndarray) -> np.ndarray:
    return (time >= start) & (time < start + length)


def _children(rng: np.random.Generator, count: int) -> pl.DataFrame:
    age_y = np.exp(rng.uniform(math.log(0.01), math.log(17), count))
    ages, size = [0, 0.5, 1, 2, 6, 12, 17], rng.normal(0, 1, count)
    weight_kg = np.interp(age_y, ages, [3.2, 7, 9, 12, 20, 39, 60]) * np.exp(0.13 * size)
    height_cm = np.interp(age_y, ages, [50, 66, 75, 86, 115, 149, 170]) * np.exp(0.03 * size)
    return pl.DataFrame(
        {
            "operation": [f"sim{number:04d}" for number in range(1, count + 1)],
            "age_y": age_y.round(3),
            "weight_kg": weight_kg.round(1),
            "height_cm": height_cm.round(),
            "kdigo": rng.choice(4, count, p=[0.5, 0.25, 0.15, 0.1]),
        }
    )


def simulate(
    operations: int = 200,
    *,
    minutes: int = 120,
    k: float = 0.03,
    q10: float = 2.4,
    demand_sd: float = 0.25,
    sensor_sd_pct: float = 0.5,
    variance_sd: float = 0.2,
    feedback: float = 0.0,
    interruptions: bool = True,
    seed: int = 0,
) -> SimulationResult:
    """Operations of about `minutes` each. Patients with a low demand are cooled deeper.

    demand_sd, variance_sd: the SD between patients of log demand and of log σ.
    feedback: the share by which the perfusionist raises flow for each point that the displayed
        SvO2 is under 75%.
    interruptions: circulatory arrest in the coldest, gaps in the record, and sensor dropouts.
    The `kdigo` column is drawn at random, and has no effect.
    """
    for name, value, low, high in [
        ("operations", operations, 1, MAX_OPERATIONS),
        ("minutes", minutes, 20, 1440),
        ("k", k, 0, 0.3),
        ("q10", q10, 1, 5),
        ("demand_sd", demand_sd, 0, 0.6),
        ("sensor_sd_pct", sensor_sd_pct, 0, 3),
        ("variance_sd", variance_sd, 0, 0.6),
        ("feedback", feedback, 0, 0.05),
    ]:
        check_range(name, value, low, high)
    check_limit("simulated minutes", operations * minutes, MAX_MINUTES)
    rng, model = np.random.default_rng(seed), example_model(k, q10)
    children, standing = _children(rng, operations), rng.normal(0, 1, operations)
    length = (minutes * rng.uniform(0.7, 1.3, operations)).round()
    time = np.arange(-_RUN_IN_MIN, length.max())[:, None]
    coldest_c = (27.5 + 2.5 * standing + rng.normal(0, 4, operations)).clip(18, 34)
    settings = _settings(rng, time / length, coldest_c)
    shape = settings.shape[:2]
    sigma = model.sigma * np.exp(rng.normal(-(variance_sd**2), variance_sd, operations))
    shocks, sensor = rng.normal(0, sigma, shape), rng.normal(0, sensor_sd_pct, shape)

    arrest_min = (length * rng.uniform(0.08, 0.2, operations)).round()
    arrested = _spell(time, (0.35 * length).round(), arrest_min * (coldest_c < _ARREST_BELOW_C))
    gap, dropout = (
        _spell(time, rng.uniform(0, length), rng.integers(1, 6, operations))
        & (rng.random(operations) < share * interruptions)
        for share in (0.25, 0.15)
    )
    arrested &= interruptions
    shocks[1:] += _OXYGEN_DEBT * (arrested[:-1] & ~arrested[1:])

    def steer(minute: int, logit_oer: np.ndarray) -> np.ndarray:
        displayed = settings[minute, :, 2] * (1 - expit(logit_oer)) + sensor[minute]
        return np.log1p(np.clip(feedback * (75 - displayed), 0, 0.5))

    log_demand = np.log(TVO2I_AT_37) + np.log(q10) * (settings[..., 3] - 37) / 10
    course = run_model(
        model, settings, log_demand + demand_sd * standing, shocks, steer if feedback else None
    )
    per_flow = delivery(1, settings[..., 1], settings[..., 2], model.hufner_ml_g)
    settings[..., 0] = np.where(arrested, 0, course.do2i / per_flow)
    svo2 = (settings[..., 2] * (1 - course.oer) + sensor).clip(1, 100)
    recorded = ((time >= 0) & (time < length) & ~gap).T
    owner, minute = np.nonzero(recorded)
    measured = {name: settings[..., i].T[recorded] for i, name in enumerate(SETTINGS)}
    measured["svo2_pct"] = np.where(arrested | dropout, np.nan, svo2).T[recorded]
    data = children[owner].with_columns(
        *(pl.Series(name, values.round(3), nan_to_null=True) for name, values in measured.items()),
        time_min=minute - _RUN_IN_MIN,
        simulated=True,
    )
    return SimulationResult(
        data=data.select("operation", "time_min", *measured, *children.columns[1:], "simulated"),
        patients=children.with_columns(
            true_demand_ratio=np.exp(demand_sd * standing), simulated=True
        ),
        truth={"k": k, "q10": q10, "tvo2i_at_37": TVO2I_AT_37, "sigma": model.sigma}
        | {"demand_sd": demand_sd, "sensor_sd_pct": sensor_sd_pct, "feedback": feedback},
        provenance=Provenance(simulated=True),
    )
