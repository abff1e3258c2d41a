"""Prediction breath by breath, as a session runs."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from physiostat.errors import InputError, check_range
from physiostat.io.models import ModelSource
from physiostat.rehab.breaths import OK, SCREEN, artefact_reason
from physiostat.rehab.columns import COLUMNS
from physiostat.rehab.intensity import CATEGORIES, CUTS, STOP_AT, IntensityRule
from physiostat.rehab.model import open_model
from physiostat.rehab.patient import PatientFilter, Run
from physiostat.rehab.sessions import gppaq_score
from physiostat.rehab.terms import VO2

_PLAUSIBLE = {column.name: column.plausible for column in COLUMNS}


@dataclass(frozen=True)
class Breath:
    """One row of `predict`'s table. Unless `status` is `ok`, there is no prediction."""

    time_s: float
    status: str
    vo2_ml_kg_min: float | None = None
    vo2_low: float | None = None
    vo2_high: float | None = None
    p_rest: float | None = None
    p_low: float | None = None
    p_medium: float | None = None
    p_high: float | None = None
    intensity: str | None = None
    stop: bool | None = None
    outside_training: str | None = None


def _checked(name: str, value: float | None) -> float:
    if value is None or math.isnan(value):
        return math.nan
    check_range(name, value, *_PLAUSIBLE[name])
    return float(value)


class Stream:
    """One patient's predictions, the same as `predict` gives, from one breath at a time.

    A characteristic that the model uses but is not given widens the intervals.
    """

    def __init__(
        self,
        model: ModelSource,
        *,
        weight_kg: float | None = None,
        age_y: float | None = None,
        height_cm: float | None = None,
        gppaq: float | str | None = None,
        sofa: float | None = None,
        cuts: Sequence[float] = CUTS,
        stop_at: float = STOP_AT,
    ) -> None:
        self.model, self._rule = open_model(model), IntensityRule(cuts, stop_at)
        self._weight_kg = _checked("weight_kg", weight_kg)
        self._characteristics = {
            "age_y": _checked("age_y", age_y),
            "bmi_kg_m2": self._weight_kg / (_checked("height_cm", height_cm) / 100) ** 2,
            "gppaq": math.nan if gppaq is None else gppaq_score(str(gppaq)),
        }
        self._filter = PatientFilter(self.model)
        # A breath with no VO2 teaches nothing, and loads the compiled code before it is needed.
        self.new_session()
        self.update(0.0, vt_l=0.5, rr_per_min=20.0, petco2_mmHg=40.0)
        self.new_session(sofa=sofa)

    def new_session(self, *, sofa: float | None = None) -> None:
        """Start the patient's next session, keeping what measured VO2 has shown of the patient."""
        self._characteristics["sofa"] = _checked("sofa", sofa)
        self._filter.new_session()
        self._recent: deque[list[float]] = deque(maxlen=self.model.smooth)
        self._last_s = -math.inf

    def update(
        self,
        time_s: float,
        vt_l: float | None,
        rr_per_min: float | None,
        petco2_mmHg: float | None = None,
        vo2_ml_min: float | None = None,
    ) -> Breath:
        """Predict this breath. A measured VO2 then pins the level for the breaths that follow."""
        if not math.isfinite(time_s) or time_s < self._last_s:
            raise InputError(
                f"time_s is {time_s:g}; it must not be before the last breath's, {self._last_s:g}. "
                "Call new_session() between sessions."
            )
        if vo2_ml_min is not None and math.isnan(self._weight_kg):
            raise InputError("Measured VO2 needs the patient's weight: Stream(..., weight_kg=KG).")
        self._last_s, names = time_s, self.model.ventilator
        given = {
            "vt_l": vt_l,
            "rr_per_min": rr_per_min,
            "petco2_mmHg": petco2_mmHg,
            VO2: vo2_ml_min,
        }
        breath = {
            name: math.nan if value is None else float(value) for name, value in given.items()
        }
        breath[VO2] /= self._weight_kg
        faulty = [name for name in breath if not SCREEN[name][1] <= breath[name] <= SCREEN[name][2]]
        faults = [f"{name} missing or unreadable" for name in names if math.isnan(breath[name])]
        if faults := faults + [artefact_reason(name) for name in names if name in faulty]:
            return Breath(time_s, faults[0])
        self._recent.append(
            [*(breath[n] for n in names), math.nan if VO2 in faulty else breath[VO2]]
        )
        *inputs, measured = np.mean(self._recent, axis=0)
        values = self._characteristics | dict(zip(names, inputs, strict=True))
        values |= {"elapsed_s": time_s, VO2: measured}
        arrays = {name: np.array([value], dtype=float) for name, value in values.items()}
        columns = self._rule.describe(*self._filter.advance(Run.of(self.model, arrays)))
        row = {name: column.item() for name, column in columns.items()}
        row["intensity"] = CATEGORIES[row["intensity"]]
        ranges = self.model.ranges.items()
        outside = [
            name for name, (low, high) in ranges if values[name] < low or values[name] > high
        ]
        return Breath(time_s, OK, **row, outside_training=" ".join(outside) or None)
