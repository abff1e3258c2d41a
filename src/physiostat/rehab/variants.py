"""The choices of breaths and model that a fit can make, and which to set side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from physiostat.errors import InputError, check_choice, is_published
from physiostat.io.provenance import Provenance
from physiostat.rehab.breaths import WINDOWS, Breaths, training_breaths
from physiostat.rehab.columns import QUALITIES
from physiostat.rehab.posterior import Training
from physiostat.rehab.terms import CHARACTERISTICS, VENTILATOR

MIN_BREATHS = 30
_FEW_PATIENTS = 5
_MOST_TIED = 0.7


@dataclass(frozen=True)
class Variant:
    """Which breaths a fit uses, and which model."""

    smooth: int
    quality: tuple[str, ...]
    petco2: bool
    published: bool

    @classmethod
    def of(
        cls, smooth: int, quality: str | Sequence[str] | None, petco2: bool, preset: str
    ) -> "Variant":
        check_choice("smooth", smooth, WINDOWS)
        names = quality.split(",") if isinstance(quality, str) else quality or ()
        return cls(smooth, tuple(n.strip().lower() for n in names), petco2, is_published(preset))

    @property
    def label(self) -> str:
        breaths = f"{self.smooth}-breath mean" if self.smooth > 1 else "Raw breaths"
        return f"{breaths}, {' + '.join(self.quality) or 'all'} sessions"

    def settings(self) -> dict[str, Any]:
        preset = "published" if self.published else "default"
        return {"preset": preset, "smooth": self.smooth, "quality": self.quality or None}

    def prepare(self, breaths: Breaths) -> tuple[Training, Provenance]:
        frame, provenance = training_breaths(breaths, self.petco2, self.quality)
        if len(frame) < MIN_BREATHS:
            reasons = "".join(f"; {why}: {count:,}" for why, count in provenance.left_out.items())
            raise InputError(
                f"Only {len(frame)} breaths can be used, and a fit needs {MIN_BREATHS}{reasons}."
            )
        tied = (pl.col("time_s").diff() == 0) & (pl.col("series").diff() == 0)
        if frame.select(tied.mean()).item() > _MOST_TIED:
            raise InputError(
                "Most breaths have the same time_s as the one before. Each needs its own time, "
                "to the second."
            )
        training = Training(frame, smooth=self.smooth, petco2=self.petco2, published=self.published)
        absent = [f"{CHARACTERISTICS[name]} ({why})" for name, why in training.absent.items()]
        absent += [] if self.petco2 else ["PetCO2 (on request)"]
        notes = [f"Left out of the model: {'; '.join(absent)}."] if absent else []
        notes += [
            f"{name} never varies, so the data say nothing about its effect."
            for name in VENTILATOR
            if name in training.centres and frame[name].min() == frame[name].max()
        ]
        present = set(breaths.frame["quality"].unique()) if self.quality else set()
        notes += [f"No session has quality {q!r}." for q in self.quality if q not in present]
        return training, (breaths.provenance + provenance).noting(*notes)


def few_patients(training: Training) -> list[str]:
    """A caution, if there are too few patients to learn how they differ."""
    terms = training.patient_terms
    if training.patients >= _FEW_PATIENTS + terms:
        return []
    advice = (
        f" That is too few for {terms} term(s) of age, BMI, GPPAQ and SOFA: a file without those "
        "columns may predict better."
    )
    return [
        f"With {training.patients} patient(s), the differences between patients come mostly from "
        "the prior, and predictions for new patients rest on it." + advice * bool(terms)
    ]


def other_variants(chosen: Variant, breaths: Breaths, compare: bool) -> list[Variant]:
    plain = replace(chosen, smooth=1, quality=())
    variants = [plain]
    if compare:
        variants += [replace(plain, smooth=window) for window in WINDOWS[1:]]
        present = set(breaths.frame["quality"].unique())
        for kept in (QUALITIES[:2], QUALITIES[:1]):
            if kept[-1] in present and present - set(kept):
                variants.append(replace(plain, quality=kept))
    return [variant for variant in variants if variant != chosen]
