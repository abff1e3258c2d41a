"""Who is held out when. One patient's rows are never on both sides of a split."""

from dataclasses import dataclass

import numpy as np

from physiostat.errors import InputError
from physiostat.risk.columns import SMALLEST_GROUP
from physiostat.risk.plan import Plan

SINGLE_SITE_FOLDS = 5
FINAL = "final model"


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that a model may learn from. A number has 0 in `level_counts`."""

    x: np.ndarray
    y: np.ndarray
    patient: np.ndarray
    level_counts: np.ndarray
    site: np.ndarray

    def rows(self, chosen: np.ndarray) -> "Sample":
        x, y, patient, site = (a[chosen] for a in (self.x, self.y, self.patient, self.site))
        return Sample(x, y, patient, self.level_counts, site)

    def features(self, kept: np.ndarray) -> "Sample":
        return Sample(self.x[:, kept], self.y, self.patient, self.level_counts[kept], self.site)


@dataclass(frozen=True, eq=False)
class Split:
    """Masks of rows. The final model holds none out."""

    name: str
    training: np.ndarray
    held_out: np.ndarray


def stratified_folds(sample: Sample, folds: int, seed: int) -> np.ndarray:
    """A fold for each row: patients are shuffled, then dealt out, those with an event first."""
    _, first_row, patient = np.unique(sample.patient, return_index=True, return_inverse=True)
    has_event = np.bincount(patient, sample.y) > 0
    # Shuffling in order of appearance makes the folds independent of how patients are named.
    order = np.random.default_rng(seed).permutation(np.argsort(first_row))
    order = order[np.argsort(~has_event[order], kind="stable")]
    return (np.argsort(order) % folds)[patient]


def _site_groups(site: np.ndarray, groups: int) -> np.ndarray:
    """A group for each row: the largest site left joins the smallest group. Blind to outcomes."""
    sizes = np.bincount(site)
    group, totals = np.arange(len(sizes)), np.zeros(groups)
    if len(sizes) > groups:
        for number in np.argsort(-sizes, kind="stable"):
            group[number] = totals.argmin()
            totals[group[number]] += sizes[number]
    return group[site]


def _check_size(sample: Sample, split: Split) -> None:
    for outcome, which in ((1, "with"), (0, "without")):
        count = len(np.unique(sample.patient[split.training & (sample.y == outcome)]))
        if count < SMALLEST_GROUP:
            where = "The table has" if split.name == FINAL else f"Holding out {split.name} leaves"
            advice = " Merge sites, or validate without --site." * split.name.startswith("site")
            raise InputError(
                f"{where} {count} patients {which} the outcome; "
                f"a model needs at least {SMALLEST_GROUP}.{advice}"
            )


def outer_splits(sample: Sample, site_names: tuple[str, ...], plan: Plan) -> list[Split]:
    """The outer folds, then the final model."""
    site, groups = sample.site, min(plan.site_groups or len(site_names), len(site_names))
    if groups == 1:
        group = stratified_folds(sample, SINGLE_SITE_FOLDS, plan.seed)
        names = [f"fold {number + 1}" for number in range(SINGLE_SITE_FOLDS)]
    elif groups == len(site_names):
        group, names = site, [f"site {name}" for name in site_names]
    else:
        group = _site_groups(site, groups)
        names = [f"site group {number + 1}" for number in range(groups)]
    splits = [
        Split(name, ~np.isin(sample.patient, sample.patient[group == number]), group == number)
        for number, name in enumerate(names)
    ]
    everyone = np.ones(len(site), dtype=bool)
    final = Split(FINAL, everyone, ~everyone)
    for split in (final, *splits):
        _check_size(sample, split)
    return [*splits, final]
