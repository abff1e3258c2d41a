"""The fit to all patients but one, for every patient, in time proportional to their number."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from physiostat.rehab.model import Vo2Model
from physiostat.rehab.posterior import (
    Posterior,
    Training,
    integrate_scales,
    log_prior,
    scale_density,
)
from physiostat.rehab.terms import CHARACTERISTICS, TERMS, recentring
from physiostat.stats import hyper
from physiostat.stats.nested import Conditionals, Fold, SharedSettings
from physiostat.work import count_jobs, run_tasks

# A left-out fit needs only means and covariances, not the tails of each marginal.
_SHARED_POINTS, _EFFECTIVE_POINTS = 1500, 400
# Every task carries the breaths, so their number is bounded.
_PATIENTS_PER_TASK, _MOST_TASKS = 20, 16
# With fewer patients, starting local workers takes longer than the fits.
_PATIENTS_FOR_WORKERS = 500


class LeftOutFits:
    """Leaving a patient out takes them out of the centres, the coefficients and the variances.

    All folds share one design of variance settings, and each weights it by its own posterior
    density. A patient so influential that few of those points count is refitted in full.
    """

    def __init__(self, training: Training, posterior: Posterior) -> None:
        self._likelihood, self._mode = training.likelihood, training.mode
        self._terms, self._centres, self._sums = training.terms, training.centres, training.sums
        self._whole, self._lone = training.model(posterior), _lone_values(training)
        design = posterior.scales.thinned(_SHARED_POINTS)
        self._shared = SharedSettings(self._likelihood, design.points)
        log_density = self._shared.whole.log_likelihood + log_prior(design.points)
        self._log_design = log_density - np.log(design.weights)
        # Where the whole fit has few effective points, a refit would have no more.
        self._enough = min(_EFFECTIVE_POINTS, design.effective_size / 2)

    def posterior(self, patient: int) -> Posterior:
        sizes = np.diff(self._likelihood.data.group_rows)
        count = sizes.sum() - sizes[patient]
        centres = {n: float((s.sum() - s[patient]) / count) for n, s in self._sums.items()}
        shifts = {name: centres[name] - self._centres[name] for name in centres}
        fold = Fold(patient, recentring(self._terms, shifts))
        return Posterior.of(
            self._terms, centres, *(self._on_shared_design(fold) or self._on_own_design(fold))
        )

    def _on_shared_design(
        self, fold: Fold
    ) -> tuple[hyper.WeightedPoints, list[Conditionals]] | None:
        if abs(fold.shift) > SharedSettings.LONGEST_SHIFT:
            return None
        try:
            points, solved = self._shared.solve(fold)
        except np.linalg.LinAlgError:
            # The subtraction left only rounding error: this patient held nearly all the variation.
            return None
        log_weights = solved.log_likelihood + log_prior(points) - self._log_design
        scales = hyper.WeightedPoints.of(points, log_weights)
        return (scales, [solved]) if scales.effective_size > self._enough else None

    def _on_own_design(self, fold: Fold) -> tuple[hyper.WeightedPoints, list[Conditionals]]:
        density = scale_density(self._likelihood, fold)
        mode = hyper.find_mode(density, self._mode.point, tolerance=0.01)
        return integrate_scales(self._likelihood, mode, fold)

    def model(self, patient: int) -> Vo2Model:
        fields = self.posterior(patient).model_fields()
        # As in any fit, a characteristic that never varies among the others is left out.
        kept = np.array(
            [self._lone.isdisjoint((patient, f) for f in TERMS[t]) for t in self._terms]
        )
        fields["coefficients"] *= kept
        fields["covariance"] *= np.outer(kept, kept)
        return replace(self._whole, **fields)

    def models(self, patients: Iterable[int]) -> list[Vo2Model]:
        return [self.model(patient) for patient in patients]


def _lone_values(training: Training) -> set[tuple[int, str]]:
    """Each patient and characteristic such that all the other patients share one value of it."""
    starts, lone = training.likelihood.data.group_starts, set()
    for name in CHARACTERISTICS.keys() & training.centres.keys():
        values = training.sessions[name].to_numpy()
        # The shared value is the first patient's, unless the first patient is the odd one.
        for shared in values[starts[:2]]:
            odd = np.flatnonzero(np.logical_or.reduceat(values != shared, starts[:-1]))
            if len(odd) == 1:
                lone.add((int(odd[0]), name))
    return lone


def left_out_models(
    training: Training, posterior: Posterior, jobs: int | None = None, scheduler: str | None = None
) -> list[Vo2Model]:
    """For each patient, the model fitted without them."""
    count, workers = training.patients, count_jobs(jobs)
    tasks = np.array_split(np.arange(count), min(-(-count // _PATIENTS_PER_TASK), _MOST_TASKS))
    done = run_tasks(
        LeftOutFits(training, posterior).models,
        [task.tolist() for task in tasks],
        label="Leaving patients out",
        jobs=workers if count >= _PATIENTS_FOR_WORKERS else 1,
        scheduler=scheduler,
    )
    return [model for models in done for model in models]
