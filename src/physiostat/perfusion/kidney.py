"""`perfusion kdigo`: the stage of acute kidney injury after each operation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_range
from physiostat.io.limits import check_limit
from physiostat.io.tables import Source, read_table
from physiostat.perfusion.columns import KIDNEY
from physiostat.report.page import KeyFigures, Plot, Rows, Section
from physiostat.report.theme import new_figure
from physiostat.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_ROWS_AN_OPERATION = 3000
_NEONATE_Y = 28 / 365.25
_SLACK = 1e-9  # So that 0.9 − 0.6 counts as a rise of 0.3.
_LATE_START = 1.5  # Times the usual interval between collections.
_SCHWARTZ = 0.413  # eGFR = 0.413 · height in cm / creatinine in mg/dL
_ON_DIALYSIS = (pl.col("time_h") < 0) & (pl.col("dialysis") == 1)
_HEADERS = {
    "operation": "Operation",
    "kdigo": "Stage",
    "by_creatinine": "By creatinine",
    "by_urine": "By urine",
    "dialysis": "Dialysis",
}


def creatinine_stage(
    time_h: np.ndarray, mg_dl: np.ndarray, age_y: float, height_cm: float
) -> int | None:
    """Against the last value at or before hour 0. None without a value on each side of it.

    A high creatinine or a low eGFR makes stage 3 only once there is an acute rise. The eGFR
    rule is not applied to neonates, in whom under 35 is normal.
    """
    baseline = np.searchsorted(time_h, 0, side="right") - 1
    if not 0 <= baseline < len(time_h) - 1:
        return None
    time_h, mg_dl = np.maximum(time_h[baseline:], 0), mg_dl[baseline:]
    apart_h = time_h[:, None] - time_h
    rise = (mg_dl[:, None] - mg_dl)[(apart_h > 0) & (apart_h <= 48)].max(initial=0)
    peak = mg_dl[1:].max()
    ratio, neonate = peak / mg_dl[0] + _SLACK, age_y <= _NEONATE_Y
    if ratio < 1.5 and rise + _SLACK < 0.3:
        return 0
    low_egfr = not neonate and age_y < 18 and _SCHWARTZ * height_cm / peak < 35
    if ratio >= 3 or peak >= (2.5 if neonate else 4.0) or low_egfr:
        return 3
    return 2 if ratio >= 2 else 1


def urine_stage(time_h: np.ndarray, ml_kg: np.ndarray, age_y: float) -> int | None:
    """From volumes collected since the one before, the first since hour 0.

    A rule is met when the mean rate over a run of whole collections that lasts long enough is
    under its limit. None if the collections are too short for any rule. Where charting starts
    late, the first volume covers an unknown time, and only starts the clock.
    """
    edges_h, total = np.r_[0, time_h], np.r_[0, np.cumsum(ml_kg)]
    if len(time_h) > 1 and time_h[0] > _LATE_START * np.median(np.diff(time_h)):
        edges_h, total = edges_h[1:], total[1:]

    def lowest_rate(hours: float) -> float:
        ends = np.searchsorted(edges_h, edges_h + hours - _SLACK)
        starts = np.flatnonzero(ends < len(edges_h))
        ends = ends[starts]
        rates = (total[ends] - total[starts]) / (edges_h[ends] - edges_h[starts])
        return float(rates.min(initial=np.inf))

    if age_y <= _NEONATE_Y:
        daily = lowest_rate(24)
        return sum(daily <= limit + _SLACK for limit in (1, 0.5, 0.3)) if daily < np.inf else None
    if lowest_rate(6) == np.inf:
        return None
    if lowest_rate(24) < 0.3 - _SLACK or lowest_rate(12) == 0:
        return 3
    return 2 if lowest_rate(12) < 0.5 - _SLACK else int(lowest_rate(6) < 0.5 - _SLACK)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class KdigoResult(Result):
    """`stages` has a row an operation. A stage that cannot be judged is null, not 0."""

    title: ClassVar[str] = "KDIGO stages"
    stages: pl.DataFrame
    hours: float

    @property
    def counts(self) -> dict[str, int]:
        stage = self.stages["kdigo"]
        counts = {f"Stage {number}": int((stage == number).sum()) for number in range(4)}
        return counts | {"Not staged": stage.null_count()}

    def tables(self) -> dict[str, pl.DataFrame]:
        flag = {"simulated": True} if self.provenance.simulated else {}
        return {"stages": self.stages.with_columns(**flag)}

    def _findings(self) -> dict[str, Any]:
        return {"hours": self.hours, "operations": self.stages.height, "counts": self.counts}

    def _headline(self) -> list[str]:
        return ["; ".join(f"{label}: {count:,}" for label, count in self.counts.items())]

    def _figure(self) -> "Figure":
        figure, axes = new_figure(height=2.6)
        axes.bar(list(self.counts), list(self.counts.values()))
        axes.set_ylabel("Operations")
        axes.locator_params("y", integer=True)
        return figure

    def _sections(self) -> list[Section]:
        caption = f"The highest stage by any criterion, in the {self.hours:g} hours after surgery."
        figures = KeyFigures({label: f"{count:,}" for label, count in self.counts.items()})
        rows = Rows(self.stages.rename(_HEADERS), "A dash: the data do not allow that criterion.")
        return [Section("Acute kidney injury", [figures, Plot(self._figure(), caption), rows])]


def _stage(name: str, rows: np.ndarray) -> tuple[str, int | None, int | None, bool]:
    """`rows` has a row a time, and the columns of `KIDNEY` after the first."""
    check_limit(f"rows for operation {name!r}", len(rows), MAX_ROWS_AN_OPERATION)
    time_h, creatinine, urine_ml, dialysis, age_y, weight_kg, height_cm = rows.T
    dialysed = bool((dialysis[time_h > 0] == 1).any())
    if np.isnan(age_y[0]):
        return name, None, None, dialysed
    tested, collected = ~np.isnan(creatinine), ~np.isnan(urine_ml * weight_kg) & (time_h > 0)
    return (
        name,
        creatinine_stage(time_h[tested], creatinine[tested], age_y[0], height_cm[0]),
        urine_stage(time_h[collected], (urine_ml / weight_kg)[collected], age_y[0]),
        dialysed,
    )


def _one_row_a_time(rows: pl.DataFrame) -> pl.DataFrame:
    """In order. Volumes at one time add, and age and size are the operation's earliest."""
    body = pl.col("age_y", "weight_kg", "height_cm")
    urine = pl.col("urine_ml")
    return (
        rows.group_by("operation", "time_h")
        .agg(
            pl.col("creatinine_mg_dl").mean(),
            pl.when(urine.count() > 0).then(urine.sum()),
            pl.col("dialysis").max(),
            body.mean(),
        )
        .sort("operation", "time_h")
        .with_columns(body.drop_nulls().first().over("operation"))
    )


def _unjudged_notes(rows: pl.DataFrame) -> list[str]:
    reasons = {
        "have no age, which every rule but dialysis needs": pl.col("age_y").is_null(),
        "have urine but no weight, so it is not judged": pl.col("urine_ml").is_not_null()
        & pl.col("weight_kg").is_null(),
        "follow dialysis before surgery, and get no stage": _ON_DIALYSIS,
    }
    counts = {reason: rows.filter(rule)["operation"].n_unique() for reason, rule in reasons.items()}
    return [f"{count:,} operations {reason}." for reason, count in counts.items() if count]


def kdigo(
    source: Source, *, hours: float = 48.0, columns: Mapping[str, str] | None = None
) -> KdigoResult:
    """Stage each operation from rows of creatinine, urine and dialysis by hours after surgery."""
    check_range("hours", hours, 6, 720)
    table = read_table(source, KIDNEY, columns, incomplete="keep")
    frame = table.frame
    if "creatinine_mg_dl" not in frame and not {"urine_ml", "weight_kg"} <= set(frame.columns):
        raise InputError("Staging needs creatinine_mg_dl, or urine_ml with weight_kg.")
    frame = frame.with_columns(
        pl.lit(None, pl.Float64).alias(c.name) for c in KIDNEY if c.name not in frame
    )
    placed = frame.drop_nulls(["operation", "time_h"])
    distinct = placed.unique()
    in_time = pl.col("time_h") <= hours
    timely = _one_row_a_time(distinct).filter(in_time)
    if timely.is_empty():
        raise InputError(
            f"No row has a time_h of {hours:g} or less. It must count the hours since the end of "
            "surgery; give another unit with --column time_h=HEADER:UNIT."
        )
    names, sizes = timely["operation"].rle().struct.unnest().select("value", "len")
    values = timely.drop("operation").cast(pl.Float64).to_numpy()
    staged = map(_stage, names, np.split(values, sizes.cum_sum().to_numpy()[:-1]))
    schema = {"operation": pl.String, "by_creatinine": pl.Int64, "by_urine": pl.Int64}
    highest = pl.max_horizontal("by_creatinine", "by_urine", pl.when("dialysis").then(3))
    chronic = pl.col("operation").is_in(timely.filter(_ON_DIALYSIS)["operation"].implode())
    stages = pl.DataFrame(list(staged), schema | {"dialysis": pl.Boolean}, orient="row")
    stages = stages.with_columns(kdigo=pl.when(~chronic).then(highest))
    everyone = placed.select("operation").unique(maintain_order=True)
    provenance = (
        table.provenance.leaving_out("rows with no operation or time", frame.height - placed.height)
        .leaving_out("rows that repeat another", placed.height - distinct.height)
        .leaving_out(f"rows after hour {hours:g}", distinct.filter(~in_time).height)
        .noting(*_unjudged_notes(timely))
    )
    stages = everyone.join(stages, "operation", "left", maintain_order="left").select(*_HEADERS)
    return KdigoResult(stages=stages, hours=hours, provenance=provenance)
