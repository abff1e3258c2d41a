"""Fit the hierarchical model of oxygen uptake."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_range
from physiostat.io.models import SavedModel
from physiostat.rehab import figures
from physiostat.rehab.breaths import Sources, read_breaths
from physiostat.rehab.intensity import CUTS, IntensityRule
from physiostat.rehab.model import Vo2Model
from physiostat.rehab.posterior import Posterior, Training
from physiostat.rehab.prediction import predict_breaths
from physiostat.rehab.sessions import SESSION
from physiostat.rehab.terms import LABELS
from physiostat.rehab.variants import Variant, few_patients, other_variants
from physiostat.report.page import Block, Caution, KeyFigures, Plot, Rows, Section
from physiostat.result import Result
from physiostat.stats.estimate import Estimate
from physiostat.work import tracked

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SAVED_DRAWS = 1000
_FEW_POINTS = 200


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FitResult(Result):
    """`model` predicts. `comparisons` holds each fitted variant's marginals, this one's first."""

    title = "Oxygen uptake model"
    model: Vo2Model
    variant: Variant
    comparisons: Mapping[str, Mapping[str, Estimate]]
    rule: IntensityRule
    seed: int
    posterior: Posterior
    training: Training

    @property
    def parameters(self) -> dict[str, Estimate]:
        """Each parameter's posterior median and central 95%."""
        return self.posterior.marginals

    def draws(
        self, count: int = SAVED_DRAWS, *, effects: bool = False, seed: int | None = None
    ) -> pl.DataFrame:
        """Joint posterior draws, a row each; with `effects`, also of each patient and session."""
        check_range("count", count, 1, 100_000)
        names, values = self.posterior.names, self._draw(count, effects, seed)
        if effects:
            names += [
                f"{row[0]}{list(filter(None, row[1:]))}" for row in self._effect_labels().rows()
            ]
        return pl.DataFrame(values, schema=names, orient="row")

    def _draw(self, count: int, effects: bool, seed: int | None) -> np.ndarray:
        rng = np.random.default_rng(self.seed if seed is None else seed)
        scales, coefficients = self.posterior.draw(count, rng)
        parts = [self.posterior.as_parameters(scales, coefficients)]
        if effects:
            drawn = self.training.likelihood.draw_effects(scales, coefficients, rng)
            parts += drawn[self.variant.published :]
        return np.hstack(parts)

    def _effect_labels(self) -> pl.DataFrame:
        sessions = self.training.sessions.select(SESSION)
        patients = sessions.unique("patient", maintain_order=True).with_columns(
            session=pl.lit(None, pl.String)
        )
        kinds = {"patient_level": patients, "patient_slope": patients, "session_level": sessions}
        parts = [
            rows.select(pl.lit(kind).alias("effect"), *SESSION) for kind, rows in kinds.items()
        ]
        return pl.concat(parts[self.variant.published :])

    @cached_property
    def effects(self) -> pl.DataFrame:
        """Each patient's and session's departure from the average, on the log scale."""
        draws = self._draw(SAVED_DRAWS, True, None)[:, len(self.parameters) :]
        quantiles = np.quantile(draws, [0.5, 0.025, 0.975], axis=0).T
        return self._effect_labels().hstack(
            pl.DataFrame(quantiles, ["estimate", "low", "high"], orient="row")
        )

    def tables(self) -> dict[str, pl.DataFrame]:
        mean, covariance = self.posterior.moments()
        parameters = pl.DataFrame(
            [{"parameter": name, **vars(value)} for name, value in self.parameters.items()]
        ).with_columns(mean=mean, sd=np.sqrt(np.diag(covariance)))
        variants = [
            {"variant": label, "parameter": name, **vars(value)}
            for label, marginals in self.comparisons.items()
            for name, value in marginals.items()
        ]
        tables = {"parameters": parameters, "draws": self.draws(), "effects": self.effects}
        return tables | {"variants": pl.DataFrame(variants)}

    def _saved_model(self) -> SavedModel:
        return self.model.saved()

    def _counts(self) -> dict[str, int]:
        training = self.training
        return {
            "patients": training.patients,
            "sessions": len(training.sessions),
            "breaths": len(training.frame),
        }

    def _findings(self) -> dict[str, Any]:
        return {
            **self._counts(),
            **self.variant.settings(),
            "parameters": self.parameters,
            "covariates_left_out": self.training.absent,
            "effective_points": self.posterior.scales.effective_size,
        }

    def _headline(self) -> list[str]:
        shown = [name for name in figures.MAIN_PARAMETERS if name in self.parameters]
        counts = ", ".join(
            f"{n:,} {name if n > 1 else name[:-1]}" for name, n in self._counts().items()
        )
        return [counts, *(f"{LABELS[name]}: {self.parameters[name]:#.3g}" for name in shown)]

    def _figure(self) -> "Figure":
        return figures.posteriors(self.comparisons)

    def _sections(self) -> list[Section]:
        key = {}
        for name, label in [
            ("log_vt", "tidal volume"),
            ("log_rr", "rate"),
            ("log_petco2", "PetCO2"),
        ]:
            if name in self.parameters:
                rise = Estimate(
                    *(100 * (1.1**value - 1) for value in vars(self.parameters[name]).values())
                )
                key[f"VO2 rise (%) for 10% more {label}"] = f"{rise:.1f}"
        answer: list[Block] = [KeyFigures(key), f"From {self._headline()[0]}."]
        answer += map(Caution, few_patients(self.training))
        table = {"Parameter": [LABELS[name] for name in self.parameters]} | {
            label: [
                format(marginals[name], ".4f" if name == "phi_per_s" else ".3f")
                if name in marginals
                else "–"
                for name in self.parameters
            ]
            for label, marginals in self.comparisons.items()
        }
        posteriors: list[Block] = [
            Plot(
                self._figure(),
                "Posterior medians and 95% intervals, in a model of log VO2.",
            ),
            Rows(pl.DataFrame(table), "A coefficient of 1 means that VO2 rises in proportion."),
        ]
        if any("mean" in label for label in self.comparisons):
            posteriors.append(
                "A rolling mean turns noise into drift, so φ and the SDs within a session are "
                "expected to change with it. The coefficients are not."
            )
        # One more than is drawn, so that the caption tells of the rest.
        last = self.training.sessions["series"].head(figures.MOST_DRAWN + 1)[-1]
        drawn = self.training.screened.filter(pl.col("series") <= last)
        sessions: list[Block] = [
            "Predictions here use the ventilator variables and characteristics, not the session's "
            "own level. These patients were in the fit: validation shows how the "
            "model does on new ones.",
            *figures.session_blocks(predict_breaths(self.model, drawn, self.rule), self.rule),
        ]
        return [
            Section(self.variant.label, answer),
            Section("Posteriors", posteriors),
            Section("Sessions over time", sessions),
        ]


def fit(
    source: Sources,
    *,
    columns: Mapping[str, str] | None = None,
    preset: str = "default",
    smooth: int = 1,
    quality: str | Sequence[str] | None = None,
    compare: bool = False,
    petco2: bool = True,
    weight_kg: float | None = None,
    cuts: Sequence[float] = CUTS,
    seed: int = 0,
) -> FitResult:
    """Fit the model to one or several tables of breaths with measured VO2.

        log VO2/kg = X β + patient + slope_patient · log VT + session + drift(t) + noise

    preset: `published` leaves out the patient's level.
    smooth: the breaths in a trailing mean, 1, 3, 5 or 7. quality: the session qualities to keep.
        With either, the fit to all raw breaths is set beside this one.
    compare: also fit every rolling mean, and the better sessions alone.
    petco2: false fits without end-tidal CO2. weight_kg: for a file that gives none.
    cuts: the intensity categories that the report draws. seed: for the draws alone.
    """
    variant, rule = Variant.of(smooth, quality, petco2, preset), IntensityRule(cuts)
    check_range("seed", seed, 0, np.inf)
    breaths = read_breaths(source, columns, weight_kg=weight_kg, petco2=petco2, needs_vo2=True)
    training, provenance = variant.prepare(breaths)
    posterior = training.posterior()
    comparisons = {variant.label: posterior.marginals}
    if others := other_variants(variant, breaths, compare):
        for other in tracked(others, "Fitting variants", len(others)):
            try:
                comparisons[other.label] = other.prepare(breaths)[0].posterior().marginals
            except InputError as error:
                provenance = provenance.noting(f"Not compared: {other.label}. {error}")
    provenance = provenance.noting(*few_patients(training))
    if (points := posterior.scales.effective_size) < _FEW_POINTS:
        provenance = provenance.noting(
            f"The integration rests on {points:.0f} effective points, so the intervals of the "
            "variance parameters are rough. More or longer sessions would settle them."
        )
    return FitResult(
        model=training.model(posterior, provenance.simulated),
        variant=variant,
        comparisons=comparisons,
        rule=rule,
        seed=seed,
        posterior=posterior,
        training=training,
        provenance=provenance,
    )
