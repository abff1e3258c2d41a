"""`fluids challenge`: does the response to a small bolus predict the response to the rest?"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_range
from physiostat.fluids import designs
from physiostat.fluids.columns import CHALLENGE
from physiostat.fluids.designs import Design, Volumes
from physiostat.fluids.drawing import draw_intervals, name_rows
from physiostat.fluids.groups import drop_unnamed_patients, flat_table, patient_codes, read_grouped
from physiostat.io.provenance import Provenance
from physiostat.io.tables import Source
from physiostat.report.page import Block, Caution, KeyFigures, Plot, Rows, Section
from physiostat.report.theme import BLUE, GREY, ORANGE, new_figure
from physiostat.result import Result
from physiostat.stats.estimate import Estimate
from physiostat.stats.roc import auc_interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MIN_PATIENTS = 5
# No bolus multiplies stroke volume by this; a code such as 999, or a slipped comma, does.
_WILD_RATIO = 4
_UNKNOWN = Estimate(math.nan, math.nan, math.nan)
DESIGNS_EXPLAINED = (
    "The full response runs from the first baseline, so it contains the mini-response and shares "
    "that baseline's error. The remainder starts at the measurement that ends the mini-response, "
    "whose error then pulls the two apart. The independent remainder starts from a second "
    "measurement after the mini-challenge, and shares nothing."
)


@dataclass(frozen=True)
class DesignScore:
    """`error_only`: the AUC from shared error alone, with the range of 95% of such studies."""

    design: Design
    patients: int
    responders: int
    auc: Estimate
    error_only: Estimate


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ChallengeResult(Result):
    """scores: by design (`independent`, `remainder`, `coupled`), the least biased first."""

    title = "Mini-fluid challenge"
    scores: Mapping[str, DesignScore]
    volumes: Volumes
    responder_pct: float
    error_pct: float
    error_source: str

    def _findings(self) -> dict[str, Any]:
        return {
            **{f"auc_{name}": score.auc for name, score in self.scores.items()},
            "auc_from_error_alone": {name: s.error_only for name, s in self.scores.items()},
            "patients": self.scores["coupled"].patients,
            "responders": {name: score.responders for name, score in self.scores.items()},
            "responder_pct": self.responder_pct,
            "error_pct": self.error_pct,
            "error_source": self.error_source,
        }

    def tables(self) -> dict[str, pl.DataFrame]:
        changes = {f"{n}_pct": s.design.outcome_pct(self.volumes) for n, s in self.scores.items()}
        return {
            "designs": flat_table([vars(s) | {"design": n} for n, s in self.scores.items()]),
            "responses": pl.DataFrame(
                {**self.volumes, "mini_pct": designs.mini_response_pct(self.volumes), **changes}
            ),
        }

    def _headline(self) -> list[str]:
        return [
            f"{s.design.title} ({s.design.verdict}): AUC {s.auc:.2f}"
            + (f"; error alone gives {s.error_only.estimate:.2f}" if s.error_only.high > 0 else "")
            for s in self.scores.values()
        ]

    def _figure(self) -> "Figure":
        scores = list(self.scores.values())
        figure, axes = new_figure(height=2.6)
        rows = np.arange(len(scores))
        draw_intervals(axes, [s.auc for s in scores], list(rows - 0.12), BLUE, "Observed")
        draw_intervals(axes, [s.error_only for s in scores], list(rows + 0.12), GREY, "Error alone")
        axes.axvline(0.5, color=GREY, linestyle=":")
        name_rows(axes, [f"{s.design.title}\n({s.design.verdict})" for s in scores])
        axes.set(xlim=(0, 1), xlabel="AUC")
        figure.legend(loc="outside upper right", ncols=2)
        return figure

    def _sections(self) -> list[Section]:
        scores = list(self.scores.values())
        key = {
            f"AUC: {s.design.title.lower()} ({s.design.verdict})": f"{s.auc:.2f}" for s in scores
        }
        answer: list[Block] = [KeyFigures(key)]
        if "independent" not in self.scores:
            answer.append(
                Caution(
                    "There is no second baseline (sv_baseline2), so neither AUC is unbiased. "
                    "Judge each against the AUC from error alone, not against 0.5."
                )
            )
        table = {
            "Outcome": [s.design.title for s in scores],
            f"Responders (over {self.responder_pct:g}%)": [
                f"{s.responders} of {s.patients}" for s in scores
            ],
            "AUC [95% interval]": [f"{s.auc:.2f}" for s in scores],
            "Error alone [95% of studies]": [f"{s.error_only:.2f}" for s in scores],
        }
        answer += [
            Plot(
                self._figure(),
                "Blue: the AUC with its 95% interval. Grey: where 95% of studies of this size "
                "would land if only shared measurement error linked test and outcome.",
            ),
            Rows(pl.DataFrame(table)),
            f"The error of one measurement is {self.error_pct:.1f}% (SD): {self.error_source}. "
            "The full response also contains the true mini-response, so it can exceed the AUC "
            "from error alone even when the rest of the fluid does nothing.",
        ]
        responses = Plot(
            response_figure(self.volumes, self.responder_pct),
            "A point is a patient. Responders are orange, above the dashed line.",
        )
        return [Section("Answer", answer), Section("Responses", [DESIGNS_EXPLAINED, responses])]


def response_figure(volumes: Volumes, responder_pct: float) -> "Figure":
    """Each outcome against the mini-response."""
    present = designs.designs_for(volumes)
    figure, panels = new_figure(1, len(present), sharey=True)
    mini = designs.mini_response_pct(volumes)
    for axes, design in zip(panels, present, strict=True):
        outcome = design.outcome_pct(volumes)
        style = {"markersize": 4 if mini.size < 300 else 2, "alpha": 0.7, "markeredgewidth": 0}
        for chosen, colour in ((outcome <= responder_pct, BLUE), (outcome > responder_pct, ORANGE)):
            axes.plot(mini[chosen], outcome[chosen], "o", color=colour, **style)
        axes.axhline(responder_pct, color=GREY, linestyle="--")
        axes.set(title=design.title, xlabel="Response to the mini-challenge (%)")
    panels[0].set_ylabel("Change in stroke volume (%)")
    return figure


def challenge(
    source: Source,
    *,
    columns: Mapping[str, str] | None = None,
    responder_pct: float = 15.0,
    error_pct: float | None = None,
    seed: int = 0,
) -> ChallengeResult:
    """Score the mini-response against each outcome that the stroke volumes allow.

    responder_pct: a responder's stroke volume rises by more than this.
    error_pct: the SD of one measurement, if known. By default it comes from the data.
    """
    check_range("responder_pct", responder_pct, 0, 100)
    table = read_grouped(source, CHALLENGE, columns or {}, [])
    frame, provenance = _without_wild_rows(table.frame, table.provenance)
    if "patient" in frame:
        frame, provenance = drop_unnamed_patients(frame, provenance)
    if frame.height < MIN_PATIENTS:
        raise InputError(f"There are {frame.height} complete rows; this needs {MIN_PATIENTS}.")
    patient = patient_codes(frame) if "patient" in frame else np.arange(frame.height)
    volumes = {name: frame[name].to_numpy() for name in frame.columns if name != "patient"}
    for one, other in combinations(("sv_baseline", "sv_mini", "sv_full"), 2):
        if frame[one].equals(frame[other]):
            raise InputError(f"{one} and {other} are equal in every row. Check the columns.")
    if "sv_baseline2" in volumes:
        repeated = frame.drop_nulls("sv_baseline2")
        # A copy shares its original's error, and would pass a biased AUC off as unbiased.
        originals = repeated.select("sv_baseline", "sv_mini", "sv_full")
        is_copy = any(repeated["sv_baseline2"].equals(column) for column in originals)
        if repeated.height < MIN_PATIENTS or is_copy:
            del volumes["sv_baseline2"]
            provenance = provenance.noting(
                f"sv_baseline2 was not used: it has under {MIN_PATIENTS} values, or copies "
                "another column."
            )
        elif absent := frame.height - repeated.height:
            provenance = provenance.noting(
                f"{absent} rows lack sv_baseline2 and are not in the independent remainder."
            )
    error_sd, error_source = _measurement_error(volumes, error_pct)
    rng = np.random.default_rng(seed)
    scores = {
        design.name: _score(design, volumes, patient, responder_pct, error_sd, rng)
        for design in designs.designs_for(volumes)
    }
    too_few = [
        f"{s.design.title}: {s.responders} of {s.patients} rise by more than {responder_pct:g}%, "
        "and an AUC needs at least 2 patients who respond and 2 who do not."
        for s in scores.values()
        if math.isnan(s.auc.estimate)
    ]
    if len(too_few) == len(scores):
        raise InputError(f"{too_few[-1]} Check the columns and responder_pct.")
    return ChallengeResult(
        scores=scores,
        volumes=volumes,
        responder_pct=responder_pct,
        error_pct=100 * error_sd,
        error_source=error_source,
        provenance=provenance.noting(*too_few),
    )


def _without_wild_rows(
    frame: pl.DataFrame, provenance: Provenance
) -> tuple[pl.DataFrame, Provenance]:
    volumes = pl.exclude("patient")
    kept = frame.filter(pl.max_horizontal(volumes) <= _WILD_RATIO * pl.min_horizontal(volumes))
    reason = f"one stroke volume is over {_WILD_RATIO} times another"
    if 2 * kept.height < frame.height:
        raise InputError(
            f"In most rows {reason}. The columns must hold measurements in one unit, not changes."
        )
    return kept, provenance.leaving_out(reason, frame.height - kept.height)


def _measurement_error(volumes: Volumes, error_pct: float | None) -> tuple[float, str]:
    if error_pct is not None:
        check_range("error_pct", error_pct, 0, 50)
        return error_pct / 100, "as given"
    if "sv_baseline2" not in volumes:
        return designs.largest_error(volumes), "the most that the three measurements allow"
    known = np.isfinite(volumes["sv_baseline2"])
    error_sd = designs.error_from_repeats(volumes["sv_mini"][known], volumes["sv_baseline2"][known])
    return error_sd, "from the two measurements after the mini-challenge"


def _score(
    design: Design,
    volumes: Volumes,
    patient: np.ndarray,
    responder_pct: float,
    error_sd: float,
    rng: np.random.Generator,
) -> DesignScore:
    known = np.isfinite(volumes[design.start])
    volumes = {name: values[known] for name, values in volumes.items()}
    responds = design.outcome_pct(volumes) > responder_pct
    responders = int(responds.sum())
    if min(np.unique(patient[known][side]).size for side in (responds, ~responds)) < 2:
        return DesignScore(design, responds.size, responders, _UNKNOWN, _UNKNOWN)
    area = auc_interval(designs.mini_response_pct(volumes), responds, patient[known])
    error_only = designs.error_only_auc(design, volumes, responders, error_sd, rng)
    return DesignScore(design, responds.size, responders, area, error_only)
