"""A simulated ICU cohort, drawn from the model, with coughs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.errors import check_choice, check_range
from physiostat.io.provenance import Provenance
from physiostat.rehab import figures
from physiostat.rehab.breaths import MAX_BREATHS, MAX_SESSIONS, OK, status
from physiostat.rehab.columns import QUALITIES
from physiostat.rehab.sessions import SESSION
from physiostat.rehab.terms import CHARACTERISTICS, LABELS, TERMS, VENTILATOR, design, transformed
from physiostat.report.page import KeyFigures, Plot, Rows, Section
from physiostat.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAPER_PATIENTS, PAPER_SESSIONS, PAPER_BREATHS = 37, 103, 74_332
# Invented values that give plausible ICU sessions. They are not the paper's estimates.
TRUTH = {
    "intercept": 1.6,
    "log_vt": 1.05,
    "log_rr": 0.9,
    "log_petco2": 0.8,
    "log_vt_x_rr": -0.08,
    "log_vt_x_petco2": 0.1,
    "log_age": -0.3,
    "log_bmi": -0.6,
    "log_age_x_bmi": 0.2,
    "gppaq": 0.03,
    "log_sofa": -0.04,
    "sd_noise": 0.09,
    "sd_ou": 0.1,
    "phi_per_s": 0.01,
    "sd_session": 0.13,
    "sd_slope": 0.1,
    "sd_patient": 0.1,
}
_COUGHS_BY_QUALITY = np.array([0.5, 1.0, 2.5])


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SimulationResult(Result):
    """`data` is ready for `fit`; `truth` holds the parameters that made it."""

    title = "Simulated rehabilitation cohort"
    data: pl.DataFrame
    truth: Mapping[str, float]

    def tables(self) -> dict[str, pl.DataFrame]:
        return {"breaths": self.data}

    def _counts(self) -> dict[str, int]:
        return {
            "patients": self.data["patient"].n_unique(),
            "sessions": self.data.n_unique(SESSION),
            "breaths": len(self.data),
            "coughs": int(self.data["cough"].sum()),
        }

    def _findings(self) -> dict[str, Any]:
        return {**self._counts(), "truth": self.truth}

    def _headline(self) -> list[str]:
        return [", ".join(f"{count:,} {name}" for name, count in self._counts().items())]

    def _figure(self) -> "Figure":
        return figures.raw_session(self.data.filter(pl.col("session") == pl.first("session")))

    def _sections(self) -> list[Section]:
        truth = {
            "Parameter": [LABELS[n] for n in self.truth],
            "True value": list(self.truth.values()),
        }
        blocks = [
            KeyFigures({name.capitalize(): f"{count:,}" for name, count in self._counts().items()}),
            Plot(self._figure(), "The first session. Orange marks are coughs."),
            Rows(pl.DataFrame(truth), "Invented values, chosen to give plausible sessions."),
        ]
        return [Section("Cohort", blocks)]  # type: ignore[arg-type]


def _drift(gaps: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    """A unit Ornstein–Uhlenbeck process, which starts afresh after an infinite gap."""
    decay = np.exp(-rate * gaps)
    values = np.sqrt(1 - decay**2) * rng.standard_normal(len(gaps))
    # x[i] = decay[i] x[i−1] + shock[i], solved by doubling the reach of each term.
    reach = 1
    while decay[reach:].any():
        values[reach:] += decay[reach:] * values[:-reach]
        decay[reach:] = decay[reach:] * decay[:-reach]
        reach *= 2
    return values


def _sessions(patients: int, sessions: int, rng: np.random.Generator) -> pl.DataFrame:
    owner = np.sort(np.r_[np.arange(patients), rng.integers(patients, size=sessions - patients)])
    height_cm = rng.normal(170, 9, patients).clip(145, 200).round()
    bmi = np.exp(rng.normal(np.log(26), 0.16, patients)).clip(16, 50)
    people = pl.DataFrame(
        {
            "group": np.arange(patients),
            "patient": [f"P{number + 1:02}" for number in range(patients)],
            "weight_kg": (bmi * (height_cm / 100) ** 2).round(1),
            "age_y": rng.integers(50, 87, patients),
            "height_cm": height_cm,
            "gppaq": rng.integers(1, 5, patients),
        }
    )
    return people[owner].with_columns(
        session=pl.format("{}_{}", "patient", pl.col("group").cum_count().over("group")),
        bmi_kg_m2=pl.col("weight_kg") / (pl.col("height_cm") / 100) ** 2,
        sofa=rng.binomial(14, 0.3, sessions),
        grade=rng.choice(3, sessions, p=[0.5, 0.3, 0.2]),
    )


def _ventilation(
    frame: pl.DataFrame, series: np.ndarray, cough_rate: float, rng: np.random.Generator
) -> pl.DataFrame:
    """Rest, two bouts of exercise and recovery. A cough is a deep breath, then a broken one."""
    count, sizes = len(series), np.bincount(series)
    position = np.arange(count) - (np.cumsum(sizes) - sizes)[series]
    steps = np.where(position == 0, np.inf, 1.0)

    def by_session(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, len(sizes))[series]

    effort = sum(
        by_session(0.3, 1.2)
        * np.exp(-(((position / sizes[series] - by_session(*peak)) / 0.11) ** 2))
        for peak in [(0.4, 0.5), (0.68, 0.8)]
    )
    chance = cough_rate * _COUGHS_BY_QUALITY[frame["grade"].to_numpy()]
    cough = rng.random(count) < chance
    broken = np.r_[False, cough[:-1]] & (position > 0) & ~cough

    def signal(
        rest: tuple[float, float], rise: float, jitter: float, coughing: float
    ) -> np.ndarray:
        wander = 0.04 * _drift(steps, 0.03, rng) + rng.normal(0, jitter, count)
        return by_session(*rest) * np.exp(rise * effort + wander + coughing * cough)

    vt_l, petco2 = signal((0.38, 0.55), 0.36, 0.08, 0.6), signal((32, 44), 0.06, 0.025, -0.2)
    return frame.with_columns(
        vt_l=np.where(broken, rng.uniform(0.03, 0.18, count), vt_l).round(3),
        rr_per_min=signal((17, 24), 0.3, 0.07, 0.3).round(1),
        petco2_mmHg=np.where(broken, rng.uniform(3, 20, count), petco2).round(1),
        cough=cough,
    ).with_columns(time_s=(60 / pl.col("rr_per_min")).cum_sum().over("session").round(2))


def simulate(
    *,
    patients: int = PAPER_PATIENTS,
    sessions: int | None = None,
    breaths: int | None = None,
    cough_rate: float = 0.01,
    truth: Mapping[str, float] | None = None,
    seed: int = 0,
) -> SimulationResult:
    """Simulate ventilated patients' sessions; by default as many breaths as the paper had.

    sessions, breaths: totals, in the paper's proportions unless given.
    cough_rate: the share of breaths that are coughs in a session of reasonable quality.
    truth: parameters to use in place of those in `TRUTH`.
    """
    check_range("patients", patients, 1, MAX_SESSIONS)
    sessions = round(patients * PAPER_SESSIONS / PAPER_PATIENTS) if sessions is None else sessions
    check_range("sessions", sessions, patients, MAX_SESSIONS)
    breaths = round(sessions * PAPER_BREATHS / PAPER_SESSIONS) if breaths is None else breaths
    check_range("breaths", breaths, 10 * sessions, MAX_BREATHS)
    check_range("cough_rate", cough_rate, 0, 0.2)
    for name, value in (truth or {}).items():
        check_choice("a name in truth", name, TRUTH)
        check_range(f"truth[{name!r}]", value, -10 if name in TERMS else 1e-9, 10)
    true, rng = TRUTH | dict(truth or {}), np.random.default_rng(seed)
    shares = rng.uniform(0.7, 1.3, sessions)
    sizes = 5 + rng.multinomial(breaths - 5 * sessions, shares / shares.sum())
    series = np.repeat(np.arange(sessions), sizes)
    frame = _ventilation(_sessions(patients, sessions, rng)[series], series, cough_rate, rng)
    sound = frame.select(status(VENTILATOR) == OK).to_series().to_numpy()
    variables = (*VENTILATOR, *CHARACTERISTICS)
    centres = {name: transformed(name, frame[name])[sound].mean() for name in variables}
    terms, group = design(list(TERMS), frame, centres), frame["group"].to_numpy()
    gaps = frame.select(pl.col("time_s").diff().over("session").fill_null(np.inf)).to_series()
    log_vo2 = (
        terms @ [true[term] for term in TERMS]
        + rng.normal(0, true["sd_patient"], patients)[group]
        + rng.normal(0, true["sd_slope"], patients)[group] * terms[:, 1]
        + rng.normal(0, true["sd_session"], sessions)[series]
        + true["sd_ou"] * _drift(gaps.to_numpy(), true["phi_per_s"], rng)
        + rng.normal(0, np.where(sound, true["sd_noise"], 1.0))
    )
    table = frame.select(
        *SESSION,
        "time_s",
        (pl.col("weight_kg") * np.exp(log_vo2)).round(1).alias("vo2_ml_min"),
        *VENTILATOR,
        *("weight_kg", "age_y", "height_cm", "gppaq", "sofa"),
        pl.Series("quality", QUALITIES).gather(frame["grade"]),
        "cough",
        simulated=True,
    )
    return SimulationResult(data=table, truth=true, provenance=Provenance(simulated=True))
