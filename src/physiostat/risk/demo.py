"""The propofol protocol on a simulated cohort, with a short search."""

from collections.abc import Iterator

from physiostat.errors import require_extra
from physiostat.result import Result
from physiostat.risk.prediction import predict
from physiostat.risk.simulation import simulate


def run(seed: int) -> Iterator[tuple[str, Result]]:
    simulated = simulate(seed=seed)
    yield "simulate", simulated
    require_extra("risk")
    from physiostat.risk.development import develop

    developed = develop(simulated.data, config="propofol", trials=4, folds=3, seed=seed)
    yield "develop", developed
    yield "predict", predict(developed.model, simulate(200, 1, seed=seed + 1).data)
