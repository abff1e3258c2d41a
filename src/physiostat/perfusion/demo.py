"""The perfusion analyses on a simulated cohort."""

from collections.abc import Iterator

from physiostat.perfusion.cases import review
from physiostat.perfusion.fitting import fit
from physiostat.perfusion.scenario import whatif
from physiostat.perfusion.simulation import simulate
from physiostat.result import Result


def run(seed: int) -> Iterator[tuple[str, Result]]:
    cohort = simulate(500, seed=seed)
    yield "simulate", cohort
    fitted = fit(cohort.data, by="kdigo", seed=seed)
    yield "fit", fitted
    yield "review", review(cohort.data, model=fitted)
    yield "whatif", whatif(fitted, seed=seed)
