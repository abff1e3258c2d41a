"""`fluids agree`: can one method of measurement stand in for another?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_range, is_published
from physiostat.fluids import groups
from physiostat.fluids.columns import AGREE, TIME
from physiostat.fluids.drawing import draw_intervals, name_rows
from physiostat.fluids.groups import Group, label
from physiostat.fluids.pairs import in_one_unit, in_time_order
from physiostat.io.tables import Source
from physiostat.report.page import KeyFigures, Plot, Rows, Section
from physiostat.report.theme import BAND_ALPHA, BLUE, GREY, INK, ORANGE, new_figure
from physiostat.result import Result
from physiostat.stats.agreement import BlandAltman, Trending, bland_altman, trending

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MIN_PATIENTS = 3
_FEW_PATIENTS = 20
_GROUPS_DRAWN = 30


@dataclass(frozen=True)
class Agreement:
    """One group's pairs. `trend` is None where no patient was measured twice."""

    group: Group
    test: np.ndarray
    reference: np.ndarray
    patients: int
    limits: BlandAltman
    trend: Trending | None

    def record(self) -> dict[str, Any]:
        record = {"group": self.group, "n": self.test.size, "patients": self.patients}
        record |= vars(self.limits)
        if self.trend:
            record |= {
                "changes": int(self.trend.counts.sum()),
                "concordance": self.trend.concordance,
            }
        return record


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class AgreementResult(Result):
    """unit: that of the reference, and of every result; empty if the table names none.

    zone: the half-width of trending's exclusion square, in percent if `relative`.
    """

    title = "Agreement between two methods"
    test: str
    reference: str
    unit: str
    agreements: Sequence[Agreement]
    zone: float
    relative: bool

    @property
    def _difference(self) -> str:
        return f"{self.test} − {self.reference}" + f", in {self.unit}" * bool(self.unit)

    @property
    def _digits(self) -> str:
        """A format that shows the SD of the differences to two or three digits."""
        sd = min(a.limits.sd.estimate for a in self.agreements) or 1
        return f".{int(np.clip(np.ceil(1.3 - np.log10(sd)), 0, 8))}f"

    def _findings(self) -> dict[str, Any]:
        records = [agreement.record() for agreement in self.agreements]
        zone = {"exclusion_pct" if self.relative else "exclusion": self.zone}
        only = records[0] if len(records) == 1 else {}
        methods = {"test": self.test, "reference": self.reference, "unit": self.unit or None}
        return {**methods, **only, **zone, "groups": records}

    def tables(self) -> dict[str, pl.DataFrame]:
        return {"agreement": groups.flat_table([a.record() for a in self.agreements])}

    def _headline(self) -> list[str]:
        lines, digits = [self._difference], self._digits
        for a in self.agreements[:20]:
            lines.append(
                f"{label(a.group)}: bias {a.limits.bias:{digits}}, limits "
                f"{a.limits.lower_limit.estimate:{digits}} to "
                f"{a.limits.upper_limit.estimate:{digits}}"
                + (f", concordance {a.trend.concordance:.0%}" if a.trend else "")
            )
        return lines + ["The other groups are in agreement.csv"] * (len(self.agreements) > 20)

    def _figure(self) -> "Figure":
        if len(self.agreements) > 1:
            shown = self.agreements[:_GROUPS_DRAWN]
            figure, axes = new_figure(height=1.2 + 0.3 * len(shown))
            rows = range(len(shown))
            draw_intervals(axes, [a.limits.lower_limit for a in shown], rows, ORANGE, "Limits")
            draw_intervals(axes, [a.limits.upper_limit for a in shown], rows, ORANGE)
            draw_intervals(axes, [a.limits.bias for a in shown], rows, BLUE, "Bias")
            axes.axvline(0, color=GREY, linestyle=":")
            name_rows(axes, [label(a.group) for a in shown])
            axes.set_xlabel(self._difference)
            figure.legend(loc="outside upper right", ncols=2)
            return figure
        only = self.agreements[0]
        figure, axes = new_figure(height=3.8)
        limits = only.limits
        for line, colour in zip(
            (limits.bias, limits.lower_limit, limits.upper_limit),
            (BLUE, ORANGE, ORANGE),
            strict=True,
        ):
            axes.axhspan(line.low, line.high, color=colour, alpha=BAND_ALPHA, linewidth=0)
            axes.axhline(line.estimate, color=colour)
        mean = (only.test + only.reference) / 2
        axes.plot(mean, only.test - only.reference, "o", color=INK, alpha=0.5, markeredgewidth=0)
        axes.set(xlabel=f"Mean of {self.test} and {self.reference}", ylabel=self._difference)
        return figure

    def _quadrant_figure(self, trends: Sequence[Trending]) -> "Figure":
        x = np.concatenate([trend.reference_change for trend in trends])
        y = np.concatenate([trend.test_change for trend in trends])
        counts = np.concatenate([trend.counts for trend in trends])
        # A change from nearly zero is huge in percent, and would flatten the rest.
        reach = max(3 * np.quantile(np.abs([x, y]), 0.9), 2 * self.zone) if x.size else 0
        x, y = x.clip(-reach, reach), y.clip(-reach, reach)
        figure, axes = new_figure(height=4.4)
        for chosen, colour, name in (
            (counts & (x * y > 0), BLUE, "Same direction"),
            (counts & (x * y <= 0), ORANGE, "Not the same"),
            (~counts, GREY, "Too small to count"),
        ):
            axes.plot(x[chosen], y[chosen], "o", c=colour, label=name, alpha=0.7, markeredgewidth=0)
        axes.fill_between([-self.zone, self.zone], -self.zone, self.zone, color=GREY, alpha=0.2)
        axes.axhline(0, color=INK, linewidth=0.7)
        axes.axvline(0, color=INK, linewidth=0.7)
        unit = " (%)" * self.relative
        axes.set(xlabel=f"Change in {self.reference}{unit}", ylabel=f"Change in {self.test}{unit}")
        figure.legend(loc="outside upper right", ncols=3)
        return figure

    def _sections(self) -> list[Section]:
        rows = [
            {
                "Group": label(a.group),
                "Pairs (patients)": f"{a.test.size} ({a.patients})",
                "Bias": f"{a.limits.bias:{self._digits}}",
                "Lower limit": f"{a.limits.lower_limit:{self._digits}}",
                "Upper limit": f"{a.limits.upper_limit:{self._digits}}",
                "Percentage error (%)": f"{a.limits.percentage_error:.0f}",
            }
            for a in self.agreements
        ]
        key = dict(list(rows[0].items())[2:])
        if len(rows) > 1:
            biases = [a.limits.bias.estimate for a in self.agreements]
            key = {f"Bias across {len(rows)} groups": f"{min(biases):.3g} to {max(biases):.3g}"}
        plot = Plot(
            self._figure(),
            f"{self.test} minus {self.reference}: the bias (blue) and the limits of agreement "
            "(orange), within which 95% of differences fall, each with its 95% interval."
            + f" The first {_GROUPS_DRAWN} groups are drawn."
            * (len(rows) > _GROUPS_DRAWN),
        )
        explained = (
            "Intervals come from resampling patients (BCa). The limits assume that differences "
            "do not grow with the value. Percentage error is 1.96 SD over the mean of both methods."
        )
        sections = [Section("Answer", [KeyFigures(key), plot, Rows(pl.DataFrame(rows), explained)])]
        if trends := {label(a.group): a.trend for a in self.agreements if a.trend}:
            table = {
                "Group": list(trends),
                "Changes that count": [
                    f"{t.counts.sum()} of {t.counts.size}" for t in trends.values()
                ],
                "Concordance": [f"{t.concordance:.0%}" for t in trends.values()],
            }
            caption = (
                "Changes between a patient's successive measurements. Those where both methods "
                f"move by less than {self.zone:g}{'%' * self.relative} do not count. "
                "Outlying changes are drawn at the edge."
            )
            quadrants = Plot(self._quadrant_figure(list(trends.values())), caption)
            sections.append(Section("Trending", [Rows(pl.DataFrame(table)), quadrants]))
        return sections


def agree(
    source: Source,
    *,
    test: str | None = None,
    reference: str | None = None,
    by: str | Sequence[str] | None = None,
    exclusion_pct: float = 15.0,
    exclusion: float | None = None,
    resamples: int = 4000,
    columns: Mapping[str, str] | None = None,
    preset: str = "default",
    seed: int = 0,
) -> AgreementResult:
    """Bland–Altman analysis of `test` minus `reference` (two headers), and their trending.

    Either may be `HEADER:UNIT`; `test` is converted to the unit of `reference`.
    exclusion_pct: changes smaller than this in both methods do not count for trending.
    exclusion: the same in the measurement's own unit; changes are then not made relative.
    """
    widen = not is_published(preset)
    check_range("resamples", resamples, 1000, 100_000)
    check_range("exclusion_pct", exclusion_pct, 0, 100)
    check_range("exclusion", exclusion or 0, 0, 1e9)
    by = groups.as_names(by)
    named = {name: header for name, header in (("test", test), ("reference", reference)) if header}
    chosen = {**(columns or {}), **named}
    # A column headed "time" may hold labels such as T0, which the user then names as the order.
    declared = [column for column in AGREE if column is not TIME or "order" not in chosen]
    table = groups.read_grouped(source, declared, chosen, by)
    frame, provenance, unit = in_one_unit(table)
    frame, provenance = groups.drop_unnamed_patients(frame, provenance)
    if frame.select("patient", *groups.keys(by)).is_duplicated().any():
        frame, note = in_time_order(frame)
        provenance = provenance.noting("The limits allow for repeated pairs in a patient.", note)
    relative = exclusion is None
    zone = exclusion_pct if exclusion is None else exclusion
    rng = np.random.default_rng(seed)
    agreements = []
    for group, rows in groups.split(frame, by):
        patient = groups.patient_codes(rows)
        patients = int(patient.max()) + 1
        if patients < MIN_PATIENTS:
            reason = f"in a group of under {MIN_PATIENTS} patients"
            provenance = provenance.leaving_out(reason, rows.height)
            continue
        if patients < _FEW_PATIENTS:
            provenance = provenance.noting(
                f"With under {_FEW_PATIENTS} patients, the limits' intervals are too narrow."
            )
        pair = rows["test"].to_numpy(), rows["reference"].to_numpy()
        limits = bland_altman(*pair, patient, rng, resamples=resamples, widen=widen)
        trend = None
        if patients < rows.height and relative and np.min(pair) <= 0:
            provenance = provenance.noting(
                "Some values are 0 or less and have no relative change. For trending, give "
                "--exclusion in the measurement's own unit."
            )
        elif patients < rows.height:
            timed = rows["timed"].to_numpy()
            trend = trending(
                pair[0][timed], pair[1][timed], patient[timed], zone, relative=relative
            )
        agreements.append(Agreement(group, *pair, patients, limits, trend))
    if not agreements:
        raise InputError(f"Limits of agreement need at least {MIN_PATIENTS} patients in a group.")
    return AgreementResult(
        test=table.matches["test"].header,
        reference=table.matches["reference"].header,
        unit=unit,
        agreements=agreements,
        zone=zone,
        relative=relative,
        provenance=provenance,
    )
