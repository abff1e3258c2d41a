"""The result of `risk cohort`, with its flow diagram."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from physiostat.io.outputs import Content
from physiostat.report.page import KeyFigures, Plot, Rows, Section
from physiostat.report.theme import BLUE, GREY, new_figure
from physiostat.result import Result
from physiostat.risk.study import READY_MADE, Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CohortResult(Result):
    """`flow` has the stays that each step excluded, and those that remained."""

    title = "Propofol cohort"
    cohort: pl.DataFrame
    flow: pl.DataFrame
    study: Study

    def tables(self) -> dict[str, pl.DataFrame]:
        return {"cohort": self.cohort, "flow": self.flow}

    def _other_files(self) -> dict[str, Content]:
        return {"study.toml": (READY_MADE / "propofol.toml").read_bytes()}

    def _findings(self) -> dict[str, Any]:
        status = self.cohort["outcome_status"]
        return {
            "cohort": self.cohort.height,
            "measured": (self.cohort["triglyceride_tests"] > 0).sum(),
            "outcome_known": (status == "measured").sum(),
            "events": self.cohort[self.study.outcome].sum(),
            "events_before_hour_24": (status == "event before hour 24").sum(),
            "outcome_unknown": (status == "not measured").sum(),
            "flow": self.flow,
        }

    def _headline(self) -> list[str]:
        found = self._findings()
        return [
            f"{found['cohort']:,} patients from {self.flow['remaining'][0]:,} stays; "
            f"{found['measured']:,} with triglycerides measured",
            f"Outcome known for {found['outcome_known']:,}, with {found['events']:,} events; "
            f"{found['events_before_hour_24']:,} more had the event before hour 24",
        ]

    def _figure(self) -> "Figure":
        found = self._findings()
        (_, _, stays), *steps = self.flow.rows()
        boxes = [f"{stays:,} ICU stays", *(f"{left:,} stays" for _, _, left in steps[:-1])]
        boxes.append(f"Cohort: {found['cohort']:,} patients")
        boxes.append(f"Outcome known: {found['outcome_known']:,}\nEvents: {found['events']:,}")
        asides = [f"{reason}: {count:,}" for reason, count, _ in steps]
        asides.append(f"No triglyceride result after the prediction: {found['outcome_unknown']:,}")
        if early := found["events_before_hour_24"]:
            asides[-1] += f"\nEvent before the prediction at hour 24: {early:,}"
        figure, axes = new_figure(height=0.75 * len(boxes))
        axes.set(xlim=(0, 1), ylim=(len(boxes) - 0.5, -0.4))
        axes.set_axis_off()
        axes.plot([0.22, 0.22], [0, len(asides)], color=GREY)
        box = {"boxstyle": "round,pad=0.5", "facecolor": "white"}
        for row, text in enumerate(boxes):
            axes.text(0.22, row, text, ha="center", va="center", bbox=box | {"edgecolor": BLUE})
        for row, text in enumerate(asides):
            arrow = {"arrowstyle": "->", "color": GREY, "shrinkA": 0}
            axes.annotate("", (0.44, row + 0.5), (0.22, row + 0.5), arrowprops=arrow)
            axes.text(0.45, row + 0.5, text, va="center", bbox=box | {"edgecolor": GREY})
        return figure

    def _feature_table(self) -> pl.DataFrame:
        rows = []
        for name, feature in self.study.features.items():
            values, typical = self.cohort[name].drop_nulls(), None
            if len(values) and feature.levels:
                counts = values.value_counts().sort(name).head(6).rows()
                labels = dict(zip(feature.levels, feature.level_labels, strict=False))
                named = ((str(level).removesuffix(".0"), n) for level, n in counts)
                typical = "; ".join(f"{labels.get(level, level)}: {n}" for level, n in named)
            elif len(values):
                low, median, high = (values.quantile(q, "linear") for q in (0.25, 0.5, 0.75))
                typical = f"{median:.3g} [{low:.3g}, {high:.3g}] {feature.unit}"
            rows.append((feature.label, typical, self.cohort[name].null_count()))
        headers = {"Feature": str, "Median [quartiles], or counts": str, "Missing": int}
        return pl.DataFrame(rows, schema=headers, orient="row")

    def _sections(self) -> list[Section]:
        found = self._findings()
        key = {"Patients": "cohort", "Triglycerides measured": "measured"}
        key |= {"Outcome known": "outcome_known", "Events": "events"}
        flow = Plot(
            self._figure(),
            f"The outcome is {self.study.outcome_label}. A patient with no measurement has an "
            "unknown outcome, not a negative one.",
        )
        return [
            Section("Who is in", [KeyFigures({k: f"{found[v]:,}" for k, v in key.items()}), flow]),
            Section("Features", [Rows(self._feature_table())]),
        ]
