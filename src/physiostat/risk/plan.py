"""What a preset and the user's options decide about a run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from physiostat.errors import InputError, check_choice, check_range, is_published

ALGORITHMS = {
    "logistic": "Penalised logistic regression",
    "svm": "Support vector machine",
    "forest": "Random forest",
    "lightgbm": "LightGBM",
    "xgboost": "XGBoost",
    "network": "Neural network",
}


@dataclass(frozen=True)
class Plan:
    """max_missing: the share of training rows that a feature may lack.
    site_groups: the most outer folds that sites are dealt into; None for one a site.
    stack: average the algorithms, rather than take the best.
    within_sites: compare models after giving each site its own intercept.
    sensitivity: what the threshold must reach; None for Youden's index.
    """

    published: bool = False
    algorithms: tuple[str, ...] = tuple(ALGORITHMS)
    trials: int = 20
    folds: int = 5
    max_missing: float = 0.5
    boruta_rounds: int = 30
    lasso_values: int = 60
    site_groups: int | None = 5
    stack: bool = True
    within_sites: bool = True
    sensitivity: float | None = None
    seed: int = 0


PUBLISHED = Plan(
    published=True,
    trials=200,
    folds=10,
    max_missing=0.1,
    boruta_rounds=100,
    lasso_values=1000,
    site_groups=None,
    stack=False,
    within_sites=False,
)
_RANGES = {
    "trials": (1, 10_000),
    "folds": (2, 50),
    "max_missing": (0, 1),
    "sensitivity": (0.01, 1),
    "seed": (0, 2**31 - 1),
}


def make_plan(
    preset: str,
    algorithms: Sequence[str] | None = None,
    one_site_at_a_time: bool = False,
    **options: float | None,
) -> Plan:
    """The preset, with each option that is not None in place of its own."""
    plan = PUBLISHED if is_published(preset) else Plan()
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() & _RANGES:
        check_range(name, given[name], *_RANGES[name])
    if algorithms is not None:
        if not algorithms:
            raise InputError(f"algorithms is empty; choose among: {', '.join(ALGORITHMS)}.")
        for name in algorithms:
            check_choice("algorithm", name, ALGORITHMS)
        plan = replace(plan, algorithms=tuple(name for name in ALGORITHMS if name in algorithms))
    groups = None if one_site_at_a_time else plan.site_groups
    return replace(plan, site_groups=groups, **given)  # type: ignore[arg-type]
