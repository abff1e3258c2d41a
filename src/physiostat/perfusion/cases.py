"""`perfusion review`: oxygen delivery and consumption in one case, or in a unit's cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_range
from physiostat.io.models import ModelSource
from physiostat.io.provenance import Provenance
from physiostat.io.tables import Source
from physiostat.perfusion import artefacts, cases_report
from physiostat.perfusion.columns import SETTINGS
from physiostat.perfusion.model import GarixModel, open_model
from physiostat.perfusion.physiology import HUFNER_ML_G
from physiostat.perfusion.records import MEASURED, Records, read_records
from physiostat.perfusion.segments import find_segments, shortest_segment
from physiostat.report.page import Section
from physiostat.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

THRESHOLD_ML_MIN_M2 = 280.0
SHORTEST_PERIOD_MIN = 5
_LONGEST_HOLD_MIN = 60
_TIME, _HELD, _DO2I = pl.col("time_min"), pl.col("duration_min"), pl.col("do2i")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ReviewResult(Result):
    """`cases` has a row an operation, `minutes` a row a record, and `episodes` a row for each
    stay under the threshold. With a model, `periods` are those of over- and under-oxygenation."""

    title: ClassVar[str] = "Perfusion review"
    cases: pl.DataFrame
    minutes: pl.DataFrame
    episodes: pl.DataFrame
    periods: pl.DataFrame | None
    threshold: float
    tolerance_pct: float

    def tables(self) -> dict[str, pl.DataFrame]:
        tables = {"cases": self.cases, "minutes": self.minutes, "episodes": self.episodes}
        tables |= {} if self.periods is None else {"periods": self.periods}
        flag = {"simulated": True} if self.provenance.simulated else {}
        return {name: table.with_columns(**flag) for name, table in tables.items()}

    def _findings(self) -> dict[str, Any]:
        return {
            "threshold_ml_min_m2": self.threshold,
            "operations": self.cases.height,
            "operations_below_threshold": (self.cases["below_min"] > 0).sum(),
            "median": self.cases.drop("operation").median().row(0, named=True),
        }

    def _headline(self) -> list[str]:
        figures = cases_report.key_figures(self).items()
        return [*(f"{label}: {value}" for label, value in figures), *cases_report.cautions(self)]

    def _figure(self) -> "Figure":
        return cases_report.case_figure(self, cases_report.worst_first(self)["operation"][0])

    def _sections(self) -> list[Section]:
        return cases_report.sections(self)


def _timed(minutes: pl.DataFrame) -> pl.DataFrame:
    """Add how long each record stands for: until the next, unless that is unusually far off."""
    until_next = (_TIME.shift(-1) - _TIME).over("operation")
    minutes = minutes.with_columns(until_next=until_next)
    step = pl.col("until_next")
    own = pl.when(step.count() >= 4).then(step.quantile(0.5, "lower")).over("operation")
    usual = pl.coalesce(own, step.quantile(0.5, "lower"), 1).clip(upper_bound=_LONGEST_HOLD_MIN)
    flowing = pl.col("ci_l_min_m2").fill_null(0) > 0
    on_bypass = (flowing.cum_sum() > 0) & (flowing.cum_sum(reverse=True) > 0)
    return minutes.with_columns(
        duration_min=pl.when(step <= 1.5 * usual).then(step).otherwise(usual).cast(pl.Int64),
        status=pl.when(_DO2I > 0)
        .then(pl.lit("ok"))
        .when(_DO2I.is_null())
        .then(pl.lit("no DO2i"))
        .when(on_bypass.over("operation"))
        .then(pl.lit("arrest"))
        .otherwise(pl.lit("off bypass")),
    ).drop("until_next", "stopped")


def _spells(minutes: pl.DataFrame, kind: pl.Expr, **summaries: pl.Expr) -> pl.DataFrame:
    """A row for each unbroken run of records with one `kind` that is not null."""
    follows = ((_TIME + _HELD).shift() == _TIME) & (pl.col("kind").shift() == pl.col("kind"))
    return (
        minutes.with_columns(kind=kind)
        .with_columns(spell=(~follows.fill_null(False)).cum_sum())
        .drop_nulls("kind")
        .group_by("operation", "spell", "kind", maintain_order=True)
        .agg(start_min=_TIME.first(), duration_min=_HELD.sum(), **summaries)
        .drop("spell")
    )


def _cases(minutes: pl.DataFrame, episodes: pl.DataFrame) -> pl.DataFrame:
    known = pl.col("status") == "ok"

    def mean(name: str) -> pl.Expr:
        counted = known & pl.col(name).is_not_null()
        return (
            (pl.col(name) * _HELD).filter(counted).sum() / _HELD.filter(counted).sum()
        ).fill_nan(None)

    cases = minutes.group_by("operation", maintain_order=True).agg(
        measured_min=_HELD.filter(known).sum(),
        arrest_min=_HELD.filter(pl.col("status") == "arrest").sum(),
        unknown_min=(_TIME + _HELD).last()
        - _TIME.first()
        - _HELD.filter(pl.col("status") != "no DO2i").sum(),
        mean_do2i=mean("do2i"),
        mean_vo2i=mean("vo2i"),
        mean_oer=mean("oer"),
        max_oer=pl.col("oer").max(),
        nadir_do2i=_DO2I.filter(known).min(),
    )
    below = episodes.group_by("operation").agg(
        below_min=_HELD.sum(),
        area_below=pl.col("area_below").sum(),
        episodes=pl.len(),
        largest_episode_area=pl.col("area_below").max(),
        largest_episode_min=_HELD.get(pl.col("area_below").arg_max()),
        longest_episode_min=_HELD.max(),
    )
    none_is_zero = [
        pl.when(pl.col("measured_min") > 0).then(pl.col(name).fill_null(0))
        for name in below.columns[1:]
    ]
    return cases.join(below, "operation", "left", maintain_order="left").with_columns(none_is_zero)


def _against_demand(
    minutes: pl.DataFrame, records: Records, model: GarixModel, own_level: bool
) -> tuple[pl.DataFrame, Provenance]:
    """Add the typical patient's demand, this patient's, and the gap to it."""
    model.require_demand()
    listed, account = records.operations, model.provenance
    ratio = np.ones(listed.height)
    if own_level and model.levels:
        terms, spikes = model.terms, artefacts.spikes(records.minutes)
        segments, _ = find_segments(records, shortest_segment(terms.lags), terms.by_body, spikes)
        ratio = np.exp(model.own_levels(segments, listed.height))
        if unknown := np.isnan(ratio).sum():
            account = account.noting(
                f"{unknown:,} operations have too few unbroken minutes to show their own level of "
                "demand, and are set against the typical patient's."
            )
    listed = listed.select("operation", "age_y", "weight_kg", ratio=np.nan_to_num(ratio, nan=1))
    beside = minutes.select("operation").join(listed, "operation", maintain_order="left")
    temp_c = minutes["temp_c"].to_numpy()
    typical = np.exp(model.log_demand(temp_c, beside.select("age_y", "weight_kg").to_numpy()))
    typical = np.where(model.knows_demand_at(temp_c), typical, np.nan)
    if unknown := np.isnan(typical).sum():
        needs = "a temperature that it covers" + ", age and weight" * model.terms.by_body
        account = account.noting(f"{unknown:,} records have no demand: the model needs {needs}.")
    low, high = model.ranges[3]
    if outside := ((temp_c < low - 1) | (temp_c > high + 1)).sum():
        account = account.noting(
            f"For {outside:,} records, demand is extrapolated beyond the model's {low:g} to "
            f"{high:g} °C."
        )
    minutes = minutes.with_columns(
        tvo2i_typical=pl.Series(typical, nan_to_null=True),
        tvo2i=pl.Series(typical * beside["ratio"].to_numpy(), nan_to_null=True),
    )
    return minutes.with_columns(gap_pct=100 * (pl.col("vo2i") / pl.col("tvo2i") - 1)), account


def _with_periods(
    cases: pl.DataFrame, minutes: pl.DataFrame, periods: pl.DataFrame
) -> pl.DataFrame:
    judged = minutes.drop_nulls("gap_pct").group_by("operation")
    ratios = judged.agg(demand_ratio=(pl.col("tvo2i") / pl.col("tvo2i_typical")).first())
    totals = periods.group_by("operation").agg(
        _HELD.filter(pl.col("kind") == kind).sum().alias(f"{kind}_oxygenated_min")
        for kind in ("under", "over")
    )
    totals = ratios.join(totals, "operation", "left").fill_null(0)
    return cases.join(totals, "operation", "left", maintain_order="left")


def review(
    source: Source | Sequence[Source],
    *,
    model: ModelSource | None = None,
    threshold: float = THRESHOLD_ML_MIN_M2,
    tolerance_pct: float = 25.0,
    own_level: bool = True,
    columns: Mapping[str, str] | None = None,
    patients: Source | None = None,
    hufner_ml_g: float | None = None,
) -> ReviewResult:
    """Review pump records against a threshold of DO2i, and against a model's demand if given.

    threshold: in mL/min/m². Time with the pump stopped is counted apart from time under it.
    tolerance_pct: how far VO2i must be from demand, for five minutes, to make a period.
    own_level: use each operation's own level of demand, where the model has levels.
    """
    check_range("threshold", threshold, 20, 1000)
    check_range("tolerance_pct", tolerance_pct, 0, 100)
    opened = None if model is None else open_model(model)
    usual_hufner = opened.hufner_ml_g if opened else HUFNER_ML_G
    if opened and hufner_ml_g not in (None, usual_hufner):
        raise InputError(f"hufner_ml_g is {hufner_ml_g}; this model's is {usual_hufner:g}.")
    records = read_records(
        source,
        MEASURED if opened else SETTINGS[:3],
        columns=columns,
        patients=patients,
        hufner_ml_g=usual_hufner if hufner_ml_g is None else hufner_ml_g,
    )
    minutes = _timed(records.minutes)
    known, provenance = pl.col("status") == "ok", records.provenance
    for reason, rule in {
        "records with no flow, Hb or SaO2": pl.col("status") == "no DO2i",
        "records before or after bypass": pl.col("status") == "off bypass",
    }.items():
        provenance = provenance.leaving_out(reason, minutes.select(rule.sum()).item())
    if not minutes.select(known.any()).item():
        raise InputError("No record has a flow above zero together with Hb and SaO2.")
    if reversed_ := minutes.select(
        (known & (pl.col("svo2_pct") >= pl.col("sao2_pct"))).sum()
    ).item():
        provenance = provenance.noting(
            f"{reversed_:,} records have no OER: SvO2 is not below SaO2."
        )
    if (held := minutes.select(_HELD.median()).item()) > 1:
        provenance = provenance.noting(
            f"Each record stands for about {held:g} minutes, so times and areas are rough."
        )
    episodes = _spells(
        minutes,
        pl.when(known & (threshold > _DO2I)).then(True),
        nadir_do2i=_DO2I.min(),
        area_below=((threshold - _DO2I) * _HELD).sum(),
    ).drop("kind")
    cases, periods = _cases(minutes, episodes), None
    if opened:
        minutes, account = _against_demand(minutes, records, opened, own_level)
        gap, provenance = pl.col("gap_pct"), provenance + account
        kind = pl.when(gap < -tolerance_pct).then(pl.lit("under"))
        periods = _spells(
            minutes,
            kind.when(gap > tolerance_pct).then(pl.lit("over")),
            mean_gap_pct=(gap * _HELD).sum() / _HELD.sum(),
        ).filter(_HELD >= SHORTEST_PERIOD_MIN)
        cases = _with_periods(cases, minutes, periods)
    return ReviewResult(
        cases=cases,
        minutes=minutes,
        episodes=episodes,
        periods=periods,
        threshold=threshold,
        tolerance_pct=tolerance_pct,
        provenance=provenance,
    )
