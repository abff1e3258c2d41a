"""The rehab analyses on a simulated cohort."""

from collections.abc import Iterator

from physiostat.rehab.fitting import fit
from physiostat.rehab.prediction import predict
from physiostat.rehab.simulation import simulate
from physiostat.rehab.validation import validate
from physiostat.result import Result


def run(seed: int) -> Iterator[tuple[str, Result]]:
    cohort = simulate(patients=14, seed=seed)
    yield "simulate", cohort
    fitted = fit(cohort.data, compare=True, seed=seed)
    yield "fit", fitted
    yield "validate", validate(cohort.data, seed=seed)
    newcomer = simulate(patients=1, sessions=1, seed=seed + 1)
    yield "predict", predict(fitted, newcomer.data, calibrate_s=180)
