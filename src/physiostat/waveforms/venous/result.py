"""The result of `physiostat cvp`, and its report."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.report.page import Block, Caution, KeyFigures, Plot, Rows, Section, cell_text
from physiostat.result import Result
from physiostat.stats.estimate import Estimate
from physiostat.waveforms.venous import figures
from physiostat.waveforms.venous.figures import section_label
from physiostat.waveforms.venous.model import SectionFit, Settings, change

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LABELS = {
    "mean_mmHg": "Mean pressure",
    "end_expiratory_mmHg": "At the end of expiration",
    "cardiac_range_mmHg": "Cardiac swing",
    "resp_range_mmHg": "Respiratory swing",
}
_DETAILS = {
    "n_beats": "Beats",
    "n_breaths": "Breaths",
    "hr_per_min": "Heart rate (/min)",
    "rr_per_min": "Respiratory rate (/min)",
    "rmse_mmHg": "Typical residual (mmHg)",
    "r2": "Share of variance explained",
    "ar1": "AR(1) coefficient",
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CvpResult(Result):
    """sections: one fit, or two that are compared. Each has its additive `model`."""

    title = "Cardiac and respiratory parts of a pressure waveform"
    sections: tuple[SectionFit, ...]
    settings: Settings
    heartbeat_source: str

    @property
    def fitted(self) -> pl.DataFrame:
        """A row for each sample used. `fitted_mmHg` is the intercept plus the four parts."""
        return self._stacked([section.fitted for section in self.sections])

    @property
    def measures(self) -> dict[str, Estimate]:
        """Levels and swings of the first section."""
        return self.sections[0].measures

    @property
    def changes(self) -> dict[str, Estimate]:
        """The second section's measures minus the first's; empty with one section."""
        return {
            name: change(first, other.measures[name])
            for other in self.sections[1:]
            for name, first in self.measures.items()
        }

    def tables(self) -> dict[str, pl.DataFrame]:
        curves, beats = [], []
        for section in self.sections:
            parts = ("cardiac", "resp", "trend")
            curves.append(
                pl.concat(section.curve(p).select(pl.lit(p).alias("part"), pl.all()) for p in parts)
            )
            shapes = (
                shape.select(pl.lit(at).alias("resp_pos"), pl.all())
                for at, shape in section.beat_shapes.items()
            )
            beats.append(pl.concat(shapes).rename({"x": "cardiac_s", "effect_mmHg": "fitted_mmHg"}))
        return {
            "fitted": self.fitted,
            "curves": self._stacked(curves),
            "beat_shapes": self._stacked(beats),
        }

    @staticmethod
    def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(f.with_columns(section=number) for number, f in enumerate(frames, 1))

    def _cautions(self) -> Iterator[str]:
        if not self.sections[0].samples.knows_inspiration:
            yield (
                "Breaths were timed from the pressure alone, at a steady rate. Position 0 is "
                "where the respiratory swing is lowest, not the start of inspiration."
            )
        for section in self.sections:
            found, where = section.findings(), f"From {section_label(section)}"
            if not section.model.ar1 and found["residual_lag1"] > 0.3:
                yield (
                    f"{where}, neighbouring residuals correlate at {found['residual_lag1']:.2f}, "
                    "which this model ignores: its intervals and bands are too narrow."
                )
            short_s, long_s = np.quantile(section.samples.lengths_s("breath"), [0.05, 0.95])
            if long_s > 1.3 * short_s:
                yield (
                    f"{where}, breaths last from {short_s:.1f} to {long_s:.1f} s, and the curves "
                    "average over them. If the ventilator was changed, fit each setting alone."
                )
            if _in_step(section, ratio := round(found["hr_per_min"] / found["rr_per_min"])):
                yield (
                    f"{where}, the heart beats almost exactly {ratio} times a breath, so "
                    "the cardiac part and the interaction are hard to tell apart."
                )
            if found["r2"] < 0.7:
                yield (
                    f"{where}, the model explains only {found['r2']:.0%} of the variance. Check "
                    "the trace, and that heartbeats and breaths are on the pressure's clock."
                )
            if not section.model.converged:
                yield f"{where}, the choice of smoothness did not converge."

    def _findings(self) -> dict[str, Any]:
        first, *others = (section.findings() for section in self.sections)
        compared = {"second_section": others[0], "change": self.changes} if others else {}
        return {
            **first,
            **compared,
            "heartbeats_from": self.heartbeat_source,
            "breaths_from": self.sections[0].samples.breath_source,
            "settings": asdict(self.settings),
            "cautions": list(self._cautions()),
        }

    def _headline(self) -> list[str]:
        lines = [" against ".join(map(section_label, self.sections))]
        for name in self.measures:
            values = ", then ".join(f"{s.measures[name]:.2f}" for s in self.sections)
            changed = f"; change {self.changes[name]:+.2f}" if self.changes else ""
            lines.append(f"{_LABELS[name]} (mmHg): {values}{changed}")
        return [*lines, *self._cautions()]

    def _figure(self) -> "Figure":
        if self.changes:
            return figures.comparison(self.sections)
        return figures.six_panels(self.sections[0])

    def _sections(self) -> list[Section]:
        shapes = Plot(
            figures.beat_shapes(self.sections),
            "The beat that the model expects if the breath were held at each position, with "
            "95% bands.",
        )
        return [
            Section("", self._answer()),
            *map(self._decomposition, self.sections),
            Section("The beat through the breath", [shapes]),
            Section("The fit", self._details()),
        ]

    def _answer(self) -> list[Block]:
        meaning = (
            "Brackets are 95% intervals. A swing is the distance from the lowest to the highest "
            "point of that part."
        )
        cautions = [Caution(text) for text in self._cautions()]
        if not self.changes:
            values = {f"{_LABELS[n]} (mmHg)": f"{e:.2f}" for n, e in self.measures.items()}
            return [KeyFigures(values), meaning, *cautions]
        table = {"mmHg": [_LABELS[name] for name in self.measures]} | {
            f"{order}: {section_label(s)}": [f"{value:.2f}" for value in s.measures.values()]
            for order, s in zip(("First", "Second"), self.sections, strict=True)
        }
        changes = {f"{_LABELS[n]}: change (mmHg)": f"{e:.2f}" for n, e in self.changes.items()}
        return [
            KeyFigures(changes),
            f"{meaning} The intervals describe these two sections; pressure also drifts by itself "
            "between any two.",
            *cautions,
            Rows(pl.DataFrame(table)),
            Plot(self._figure(), "Each section's parts about its own mean, with 95% bands."),
        ]

    @staticmethod
    def _decomposition(section: SectionFit) -> Section:
        caption = (
            "The pressure (a) is the sum of a part that repeats with each beat (b), one that "
            "repeats with each breath (c), the way the breath reshapes the beat (d) and a slow "
            "trend (e). Dots are that part plus the residual; bands are 95%."
        )
        if section.span_s[1] - section.span_s[0] > figures.SHOWN_S + 1:
            caption += f" Panels a and f show the first {figures.SHOWN_S:.0f} s."
        return Section(
            f"The parts, {section_label(section)}", [Plot(figures.six_panels(section), caption)]
        )

    def _details(self) -> list[Block]:
        rows = {"Section": list(_DETAILS.values())}
        for section in self.sections:
            found = section.findings()
            rows[section_label(section)] = [cell_text(found[name]) for name in _DETAILS]
        sources = (
            f"Heartbeats came from the {self.heartbeat_source}, and breaths from the "
            f"{self.sections[0].samples.breath_source}. The P wave is taken to be 150 ms before "
            "the QRS."
        )
        return [Rows(pl.DataFrame(rows)), sources]


def _in_step(section: SectionFit, beats_per_breath: int) -> bool:
    """Whether beats keep falling at the same positions in the breath."""
    positions = section.samples.frame.unique("beat", keep="first")["resp_pos"].to_numpy()
    return abs(np.exp(2j * np.pi * max(beats_per_breath, 1) * positions).mean()) > 0.8
