"""Standard experiments on a model: steps in delivery, Fox's flows, and the flow for a demand."""

from dataclasses import astuple, dataclass
from itertools import permutations

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_range
from physiostat.io.models import ModelSource
from physiostat.perfusion.dynamics import run_model
from physiostat.perfusion.model import GarixModel, open_model
from physiostat.perfusion.physiology import delivery
from physiostat.perfusion.plans import check_settings
from physiostat.stats.estimate import Estimate

FOX_FLOWS = np.array([0.25, 0.5, 1.0, 1.5, 2.0])
FOX_TEMP_C = 20.0
FOX_WAITS_MIN = (10, 30, 120, 600)
TARGET_OER = 0.25
_FOX_PATIENTS, _FOX_STUDIES = 20, 200
_SURFACE_STEPS_PCT = np.arange(-90, 101, 5)
_SURFACE_TIMES_MIN = np.array([1, 2, 3, 5, 7, 10, 15, 20, 30, 45, 60, 90, 120, 180, 240, 360])


def flow_for_demand(
    model: ModelSource,
    *,
    hb_g_dl: float | None = None,
    temp_c: float | None = None,
    sao2_pct: float | None = None,
    oer: float = TARGET_OER,
    age_y: float | None = None,
    weight_kg: float | None = None,
) -> Estimate:
    """The flow in L/min/m² at which the typical patient's demand is met by extracting `oer`:

    CI = tVO2i(T) / (10 · H · Hb · SaO2/100 · OER)
    """
    opened = open_model(model)
    opened.require_demand()
    check_range("oer", oer, 0.05, 1)
    given = check_settings({"hb_g_dl": hb_g_dl, "temp_c": temp_c, "sao2_pct": sao2_pct})
    _, hb, sao2, temp = (opened.typical_settings | given).values()
    demand = opened.demand(temp, opened.body(age_y, weight_kg))
    per_flow = delivery(1, hb, sao2, opened.hufner_ml_g) * oer
    return Estimate(*(value / per_flow for value in astuple(demand)))


def gap_surface(model: GarixModel, start: np.ndarray, body: np.ndarray) -> pl.DataFrame:
    """The oxygenation gap by the size of a step in flow from `start`, and the time since."""
    settings = np.tile(start, (_SURFACE_TIMES_MIN[-1] + 1, len(_SURFACE_STEPS_PCT), 1))
    settings[1:, :, 0] *= 1 + _SURFACE_STEPS_PCT / 100
    course = run_model(model, settings, model.log_demand(settings[:, :1, 3], body))
    steps, times = np.meshgrid(_SURFACE_STEPS_PCT, _SURFACE_TIMES_MIN)
    return pl.DataFrame(
        {
            "do2i_step_pct": steps.ravel(),
            "time_min": times.ravel(),
            "gap_pct": course.gap_pct[_SURFACE_TIMES_MIN].ravel(),
        }
    )


def fit_hyperbola(flows: np.ndarray, vo2i: np.ndarray) -> np.ndarray:
    """a, b and R² of VO2i = a · CI / (b + CI), by least squares for each row of `vo2i`."""
    half_flows = np.geomspace(1e-3, 30, 4000)
    shapes = flows / (half_flows[:, None] + flows)
    sizes = (shapes**2).sum(axis=1)
    products = vo2i @ shapes.T
    best = np.argmax(products**2 / sizes, axis=1)
    plateau = products[np.arange(len(vo2i)), best] / sizes[best]
    errors = ((vo2i - plateau[:, None] * shapes[best]) ** 2).mean(axis=1)
    return np.array([plateau, half_flows[best], 1 - errors / vo2i.var(axis=1)])


@dataclass(frozen=True)
class FoxExperiment:
    """a, b and R² of the hyperbola at 10-minute waits, with their range over simulated studies.

    curves: the mean VO2i at each flow after each wait. A null wait is the limit, the elbow.
    elbow_flow: the flow below which even full extraction cannot meet demand.
    """

    a: Estimate
    b: Estimate
    r2: Estimate
    curves: pl.DataFrame
    elbow_flow: float


def _visit_flows(
    model: GarixModel,
    orders: np.ndarray,
    wait_min: int,
    log_demand: np.ndarray,
    rng: np.random.Generator | None = None,
) -> np.ndarray:
    """(runs, flows): VO2i at the end of each wait, from equilibrium at the highest flow."""
    settings = np.tile([*model.baseline[:3], FOX_TEMP_C], (5 * wait_min + 1, len(orders), 1))
    settings[0, :, 0] = FOX_FLOWS[-1]
    settings[1:, :, 0] = np.repeat(FOX_FLOWS[orders].T, wait_min, axis=0)
    shocks = rng.normal(0, model.sigma, settings.shape[:2]) if rng else None
    measured = run_model(model, settings, log_demand, shocks).vo2i[wait_min::wait_min].T
    return np.take_along_axis(measured, np.argsort(orders, axis=1), axis=1)


def fox_experiment(
    model: ModelSource, *, age_y: float | None = None, weight_kg: float | None = None, seed: int = 0
) -> FoxExperiment:
    """Five flows in random order at 20 °C, after Fox and colleagues (1982)."""
    opened, rng = open_model(model), np.random.default_rng(seed)
    opened.require_demand()
    if not opened.knows_demand_at(FOX_TEMP_C):
        raise InputError(f"This model has no Q10, and so no demand at 20 °C: {opened.q10_problem}.")
    log_demand = opened.log_demand(FOX_TEMP_C, opened.body(age_y, weight_kg))
    orders = np.array(list(permutations(range(len(FOX_FLOWS)))))
    drawn = orders[rng.integers(len(orders), size=_FOX_PATIENTS * _FOX_STUDIES)]
    levels = rng.normal(0, np.nan_to_num(opened.level_sd), len(drawn))
    studies = _visit_flows(opened, drawn, FOX_WAITS_MIN[0], log_demand + levels, rng)
    fits = fit_hyperbola(np.tile(FOX_FLOWS, _FOX_PATIENTS), studies.reshape(_FOX_STUDIES, -1))
    do2i = delivery(FOX_FLOWS, opened.baseline[1], opened.baseline[2], opened.hufner_ml_g)
    means = [_visit_flows(opened, orders, wait, log_demand).mean(axis=0) for wait in FOX_WAITS_MIN]
    curves = pl.DataFrame(
        {
            "wait_min": [wait for wait in (*FOX_WAITS_MIN, None) for _ in FOX_FLOWS],
            "ci_l_min_m2": np.tile(FOX_FLOWS, len(means) + 1),
            "do2i": np.tile(do2i, len(means) + 1),
            "vo2i": np.ravel([*means, np.minimum(do2i, np.exp(log_demand))]),
        }
    )
    a, b, r2 = map(Estimate.from_draws, fits)
    return FoxExperiment(a, b, r2, curves, float(np.exp(log_demand) * FOX_FLOWS[0] / do2i[0]))
