"""Plans of flow, Hb, SaO2 and temperature, and the model's response to one."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_range
from physiostat.io.limits import check_limit
from physiostat.io.models import ModelSource
from physiostat.io.provenance import Provenance
from physiostat.io.tables import Source, locate_columns, read_table
from physiostat.perfusion.columns import (
    FLOW,
    HCT,
    PLAN,
    PLAN_SETTINGS,
    SETTING_LABELS,
    SETTINGS,
    SPO2,
)
from physiostat.perfusion.design import TERM_GROUPS
from physiostat.perfusion.dynamics import run_model
from physiostat.perfusion.model import GarixModel, open_model

MAX_PLAN_MIN = 2880
_FOLLOW_MIN = 120
_NOT_SETTINGS = {"ci_l_min_m2": FLOW, "hb_g_dl": HCT, "sao2_pct": SPO2}


@dataclass(frozen=True)
class Plan:
    """`settings` is (minutes, 4), at `time_min`. Its first row is the starting equilibrium."""

    time_min: np.ndarray
    settings: np.ndarray
    provenance: Provenance


def check_settings(values: Mapping[str, float | None]) -> dict[str, float]:
    """The settings that are given, once each is known to be possible."""
    given = {name: value for name, value in values.items() if value is not None}
    for column in PLAN_SETTINGS:
        if column.name in given:
            check_range(column.name, given[column.name], *column.plausible)
    return given


def _from_table(model: GarixModel, source: Source, columns: Mapping[str, str] | None) -> Plan:
    table = read_table(source, PLAN, columns, incomplete="keep")
    given = [name for name in SETTINGS if name in table.frame]
    absent = [name for name in SETTINGS if name not in given]
    used = {"simulated", *(match.header for match in table.matches.values())}
    unused = [header for header in locate_columns(source, PLAN)[0] if header not in used]
    for name, other in _NOT_SETTINGS.items():
        if name in absent and (
            headers := [h for h in unused if other.unit_named_by(h) is not None]
        ):
            raise InputError(
                f"The plan has a column {headers[0]!r}, but needs {name}. If it is in that unit, "
                f"say so with --column {name}={headers[0]}."
            )
    if not given:
        raise InputError(f"The plan has none of the columns {', '.join(SETTINGS)}.")
    if faults := [note for note in table.provenance.notes if "count as missing" in note]:
        raise InputError(f"The plan holds a value that cannot be used. {faults[0]}")
    frame = table.frame.filter(pl.any_horizontal(pl.all().is_not_null()))
    if frame.is_empty() or frame["time_min"].has_nulls():
        raise InputError("Every row of the plan needs a time.")
    rows = frame.sort("time_min", maintain_order=True).with_columns(pl.col("time_min").round())
    # Two rows at the first time are the equilibrium and an immediate step.
    clashing = pl.any_horizontal(pl.col(given).drop_nulls().n_unique().over("time_min") > 1)
    if (twice := rows[1:].filter(clashing)).height:
        raise InputError(
            f"The plan gives a setting two values at minute {twice['time_min'][0]:g}. "
            "The model moves in whole minutes."
        )
    rows = rows.select(
        "time_min",
        *(
            pl.col(name).forward_fill().fill_null(usual)
            if name in given
            else pl.lit(usual).alias(name)
            for name, usual in model.typical_settings.items()
        ),
    )
    provenance = table.provenance
    if unused and absent:
        provenance = provenance.noting(
            f"The plan's columns {', '.join(map(repr, unused))} were not used, and "
            f"{', '.join(absent)} stay at the typical value. Name a column with --column."
        )
    return Plan(rows["time_min"].to_numpy(), rows.select(SETTINGS).to_numpy(), provenance)


def make_plan(
    model: GarixModel,
    source: Source | None,
    step: Mapping[str, float | None],
    minutes: int | None,
    columns: Mapping[str, str] | None,
) -> Plan:
    """A row a minute, from a table whose rows hold until the next, or from one step."""
    model.require_demand()
    given = check_settings(step)
    if source is not None and given:
        raise InputError(f"Give a plan or {next(iter(given))}, not both.")
    if source is None:
        after = [*(model.typical_settings | given).values()]
        rows = Plan(np.arange(2.0), np.array([model.baseline, after]), Provenance())
    else:
        rows = _from_table(model, source, columns)
    start, span = rows.time_min[0], rows.time_min[-1] - rows.time_min[0]
    check_limit("minutes in the plan", int(span), MAX_PLAN_MIN)
    if minutes is None:
        minutes = min(int(_FOLLOW_MIN + span * (source is not None)), MAX_PLAN_MIN)
    check_range("minutes", minutes, max(span, 1), MAX_PLAN_MIN)
    time_min = start + np.arange(minutes + 1)
    current = np.searchsorted(rows.time_min, time_min, side="right") - 1
    current[0] = 0
    settings = rows.settings[current]
    for label, row, values in zip(SETTING_LABELS, model.gamma, settings.T, strict=True):
        if not row.any() and np.ptp(values):
            raise InputError(
                f"{label} never changed in this model's data, so a plan cannot move it."
            )
    if not model.knows_demand_at(settings[:, 3]).all():
        raise InputError(
            f"This model has no Q10 ({model.q10_problem}), so temperature must stay within 1 °C "
            f"of {model.baseline[3]:g}."
        )
    return Plan(time_min.astype(int), settings, rows.provenance)


def expected_course(model: GarixModel, plan: Plan, body: np.ndarray) -> pl.DataFrame:
    """The response with no noise. A term group's column is its running total, in logit OER."""
    settings = plan.settings[:, None]
    course = run_model(model, settings, model.log_demand(settings[..., 3], body))
    outputs = {name: getattr(course, name)[:, 0] for name in ("do2i", "oer", "vo2i", "tvo2i")}
    return pl.DataFrame(
        {
            "time_min": plan.time_min,
            **dict(zip(SETTINGS, plan.settings.T, strict=True)),
            **outputs,
            "svo2_pct": plan.settings[:, 2] * (1 - outputs["oer"]),
            "gap_pct": course.gap_pct[:, 0],
            **dict(zip(TERM_GROUPS, course.pushes[..., 0].cumsum(axis=1), strict=True)),
        }
    )


def respond(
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
    columns: Mapping[str, str] | None = None,
) -> pl.DataFrame:
    """The deterministic response alone, quick enough for a slider. Arguments are `whatif`'s."""
    opened = open_model(model)
    step = dict(zip(SETTINGS, (ci_l_min_m2, hb_g_dl, sao2_pct, temp_c), strict=True))
    made = make_plan(opened, plan, step, minutes, columns)
    course = expected_course(opened, made, opened.body(age_y, weight_kg))
    return course.with_columns(simulated=True) if opened.provenance.simulated else course
