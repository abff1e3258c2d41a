"""Hamiltonian Monte Carlo for a density that is nearly N(0, I), with all chains in step.

The potential is split into that of a normal guide and a remainder. The guide's flow is a rotation,
which is taken exactly, so only the remainder limits the step size, and a quarter turn gives a
nearly independent draw. Metropolis's test keeps the density exact however poor the guide.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

_QUARTER_TURN = math.pi / 2
_LOG_STEP_RANGE = np.log([_QUARTER_TURN / 20, _QUARTER_TURN])
_WARMUP_WINDOWS = (40, 60, 100, 100)
_CLEARLY_WIDER = 1.25
_DIVERGENT_ENERGY = 1000


class Potential(Protocol):
    def __call__(self, z: np.ndarray, with_value: bool) -> tuple[np.ndarray, np.ndarray]:
        """Minus the log density of each row of `z` (if asked for), and its gradient."""


class _State(NamedTuple):
    z: np.ndarray
    value: np.ndarray
    gradient: np.ndarray


class _Guide(NamedTuple):
    centre: np.ndarray
    sd: np.ndarray


def draw(
    potential: Potential, start: np.ndarray, acceptance: float, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, int]]:
    """After a warm-up, endless draws (chains × dimensions), each with its count of divergences.

    The warm-up moves the guide to the draws, widens it where they are clearly wider, and tunes
    the step size until the share `acceptance` of proposals is accepted.
    """
    state = _State(start, *potential(start, True))
    guide = _Guide(np.zeros(start.shape[1]), np.ones(start.shape[1]))
    step = 0.3
    seen: list[np.ndarray] = []
    for window, length in enumerate(_WARMUP_WINDOWS):
        if window > 1:
            sd = np.std(seen, axis=(0, 1))
            guide = _Guide(np.mean(seen, axis=(0, 1)), np.where(sd > _CLEARLY_WIDER, sd, 1))
        log_steps = [math.log(step)]
        for done in range(length):
            state, error = _transition(potential, state, guide, math.exp(log_steps[-1]), rng)
            surplus = np.exp(-np.maximum(error, 0)).mean() - acceptance
            change = surplus / math.sqrt((1 - acceptance) * (done + 10))
            log_steps.append(np.clip(log_steps[-1] + change, *_LOG_STEP_RANGE))
            seen += [state.z] * (window > 0)
        step = math.exp(np.mean(log_steps[length // 4 :]))
    while True:
        state, error = _transition(potential, state, guide, step, rng)
        yield state.z, int((error > _DIVERGENT_ENERGY).sum())


def _transition(
    potential: Potential, state: _State, guide: _Guide, step: float, rng: np.random.Generator
) -> tuple[_State, np.ndarray]:
    """The next state, and each chain's error in energy.

    The length varies, against resonance; so does the step, to free a chain from a narrow place.
    """
    angle = _QUARTER_TURN * rng.uniform(0.8, 1.4)
    steps = math.ceil(angle / (step * rng.uniform(0.4, 1)))
    step = angle / steps
    cos, sin = math.cos(step), math.sin(step)
    z, value, gradient = state
    standard, momentum = (z - guide.centre) / guide.sd, rng.standard_normal(z.shape)
    energy = value + np.vecdot(momentum, momentum) / 2
    with np.errstate(all="ignore"):  # A trajectory that overflows is a divergence.
        for done in range(steps):
            momentum -= (step if done else step / 2) * (gradient * guide.sd - standard)
            standard, momentum = cos * standard + sin * momentum, cos * momentum - sin * standard
            z = guide.centre + guide.sd * standard
            value, gradient = potential(z, done == steps - 1)
        momentum -= step / 2 * (gradient * guide.sd - standard)
        error = value + np.vecdot(momentum, momentum) / 2 - energy
    error[~np.isfinite(error)] = np.inf
    stays = error > rng.standard_exponential(len(z))
    proposed = _State(z, value, gradient)
    for new, old in zip(proposed, state, strict=True):
        new[stays] = old[stays]
    return proposed, error
