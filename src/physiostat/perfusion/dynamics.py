"""Running GARIX+ forward, a minute at a time, for many runs at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from physiostat.perfusion.model import GarixModel
from physiostat.perfusion.physiology import delivery, expit, logit
from physiostat.perfusion.segments import as_state

_HIGHEST_START_OER = 0.95
_SETTLING_MIN = 1440
STANDARD_STEP = 1.2


@dataclass(frozen=True)
class Course:
    """Arrays of (minutes, runs). `pushes` has a first axis for `TERM_GROUPS`: what each added
    to logit OER in the minute just ended."""

    do2i: np.ndarray
    oer: np.ndarray
    tvo2i: np.ndarray
    pushes: np.ndarray

    @property
    def vo2i(self) -> np.ndarray:
        return self.do2i * self.oer

    @property
    def gap_pct(self) -> np.ndarray:
        return 100 * (self.vo2i / self.tvo2i - 1)


def run_model(
    model: GarixModel,
    settings: np.ndarray,
    log_demand: np.ndarray,
    shocks: np.ndarray | None = None,
    steer: Callable[[int, np.ndarray], np.ndarray] | None = None,
) -> Course:
    """The course under (minutes, runs, 4) settings, from equilibrium at the first minute.

    shocks: (minutes, runs), added to logit OER.
    steer: given a minute and its logit OER, the log of a factor on the next minute's flow.
    """
    minutes, lags = len(settings), model.terms.lags
    runs = settings.shape[1] if shocks is None else shocks.shape[1]
    state = as_state(settings)
    changes = np.diff(state, axis=0, prepend=state[:1])
    pushes = np.zeros((3, minutes, runs))
    for lag in range(min(lags + 1, minutes)):
        pushes[2, lag:] += changes[: minutes - lag] @ model.gamma[:, lag]
    do2i = delivery(settings[..., 0], settings[..., 1], settings[..., 2], model.hufner_ml_g)
    surplus = np.log(do2i) - log_demand + np.zeros(runs)
    y, steps = np.empty((minutes, runs)), np.zeros((lags + minutes, runs))
    y[0] = logit(np.minimum(np.exp(-surplus[0]), _HIGHEST_START_OER))
    steered, oldest_first = np.zeros((minutes, runs)), model.beta[::-1].copy()
    for t in range(1, minutes):
        if steer:
            steered[t] = steer(t - 1, y[t - 1])
            surplus[t] += steered[t]
            reach = min(lags + 1, minutes - t)
            pushes[2, t : t + reach] += model.gamma[0, :reach, None] * (steered[t] - steered[t - 1])
        pushes[0, t] = model.coef[1] * (surplus[t - 1] - np.logaddexp(0, -y[t - 1]))
        pushes[1, t] = oldest_first @ steps[t : t + lags]
        step = pushes[0, t] + pushes[1, t] + pushes[2, t]
        steps[t + lags] = step if shocks is None else step + shocks[t]
        y[t] = y[t - 1] + steps[t + lags]
    return Course(do2i * np.exp(steered), expit(y), np.exp(log_demand) + np.zeros_like(y), pushes)


def settle_time_min(model: GarixModel, settings: np.ndarray, body: np.ndarray | None) -> float:
    """Minutes from the last change in (minutes, 4) settings until the gap stays within a tenth
    of its largest size since. NaN if nothing changes, or if that takes over a day."""
    changed = np.flatnonzero(np.diff(settings, axis=0).any(axis=1))
    if not len(changed):
        return np.nan
    last = changed[-1] + 1
    held = np.pad(settings[: last + 1], ((0, _SETTLING_MIN), (0, 0)), mode="edge")[:, None]
    gap = np.abs(run_model(model, held, model.log_demand(held[..., 3], body)).gap_pct[last:, 0])
    settled = np.flatnonzero(gap >= gap.max() / 10)[-1] + 1
    return float(settled) if settled < len(gap) else np.nan


def adaptation_time_min(model: GarixModel) -> float:
    """`settle_time_min` after flow rises by a fifth from the typical settings."""
    step = np.array([model.baseline, model.baseline * [STANDARD_STEP, 1, 1, 1]])
    return settle_time_min(model, step, None) if model.has_demand else np.nan


def slow_half_life_min(model: GarixModel) -> float:
    """From the slowest root of the dynamics, linearised at the typical settings."""
    if not model.has_demand:
        return np.nan
    ci, hb, sao2, temp_c = model.baseline
    oer = np.exp(model.log_demand(temp_c)) / delivery(ci, hb, sao2, model.hufner_ml_g)
    polynomial = np.convolve([1, -1], np.r_[1, -model.beta])
    polynomial[1] -= model.coef[1] * (1 - oer)
    slowest = np.abs(np.roots(polynomial)).max()
    return float(np.log(0.5) / np.log(slowest)) if slowest < 1 else np.nan
